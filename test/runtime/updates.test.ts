// Requests to a run, and their answers.
import { Deferred, Effect, Fiber, Option, Schema } from "effect"
import { Runs, Signal, Update, Workflow } from "effect-pulse"
import { expect } from "vitest"
import { Engine } from "../../src/runtime/contract/service.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { StoreError } from "../../src/runtime/model/WorkflowError.ts"
import { breakable, Flow, step, stepHandler } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { intercept, now, startWorker, tags } from "../support/world.ts"
import { discardParking } from "../support/discard.ts"

class No extends Schema.TaggedError()("No", { at: Schema.Date }) {}

const Ask = Update.make("Ask", { payload: Schema.Int, success: Schema.Int, error: No })
const End = Signal.make("End")
const ask = (n, key) => Ask.execute("run", n, { key })
const reasonOf = (effect) => Effect.map(Effect.flip(effect), ({ reason }) => reason._tag)
const kindsKept = Effect.fnUntraced(function* (store) {
  const entries = yield* store.entries((yield* store.runById("run")).key, ["key", "delivery", "answer"])
  return entries.map(({ kind }) => kind).toSorted()
})
const counting = Effect.suspend(() => {
  let sum = 0
  return Ask.serve((n) => Effect.sync(() => (sum += n)))
})

onEveryStore((test) => {
  for (const cachedRuns of [10, 0]) {
    const start = (body, activities = stepHandler()) =>
      Effect.andThen(
        startWorker([Flow.implement(body), activities], { cachedRuns }),
        Flow.start(undefined, { id: "run" })
      )
    const check = (name, body) => test(`${name}, with ${cachedRuns} cached runs`, body)

    check("refuses requests until one succeeds, and then ends", function* () {
      const { result } = yield* start(() =>
        Ask.next((n) => (n < 0 ? new No({ at: new Date(n) }) : Effect.as(step("a", 500), n)))
      )
      const answers = yield* Effect.all([Effect.flip(ask(-1)), ask(7, "key"), Effect.delay(reasonOf(ask(8)), 1)], {
        concurrency: 3
      })
      expect({ answers, result: yield* result, now: yield* now }).toEqual({
        answers: [new No({ at: new Date(-1) }), 7, "AlreadyEnded"],
        result: 7,
        now: 500
      })
      expect({
        repeated: yield* ask(7, "key"),
        afterEnd: yield* reasonOf(ask(9)),
        unknownRun: yield* reasonOf(Ask.execute("none", 1))
      }).toEqual({ repeated: 7, afterEnd: "AlreadyEnded", unknownRun: "NotFound" })
      expect(tags(yield* Runs.history("run")).filter((tag) => tag === "RequestAnswered")).toHaveLength(2)
    })

    check("handles a key once, also after continueAsNew has forgotten it", function* () {
      yield* start(() => Effect.all([counting, End.receive, Flow.continueAsNew()]))
      expect(
        yield* Effect.all({ first: ask(1, "a"), repeated: ask(1, "a"), other: ask(2, "b") }, { concurrency: 3 })
      ).toEqual({ first: 1, repeated: 1, other: 3 })
      yield* Effect.forEach(Array(1001), () => Signal.make("Other").send("run"), { concurrency: "unbounded" })
      yield* End.send("run")
      expect({ repeated: yield* ask(1, "a"), next: yield* ask(5, "c") }).toEqual({ repeated: 1, next: 5 })
    })

    check("answers the request whose handler ends the body", function* () {
      const body = Effect.flatMap(Deferred.make(), (done) =>
        Effect.andThen(
          Ask.serve((n) => Effect.as(Deferred.succeed(done, n), n)),
          Effect.flatMap(Deferred.await(done), () => Effect.die("Rejected"))
        )
      )
      const { result } = yield* start(() => body)
      expect({ answer: yield* ask(4), reason: yield* reasonOf(result) }).toEqual({ answer: 4, reason: "Failed" })
    })

    check("lets only one of two racing requests succeed, even if their handlers end in the same turn", function* () {
      const Other = Update.make("Other", { payload: Schema.Int, success: Schema.Int })
      const body = Effect.flatMap(Effect.forkChild(step("shared", 1000)), (shared) => {
        const handler = (n) => Effect.as(Fiber.await(shared), n)
        return Effect.race(Ask.next(handler), Other.next(handler))
      })
      const { result } = yield* start(() => body)
      const answers = [ask(1), Other.execute("run", 2)].map(Effect.catch(({ reason }) => Effect.succeed(reason._tag)))
      expect({ answers: yield* Effect.all(answers, { concurrency: 2 }), result: yield* result }).toEqual({
        answers: [1, "Cancelled"],
        result: 1
      })
    })

    check("cancels the request in hand at continueAsNew, and leaves the others to the next body", function* () {
      const body = Effect.suspend(() => {
        let sum = 0
        return Ask.serve((n) => Effect.map(step("slow", 1000), () => (sum += n)))
      })
      yield* start(() => Effect.all([body, Effect.sleep(1500), Flow.continueAsNew()]))
      expect(yield* Effect.all({ first: ask(1), second: reasonOf(ask(2)), third: ask(4) }, { concurrency: 3 })).toEqual(
        { first: 1, second: "Cancelled", third: 4 }
      )
    })

    check("answers the request whose handler has the body continue as new", function* () {
      const body = Effect.flatMap(Deferred.make(), (done) =>
        Effect.all([
          Ask.serve((n) => Effect.as(Deferred.succeed(done, n), n)),
          Deferred.await(done),
          Flow.continueAsNew()
        ])
      )
      yield* start(() => body)
      expect(yield* Effect.forEach([1, 2, 3], (n) => ask(n), { concurrency: 3 })).toEqual([1, 2, 3])
    })

    check("finishes the request in hand when its Scope closes, and carries the others over", function* () {
      const body = Effect.andThen(
        Ask.serve((n) => Effect.as(step("slow", 1000), n)),
        Effect.sleep(1500)
      )
      yield* start(() => Effect.andThen(Effect.scoped(body), Flow.continueAsNew()))
      expect({ answers: yield* Effect.forEach([1, 2, 3], (n) => ask(n), { concurrency: 3 }), now: yield* now }).toEqual(
        { answers: [1, 2, 3], now: 3000 }
      )
    })

    check("tells the caller when a timeout cuts its handler short", function* () {
      const { result } = yield* start(() =>
        Effect.map(
          Effect.timeoutOption(
            Ask.next((n) => Effect.as(step("slow", 5000), n)),
            1000
          ),
          Option.getOrNull
        )
      )
      expect({ reason: yield* reasonOf(ask(1)), result: yield* result, now: yield* now }).toEqual({
        reason: "Cancelled",
        result: null,
        now: 1000
      })
    })

    check(
      "refuses a request that does not fit once it is discarded, or whose activity fails, and goes on",
      function* () {
        const handler = (n) => Effect.as(step(n === 0 ? "bad" : "good", 0, { retry: { maxAttempts: 0 } }), n)
        const { result } = yield* start(() => Ask.next(handler), breakable([]))
        yield* Effect.forkChild(Effect.delay(discardParking("run"), 1000))
        const wrong = yield* Effect.flip(Update.make("Ask", { payload: Schema.String }).execute("run", "one"))
        expect({
          message: wrong.message,
          code: (yield* Effect.flip(ask(0))).code,
          answer: yield* ask(2),
          result: yield* result
        }).toEqual({
          message: expect.stringContaining("its payload does not fit its Schema"),
          code: "HTTP_503",
          answer: 2,
          result: 2
        })
      }
    )
  }

  test("keeps a request until a worker comes, and says what a run waits for", function* () {
    yield* Flow.start(undefined, { id: "run" })
    yield* Effect.timeoutOption(ask(3, "key"), 1000)
    yield* startWorker([Flow.implement(() => Effect.andThen(counting, End.receive))])
    expect({ withoutKey: yield* ask(1), withKey: yield* ask(3, "key") }).toEqual({ withoutKey: 4, withKey: 3 })
    expect(yield* Runs.describe("run")).toMatchObject({ awaitedSignals: ["End"], awaitedUpdates: ["Ask"] })
  })

  test("answers a request that had waited in history, once the code takes it", function* () {
    const old = yield* startWorker([Flow.implement(() => End.receive)])
    yield* Flow.start(undefined, { id: "run" })
    const asking = yield* Effect.forkScoped(ask(3))
    yield* Effect.delay(old.stop, 1000)
    const { result } = yield* Flow.start(undefined, { id: "run" })
    yield* startWorker([Flow.implement(() => Effect.as(Effect.andThen(counting, End.receive), null))])
    yield* End.send("run")
    expect({ answer: yield* Fiber.join(asking), result: yield* result }).toEqual({ answer: 3, result: null })
  })

  for (const [change, next] of Object.entries({
    "another value": Ask.serve((n) => Effect.succeed(n + 1)),
    "a refusal": Ask.serve(() => new No({ at: new Date(0) })),
    "no answer": Effect.void
  })) {
    test(`parks a run whose new code gives ${change} to a request that has been answered`, function* () {
      const serving = (serve) => startWorker([Flow.implement(() => Effect.as(Effect.andThen(serve, End.receive), 0))])
      const old = yield* serving(Ask.serve(Effect.succeed))
      const { result } = yield* Flow.start(undefined, { id: "run" })
      yield* Effect.andThen(ask(4), old.stop)
      const bad = yield* serving(next)
      yield* End.send("run")
      expect((yield* Effect.delay(Runs.describe("run"), 100)).parked).toContain(
        "does not give a request Ask the answer"
      )
      yield* Effect.andThen(bad.stop, serving(Ask.serve(Effect.succeed)))
      expect(yield* result).toBe(0)
    })
  }

  test("fails a waiting request when its run is terminated", function* () {
    yield* Flow.start(undefined, { id: "run" })
    expect(
      yield* Effect.all(
        { update: reasonOf(ask(1)), terminated: Effect.delay(Runs.terminate("run"), 100) },
        { concurrency: 2 }
      )
    ).toEqual({ update: "AlreadyEnded", terminated: true })
  })

  const failing = step("bad", 1000, { retry: { maxAttempts: 0 } })

  for (const [when, sentAt, count] of [
    ["before the failure", 500, 1],
    ["after the failure", 1500, 1],
    ["in a backlog of large ones", 500, 4]
  ]) {
    test(`gives a resumed body no request that was told AlreadyEnded, sent ${when}`, function* () {
      const [broken, taken] = [{ now: true }, new Set()]
      const Big = Update.make("Big", { payload: Schema.String })
      const serve = Big.serve((text) => Effect.sync(() => void taken.add(text.trim())))
      const body = Effect.all([Effect.tapError(failing, () => Effect.sleep(1000)), serve, End.receive])
      yield* startWorker([Flow.implement(() => Effect.as(body, null)), breakable([], broken)], { cachedRuns: 0 })
      yield* Flow.start(undefined, { id: "run" })
      const keys = Array.from({ length: count }, (_, n) => `old ${n}`)
      const send = (key) => reasonOf(Big.execute("run", key.padEnd(count > 1 ? 600_000 : 0), { key }))
      const told = Effect.forEach(keys, send, { concurrency: count })
      expect(yield* Effect.delay(told, sentAt)).toEqual(keys.map(() => "AlreadyEnded"))
      broken.now = false
      yield* Effect.andThen(Runs.resume("run"), Big.execute("run", "new"))
      expect({ again: yield* told, taken: [...taken] }).toEqual({
        again: keys.map(() => "AlreadyEnded"),
        taken: ["new"]
      })
    })
  }

  test("cancels a request whose handler outlives the body, so that no plain resume goes on with it", function* () {
    const body = Effect.andThen(Effect.forkDetach(Ask.next((n) => Effect.delay(Effect.succeed(n), 5000))), failing)
    yield* Effect.andThen(
      startWorker([Flow.implement(() => body), breakable([])]),
      Flow.start(undefined, { id: "run" })
    )
    expect({ update: yield* reasonOf(ask(1, "key")), resume: yield* reasonOf(Runs.resume("run")) }).toEqual({
      update: "Cancelled",
      resume: "NotResumable"
    })
  })

  test("keeps a request apart from a signal of the same name, by a field", function* () {
    const Same = Signal.make("Ask", Schema.Int)
    yield* startWorker([Flow.implement(() => Effect.all([Ask.next(Effect.succeed), Same.receive]))])
    const { result } = yield* Flow.start(undefined, { id: "run" })
    yield* Effect.andThen(Same.send("run", 1, { key: "key" }), ask(2, "key"))
    expect(yield* result).toEqual([2, 1])
    expect((yield* Runs.history("run")).filter((event) => "signal" in event || "updates" in event)).toMatchObject([
      { _tag: "SignalsAwaited", signals: [], updates: ["Ask"] },
      { _tag: "SignalReceived", signal: "Ask", value: 1 },
      { _tag: "SignalReceived", signal: "Ask", request: true },
      { _tag: "RequestAnswered", signal: "Ask", request: true }
    ])
  })

  /** It continues as new after each request, and answers with their sum. */
  const endless = () => {
    const Sum = Workflow.make("Sum", { payload: Schema.Int })
    const body = (sum) =>
      Effect.flatMap(
        Ask.next((n) => Effect.succeed(sum + n)),
        Sum.continueAsNew
      )
    return Effect.andThen(startWorker([Sum.implement(body)]), Sum.start(0, { id: "run" }))
  }

  test("handles a request with no key once, if its write is repeated after continueAsNew", function* (store) {
    yield* endless()
    let writes = 0
    const lost = Effect.delay(Effect.fail(new StoreError({ message: "The answer is lost" })), 5000)
    const losing = intercept(store, (call, method) =>
      method === "commit" && writes++ === 0 ? Effect.andThen(call, lost) : call
    )
    const slow = Effect.provideServiceEffect(ask(1), Engine, makeEngine(losing))
    const answers = yield* Effect.all({ slow, later: Effect.delay(ask(10), 1000) }, { concurrency: 2 })
    expect({ ...answers, sum: yield* ask(0), writes }).toEqual({ slow: 1, later: 11, sum: 11, writes: 2 })
  })

  test("keeps the keys and answers of an endless run for a day and the retention, and through any purge", function* (store) {
    yield* Effect.all([endless(), makeEngine(store, { retention: "10 hours" }), ask(1, "a"), ask(2)])
    yield* Effect.andThen(Effect.sleep("9 hours"), Runs.purge({ olderThan: 0 }))
    expect(yield* kindsKept(store)).toEqual(["answer", "answer", "delivery", "key"])
    yield* Effect.sleep("24 hours")
    expect({ kept: yield* kindsKept(store), answer: yield* ask(1, "a") }).toEqual({
      kept: ["answer", "delivery", "key"],
      answer: 1
    })
    yield* Effect.sleep("2 hours")
    expect({ kept: yield* kindsKept(store), answer: yield* ask(1, "a") }).toEqual({ kept: [], answer: 4 })
  })

  test("drops only the keys that it has made up, if there is no retention", function* (store) {
    yield* Effect.all([endless(), ask(1, "a"), End.send("run"), Effect.sleep("25 hours"), ask(2, "b"), Effect.sleep(1)])
    expect(yield* kindsKept(store)).toEqual(["answer", "answer", "key", "key"])
  })

  test("takes a key to the run that startOrSignal starts, unless its request was turned away", function* () {
    const Open = Signal.make("Open")
    const handled = []
    const handle = Ask.next((n) => Effect.as(step("a", 500), handled.push(n)))
    yield* startWorker([Flow.implement(() => Effect.andThen(Open.receive, handle)), stepHandler()])
    const open = Flow.startOrSignal(undefined, { id: "run", signal: Open, value: undefined })
    yield* open
    expect(yield* Effect.all({ first: ask(7, "a"), second: reasonOf(ask(8, "b")) }, { concurrency: 2 })).toEqual({
      first: 1,
      second: "AlreadyEnded"
    })
    yield* open
    expect({
      repeated: yield* ask(7, "a"),
      otherValue: yield* reasonOf(ask(9, "a")),
      otherKey: yield* ask(8, "b")
    }).toEqual({ repeated: 1, otherValue: "KeyReused", otherKey: 2 })
    expect(handled).toEqual([7, 8])
  })

  test("tells a caller who was cut off for longer than the retention that its answer is gone", function* (store) {
    yield* Effect.andThen(endless(), makeEngine(store, { retention: "10 hours" }))
    let reads = 0
    const cutOff = intercept(store, (call, method) =>
      method === "entries" && ++reads === 1 ? Effect.delay(call, "12 hours") : call
    )
    const { message } = yield* Effect.flip(Effect.provideServiceEffect(ask(1), Engine, makeEngine(cutOff)))
    expect(message).toContain("that answer has been purged")
  })

  test("resumes past an answer only if it is told to", function* () {
    const broken = { now: true }
    const body = Effect.andThen(
      counting,
      Effect.tapError(step("bad", 0, { retry: { maxAttempts: 0 } }), () => Effect.sleep(1000))
    )
    yield* startWorker([Flow.implement(() => body), breakable([], broken)])
    const { result } = yield* Flow.start(undefined, { id: "run" })
    yield* Effect.andThen(Effect.delay(ask(1, "key"), 500), Effect.flip(result))
    broken.now = false
    expect((yield* Effect.flip(Runs.resume("run"))).message).toContain("it has answered a request Ask")
    yield* Runs.resume("run", { fromStep: 1 })
    expect({ result: yield* Flow.result("run"), answer: yield* ask(1, "key") }).toEqual({ result: "bad", answer: 1 })
  })
})
