// What a run needs that takes messages for a long time.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Option, Schema, Stream } from "effect"
import { Activity, Diagnosis, RetryPolicy, Runs, Signal, Update, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { breakable, Flow, step, stepHandler } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { recordLogs, startWorker, tags, unavailable, withEngine } from "../support/world.ts"

const [Add, Clear] = [Signal.make("Add", Schema.Int), Signal.make("Clear")]
const Count = Workflow.make("Count", { payload: Schema.Int, success: Schema.Unknown })
const counting = Count.implement((n) =>
  n === 5 ? Effect.succeed(n) : Effect.andThen(step("a", 10), Count.continueAsNew(n + 1))
)
const once = { retry: { maxAttempts: 0 } }

onEveryStore((test) => {
  const ways = { waits: (next) => Effect.asSome(next), polls: (next) => Effect.timeoutOption(next, 0) }
  for (const [way, take] of Object.entries(ways)) {
    test(`keeps the order of several signals in a backlog that it ${way} for, across continueAsNew`, function* () {
      const Log = Workflow.make("Log", { payload: Schema.String, success: Schema.String })
      const sent = "a".repeat(130) + "c" + "aca".repeat(40)
      const body = Effect.fnUntraced(function* (seen) {
        yield* Effect.sleep(1)
        for (let left = 170; left > 0 && seen.length < sent.length; left--)
          seen += Option.getOrThrow(yield* take(Signal.receiveAny([Add, Clear]))).signal === "Add" ? "a" : "c"
        return seen.length < sent.length ? yield* Log.continueAsNew(seen) : seen
      })
      const { id, result } = yield* Log.start("")
      for (const name of sent) yield* name === "a" ? Add.send(id, 1) : Clear.send(id)
      yield* startWorker([Log.implement(body)])
      expect(yield* result).toBe(sent)
    })
  }

  test("follows every event across continueAsNew, and keeps none for a follower that has gone", function* (store) {
    const { id } = yield* Count.start(0)
    const slowly = Stream.tap(Runs.follow(id), () => Effect.sleep(200))
    const followers = yield* Effect.forEach([Runs.follow(id), slowly], (events) =>
      Effect.forkScoped(Stream.runCollect(events))
    )
    yield* Effect.delay(startWorker([counting, stepHandler()], { cachedRuns: 0 }), 50)
    const life = ["ActivityScheduled", "ActivitySucceeded", "ContinuedAsNew"]
    for (const events of yield* Fiber.joinAll(followers))
      expect(tags(events)).toEqual(["RunStarted", ...Array(5).fill(life).flat(), "RunEnded"])
    expect({ events: (yield* store.history(id, 0)).length, kept: yield* store.keptEvents(id, 0) }).toEqual({
      events: 2,
      kept: []
    })
  })

  test("finds signals whose forked receiver has failed, and logs that once", function* () {
    const logs = recordLogs()
    const next = Effect.flatMap(Effect.timeout(Add.receive, "1 day"), (n) => step(n === 2 ? "bad" : "good", 0, once))
    const body = Effect.andThen(Effect.forkChild(Effect.forever(next)), Effect.as(Clear.receive, null))
    yield* Effect.provide(startWorker([Flow.implement(() => body), breakable([])], { cachedRuns: 0 }), logs.layer)
    const { id } = yield* Flow.start()
    const send = (n) => Effect.andThen(Add.send(id, n), Effect.delay(Diagnosis.ofRun(id), 1000))
    const finding = { cause: "SIGNALS_NOT_TAKEN", evidence: expect.stringMatching(/signal Add waits.*bad is down/) }
    expect(yield* Effect.forEach([1, 2, 3, 4], send)).toMatchObject([[], [], [finding], [finding]])
    expect(logs.lines.filter((line) => line.includes("has forked"))).toEqual([expect.stringContaining("bad is down")])
  })
})

it.effect("says nothing of a fork's failure that the body waits for", () =>
  withEngine(function* () {
    const logs = recordLogs()
    const failing = Effect.andThen(Add.receive, step("bad", 0, once))
    const body = Effect.all([
      Effect.ignore(Effect.all([failing, step("slow", 500)], { concurrency: 2 })),
      Add.receive,
      Clear.receive
    ])
    yield* Effect.provide(startWorker([Flow.implement(() => body), breakable([])]), logs.layer)
    const { id } = yield* Flow.start()
    for (const n of [1, 2]) yield* Effect.delay(Add.send(id, n), 1000)
    expect({
      findings: yield* Effect.delay(Diagnosis.ofRun(id), 1000),
      warnings: logs.lines.filter((line) => line.includes("has forked"))
    }).toEqual({ findings: [], warnings: [] })
  })
)

it.effect("says when to continue as new, by events or by bytes, and the same on replay", () =>
  withEngine(function* () {
    const loop = Effect.fnUntraced(function* (size) {
      let rounds = 0
      for (; !(yield* Workflow.shouldContinueAsNew); rounds++)
        yield* size === 0 ? Effect.sleep(1) : step("x".repeat(size))
      return yield* Effect.as(Clear.receive, rounds)
    })
    const first = yield* startWorker([Count.implement(loop), stepHandler()])
    const runs = yield* Effect.forEach([0, 1e6], (size) => Count.start(size))
    yield* Effect.delay(first.stop, "1 minute")
    yield* startWorker([Count.implement(loop)])
    expect(yield* Effect.forEach(runs, ({ id, result }) => Effect.andThen(Clear.send(id), result))).toEqual([5000, 6])
  })
)

it.effect("retries for ever, at the default waits", () => {
  const Poll = Activity.make("Poll", { success: Schema.Int, retry: RetryPolicy.forever })
  const poll = Poll.implement((_, { number }) => (number > 1100 ? Effect.succeed(number) : Effect.fail(unavailable)))
  return Effect.gen(function* () {
    expect(yield* TestEngine.run(Flow.execute(undefined, { id: "run" }))).toBe(1101)
    const waits = (yield* Runs.history("run")).flatMap(({ attempt }) => attempt?.verdict?.wait ?? [])
    expect([...new Set(waits.map((wait) => Math.floor(wait / 1000)))]).toEqual([3, 6, 10])
  }).pipe(
    Effect.provide(TestEngine.layer([poll, Flow.implement(() => Poll.execute())])),
    Effect.provide(recordLogs().layer)
  )
})

it.effect("fails a test whose body would not replay, if it is asked to", () =>
  Effect.gen(function* () {
    let calls = 0
    const handlers = [Flow.implement(() => Effect.suspend(() => step(`call ${++calls}`))), stepHandler()]
    const run = (options) => Effect.provide(TestEngine.run(Flow.execute()), TestEngine.layer(handlers, options))
    expect(yield* run({})).toBe("call 1")
    expect((yield* Effect.flip(run({ replay: true }))).message).toContain("The code no longer matches")
  })
)

it.effect("names the signal and the request that a test would wait for", () => {
  const [Ask, Other] = [Update.make("Ask"), Update.make("Other")]
  const body = Effect.race(
    Clear.receive,
    Ask.next(() => Effect.void)
  )
  return Effect.gen(function* () {
    yield* Flow.start(undefined, { id: "run" })
    expect((yield* Effect.flip(TestEngine.run(Other.execute("run")))).message).toContain(
      'Run "run" waits for signal Clear or request Ask. Run "run" has not answered a request Other.'
    )
  }).pipe(Effect.provide(TestEngine.layer([Flow.implement(() => body)])))
})
