import { expect } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { RetryPolicy, Runs, Signal, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { Engine } from "../../src/runtime/contract/service.ts"
import { breakable, Flow, step } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { exactly, now, startWorker, tags } from "../support/world.ts"

const once = { retry: RetryPolicy.none }

onEveryStore((test) => {
  /** Runs a body until it has failed. */
  const failed = Effect.fnUntraced(function* (body, more = [], options = {}) {
    const [events, broken] = [[], { now: true, keys: [] }]
    yield* startWorker([Flow.implement(() => body), breakable(events, broken), ...more])
    yield* Effect.flip(Flow.execute(undefined, { id: "run", ...options }))
    return { events, broken }
  })
  const resumed = (options) => Effect.andThen(Runs.resume("run", options), Flow.result("run"))

  test("resumes at the failed step with its key, and keeps the earlier attempts on record", function* () {
    const { broken, events } = yield* failed(Effect.all([step("1"), step("2"), step("bad"), step("4")]), [], {
      timeout: "1 minute"
    })
    yield* Effect.sleep("1 day")
    broken.now = false
    expect({ result: yield* resumed(), events }).toEqual({
      result: ["1", "2", "bad", "4"],
      events: ["1", "2", ...Array(5).fill("bad"), "4"]
    })
    expect(new Set(broken.keys.slice(2, 7)).size).toBe(1)
    expect(tags(yield* Runs.history("run")).slice(6, 13)).toEqual([
      ...Array(3).fill("AttemptFailed"),
      "ActivityFailed",
      "Resumed",
      "ActivityReopened",
      "ActivitySucceeded"
    ])
  })

  test("resumes with another policy, and again after a second failure", function* () {
    const { broken } = yield* failed(step("bad", 0, once))
    expect((yield* Effect.flip(resumed({ retry: exactly(10, 2) }))).attempts.map(({ number }) => number)).toEqual([
      1, 2, 3, 4
    ])
    broken.now = false
    expect(yield* resumed()).toBe("bad")
  })

  test("keeps what succeeded beside and after the failure, and takes up what was interrupted", function* () {
    const branches = [step("bad", 100, once), Effect.uninterruptible(step("kept", 200)), step("cut", 5000)]
    const { broken, events } = yield* failed(
      Effect.all([
        Effect.orElseSucceed(step("bad but caught", 0, once), () => null),
        Effect.all(branches, { concurrency: 3 })
      ])
    )
    broken.now = false
    expect({ result: (yield* resumed())[1], laterEvents: events.slice(4) }).toEqual({
      result: ["bad", "kept", "cut"],
      laterEvents: ["bad", "cut"]
    })
  })

  test("keeps a signal that came while the run was failing", function* () {
    const Go = Signal.make("Go", Schema.Int)
    yield* Effect.forkChild(Effect.delay(Go.send("run", 5), 500))
    const { broken } = yield* failed(
      Effect.andThen(
        Effect.tapError(step("bad", 0, once), () => Effect.sleep(1000)),
        Go.receive
      )
    )
    broken.now = false
    expect(yield* resumed()).toBe(5)
  })

  test("resumes the child that a run failed by, and those that it cancelled", function* () {
    const Child = Workflow.make("Child", { payload: Schema.String, success: Schema.Unknown })
    const child = Child.implement((name) =>
      Effect.all([step(`before ${name}`), step(name, name === "bad" ? 10 : 1000, once)])
    )
    const { broken, events } = yield* failed(
      Effect.forEach(["bad", "slow"], (name) => Child.execute(name), { concurrency: 2 }),
      [child]
    )
    broken.now = false
    expect({ result: yield* resumed(), laterEvents: events.slice(4) }).toEqual({
      result: [
        ["before bad", "bad"],
        ["before slow", "slow"]
      ],
      laterEvents: ["bad", "slow"]
    })
  })

  test("repeats no child and no signal that came after the failure", function* () {
    const Child = Workflow.make("Child", { payload: Schema.String })
    const Go = Signal.make("Go")
    const child = Child.implement((name) => Effect.asVoid(step(name, 0, once)))
    const body = Effect.gen(function* () {
      const first = yield* Effect.exit(Child.execute("bad"))
      yield* Effect.all([Child.execute("later"), Go.send("listener")])
      return yield* Effect.as(first, null)
    })
    const Listener = Workflow.make("Listener")
    yield* Listener.start(undefined, { id: "listener" })
    const { broken, events } = yield* failed(body, [child, Listener.implement(() => Effect.sleep("1 day"))])
    broken.now = false
    expect(yield* Runs.resumeAll({}, { keepLaterSteps: true })).toEqual({ ids: ["run"], refused: [] })
    yield* Effect.andThen(Flow.result("run"), Effect.sleep(1))
    expect({
      events,
      signalsReceived: tags(yield* Runs.history("listener")).filter((tag) => tag === "SignalReceived").length
    }).toEqual({ events: ["bad", "later", "bad"], signalsReceived: 1 })
  })

  test("lets timers stand still while a run has failed", function* () {
    const { broken } = yield* failed(Effect.timeout(step("bad", 100, once), 1000))
    broken.now = false
    expect(yield* Effect.delay(resumed(), "1 day")).toBe("bad")
  })

  const Own = Workflow.make("Own", { payload: Schema.String, error: Schema.String })
  const Undo = Signal.make("Undo")
  const bad = step("bad", 0, once)
  const unsafe = {
    "did not fail by a step": Effect.all([Effect.catch(bad, () => step("instead")), Effect.fail("own")]),
    "a finalizer has run": Effect.acquireUseRelease(
      step("lock"),
      () => bad,
      () => Effect.orDie(step("unlock"))
    ),
    'with signal "Undo"': Effect.all([
      Workflow.withCompensation(step("a"), () => Effect.ignore(Undo.send("other"))),
      bad
    ]),
    'its child "kid" cannot be: compensation': Effect.all([step("bad", 500, once), Own.execute("kid", { id: "kid" })], {
      concurrency: 2
    })
  }
  for (const words of Object.keys(unsafe)) {
    test(`refuses a resume that is not safe: ${words}`, function* () {
      const kid = Effect.andThen(
        Workflow.withCompensation(step("a"), () => step("undo")),
        Effect.sleep("1 day")
      )
      yield* startWorker([Own.implement((name) => Effect.asVoid(unsafe[name] ?? kid)), breakable([])])
      yield* Effect.flip(Own.execute(words, { id: "run" }))
      expect((yield* Effect.flip(Runs.resume("run"))).message).toContain(words)
    })
  }

  test("resumes past a finalizer if told, and never a run that another has replaced", function* () {
    const { broken } = yield* failed(Effect.onError(bad, () => Effect.orDie(step("notify"))))
    yield* Effect.flip(Flow.execute(undefined, { id: "run", ifExists: "restartIfFailed" }))
    broken.now = false
    const { ids } = yield* Runs.resumeAll({}, { ignoreFinalizers: true })
    const { refused } = yield* Runs.resumeAll({ dismissed: true }, { ignoreFinalizers: true })
    expect({ ids, refusal: refused[0].message, result: yield* Flow.result("run") }).toEqual({
      ids: ["run"],
      refusal: expect.stringContaining("has taken its place"),
      result: "bad"
    })
  })

  test("refuses to repeat an atMostOnce step unless told, or to resume what has not failed", function* () {
    const { broken } = yield* failed(step("bad", 0, { atMostOnce: true }))
    broken.now = false
    expect((yield* Effect.flip(resumed())).message).toContain("set repeatAtMostOnce")
    expect(yield* resumed({ repeatAtMostOnce: true })).toBe("bad")
    expect((yield* Effect.flip(resumed())).message).toContain("its status is succeeded")
  })

  test("says whether a resume would be refused and why, and changes nothing", function* () {
    const check = (id, request = {}) =>
      Engine.use((engine) =>
        Effect.match(engine.checkResume(id, request), {
          onSuccess: () => "yes",
          onFailure: ({ reason }) => reason.because ?? reason.needs
        })
      )
    const saga = Effect.all([Workflow.withCompensation(step("a"), () => step("undo")), bad])
    yield* failed(step("bad", 0, { atMostOnce: true }), [Own.implement(() => Effect.asVoid(saga))])
    yield* Effect.flip(Flow.execute(undefined, { id: "run", ifExists: "restartIfFailed" }))
    const [, replaced] = yield* Runs.list({ workflow: "Flow" })
    yield* Effect.flip(Own.execute("saga", { id: "saga" }))
    expect({
      replaced: yield* check(replaced.id),
      saga: yield* check("saga"),
      unconfirmed: yield* check("run"),
      confirmed: yield* check("run", { repeatAtMostOnce: true }),
      status: (yield* Runs.describe("run")).status
    }).toEqual({
      replaced: "replaced",
      saga: "compensated",
      unconfirmed: "repeatAtMostOnce",
      confirmed: "yes",
      status: "failed"
    })
  })

  test("resumes and skips backoffs in bulk", function* () {
    const broken = { now: true }
    const Chore = Workflow.make("Chore", { payload: Schema.Int, success: Schema.String })
    yield* startWorker([
      Chore.implement((retries) => step("bad", 0, { retry: exactly(3_600_000, retries) })),
      breakable([], broken)
    ])
    for (const [id, retries] of [
      ["a1", 0],
      ["a2", 0],
      ["b1", 0],
      ["a3", 1],
      ["b2", 1]
    ])
      yield* Chore.start(retries, { id })
    yield* Effect.sleep(1000)
    broken.now = false
    const [again, sooner] = [yield* Runs.resumeAll({ idPrefix: "a" }), yield* Runs.retryNowAll({ idPrefix: "a" })]
    expect({ resumed: again.ids.toSorted(), sooner }).toEqual({
      resumed: ["a1", "a2"],
      sooner: { ids: ["a3"], refused: [] }
    })
    yield* Effect.forEach(["a1", "a2", "a3"], Chore.result)
    expect({
      now: yield* now,
      retriedAgain: yield* Runs.retryNow("a3"),
      otherState: (yield* Runs.describe("b2")).activities[0].state
    }).toEqual({ now: 1000, retriedAgain: false, otherState: "backoff" })
  })

  test("keeps old runs on the old way past a version marker, and checks that before a deploy", function* () {
    const steps = (middle) => Flow.implement(() => Effect.all([step("1"), middle, Effect.delay(step("3"), 1000)]))
    const [old, careless] = [steps(step("old")), steps(step("new"))]
    const marked = steps(Effect.flatMap(Workflow.patched("new step"), (isNew) => step(isNew ? "new" : "old")))
    const worker = yield* startWorker([old, breakable([])])
    const run = yield* Flow.start(undefined, { id: "run" })
    const text = JSON.stringify(yield* Effect.delay(Runs.exportHistory("run"), 500))
    expect((yield* Effect.flip(TestEngine.replay([careless], text))).message).toMatch(/would be parked.*"old".*"new"/)
    yield* TestEngine.replay([marked], text)
    yield* Effect.andThen(worker.stop, startWorker([marked, breakable([])], { cachedRuns: 1 }))
    const results = yield* Effect.all([run.result, Flow.execute(undefined, { id: "next" }), Flow.execute()], {
      concurrency: 3
    })
    expect(results.map((result) => result[1])).toEqual(["old", "new", "new"])
    yield* TestEngine.replay([marked], yield* Runs.exportHistory("next"))
  })
})
