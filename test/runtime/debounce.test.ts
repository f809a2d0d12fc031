import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Redacted, Schema } from "effect"
import { Activity, Diagnosis, Keys, Runs, Signal, Worker, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { waitingFor } from "../../src/diagnosis/narrate.ts"
import { toCipher } from "../../src/encryption/cipher.ts"
import { makeKeyring } from "../../src/encryption/Keyring.ts"
import { Engine } from "../../src/runtime/contract/service.ts"
import { requestOf } from "../../src/runtime/contract/storedStart.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { StoreError } from "../../src/runtime/model/WorkflowError.ts"
import { engineWithKeys } from "../../src/stores/engine.ts"
import { onEveryStore } from "../support/stores.ts"
import { exactly, intercept, now, startWorker, tags, unavailable } from "../support/world.ts"

const shapes = { payload: Schema.String, success: Schema.String }
const Index = Activity.make("Index", { ...shapes, retry: exactly(10_000, 1) })
const Reindex = Workflow.make("Reindex", shapes)
const Go = Signal.make("Go")

const options = { id: "doc", debounce: { quiet: "5 seconds", atMost: "1 minute" } }
const edit = (text, more) => Index.start(text, { ...options, ...more })
const resultsOf = (handles) => Effect.forEach(handles, ({ result }) => result)
const reasonOf = (effect) => Effect.map(Effect.flip(effect), (error) => error.reason?._tag ?? error._tag)

/** Starts a worker, and gives the list of its attempts. Each takes `takes`, and fails if its text says so. */
const startIndexer = Effect.fnUntraced(function* (takes = 0) {
  const attempts = []
  const index = Effect.fnUntraced(function* (text) {
    attempts.push({ text, at: yield* now })
    yield* Effect.sleep(takes)
    return text === "fails" ? yield* Effect.fail(unavailable) : text
  })
  yield* startWorker([Index.implement(index), Reindex.implement((text) => Index.execute(text))])
  return attempts
})

/** Gives an Effect the engine of another process, whose commits pass through `around`. */
const elsewhere = (store, around) => (effect) =>
  Effect.flatMap(
    makeEngine(intercept(store, (call, method) => (method === "commit" ? around(call) : call))),
    (engine) => Effect.provideService(effect, Engine, engine)
  )

/** Stores the first commit, and fails it once `meanwhile` has run. */
const losingReply = (meanwhile) => {
  let commits = 0
  const lost = Effect.fail(new StoreError({ message: "The reply was lost." }))
  return (call) => (commits++ === 0 ? Effect.andThen(Effect.andThen(call, meanwhile), lost) : call)
}

onEveryStore((test) => {
  test("leaves one run with a short history after 20 edits", function* () {
    const attempts = yield* startIndexer()
    const handles = yield* Effect.forEach(Array(20), (_, n) => Effect.delay(edit(`edit ${n}`), 1000))
    expect({
      results: new Set(yield* resultsOf(handles)),
      attempts,
      runs: yield* Runs.count({}),
      history: tags(yield* Runs.history("doc"))
    }).toEqual({
      results: new Set(["edit 19"]),
      attempts: [{ text: "edit 19", at: 25_000 }],
      runs: 1,
      history: ["RunStarted", "ActivityScheduled", "ActivitySucceeded", "RunEnded"]
    })
  })

  test("runs at atMost under steady edits, and counts that anew for the follow-up", function* () {
    const attempts = yield* startIndexer(3000)
    const debounce = { quiet: 5000, atMost: 9000 }
    yield* resultsOf(yield* Effect.forEach(Array(11), (_, n) => Effect.delay(edit(`edit ${n}`, { debounce }), 2000)))
    expect(attempts).toEqual([
      { text: "edit 4", at: 11_000 },
      { text: "edit 9", at: 21_000 },
      { text: "edit 10", at: 27_000 }
    ])
  })

  test("holds a follow-up through a backoff and a failure, and then refuses to resume the failed run", function* () {
    const attempts = yield* startIndexer()
    const first = yield* edit("fails")
    yield* Effect.sleep(6000)
    const followUp = yield* edit("second", { timeouts: { scheduleToClose: 1000 } })
    const [byId, { key }] = [yield* Effect.forkChild(Index.result("doc")), yield* Runs.describe("doc")]
    expect({
      first: yield* reasonOf(first.result),
      results: [yield* followUp.result, yield* Fiber.join(byId)],
      resume: yield* reasonOf(Runs.resume(`doc~${key}`)),
      attempts
    }).toEqual({
      first: "Failed",
      results: ["second", "second"],
      resume: "NotResumable",
      attempts: [
        { text: "fails", at: 5000 },
        { text: "fails", at: 15_000 },
        { text: "second", at: 15_000 }
      ]
    })
  })

  test("gives a resumed run a follow-up, and leaves its payload alone", function* () {
    const attempts = yield* startIndexer(1000)
    yield* Effect.flip((yield* edit("fails", { retry: { maxAttempts: 0 } })).result)
    yield* Runs.resume("doc")
    expect(yield* (yield* edit("second")).result).toBe("second")
    expect(attempts.map(({ text }) => text)).toEqual(["fails", "fails", "second"])
  })

  test("keeps a follow-up when the run before it is terminated and purged", function* () {
    const attempts = yield* startIndexer("30 seconds")
    yield* edit("first")
    const followUp = yield* Effect.delay(edit("second"), 5100)
    yield* Runs.terminate("doc")
    yield* Effect.delay(Runs.purge({ olderThan: 0 }), 2000)
    const last = yield* edit("third")
    expect({ results: yield* resultsOf([followUp, last]), attempts, runs: yield* Runs.count({}) }).toEqual({
      results: ["third", "third"],
      attempts: [
        { text: "first", at: 5000 },
        { text: "third", at: 12_100 }
      ],
      runs: 1
    })
  })

  test("shows a follow-up, checks it against a deploy, and lets an operator cancel it alone", function* () {
    yield* startIndexer("1 minute")
    const first = yield* edit("first")
    const waits = (id) =>
      Effect.zipWith(Runs.describe(id), now, (run, at) => waitingFor(run, at).map(({ words }) => words))
    const pending = { waits: yield* waits("doc"), findings: yield* Diagnosis.ofRun("doc") }
    const second = yield* Effect.delay(edit("second"), 6000)
    const { followUp } = (yield* Runs.describe("doc")).debounce
    const { debounce, payload } = yield* Runs.describe(followUp)
    const Strict = Activity.make("Index", { payload: Schema.Literal("first"), success: Schema.String })
    const { problems } = yield* Worker.check([Strict.implement(Effect.succeed)])
    expect({ pending, debounce, payload, waits: yield* waits(followUp), unfit: problems.map(({ id }) => id) }).toEqual({
      pending: { waits: ["its starts to pause, due in 5s"], findings: [] },
      debounce: { dueAt: 11_000, follows: "doc" },
      payload: "second",
      waits: ['the end of "doc", which it follows', "its starts to pause, due in 5s"],
      unfit: [followUp]
    })
    yield* Runs.cancel(followUp)
    const third = yield* edit("third")
    expect({ second: yield* reasonOf(second.result), others: yield* resultsOf([first, third]) }).toEqual({
      second: "Cancelled",
      others: ["first", "third"]
    })
  })

  for (const [how, stop] of Object.entries({ "ends in its turn": Effect.succeed, "is terminated": Runs.terminate }))
    test(`adds a run behind a follow-up that is being cancelled and ${how}`, function* () {
      const attempts = yield* startIndexer(10_000)
      const first = yield* Reindex.start("first", options)
      yield* Effect.delay(Reindex.start("cancelled", options), 6000)
      const { followUp } = (yield* Runs.describe("doc")).debounce
      const underItsId = yield* reasonOf(Reindex.start("other", { ...options, id: followUp }))
      // With an unread signal, only a worker can carry out its cancellation.
      yield* Effect.andThen(Go.send(followUp), Runs.cancel(followUp))
      const last = yield* Reindex.start("last", options)
      yield* stop(followUp)
      expect({ underItsId, results: yield* resultsOf([first, last]), attempts }).toEqual({
        underItsId: "AlreadyExists",
        results: ["first", "last"],
        attempts: [
          { text: "first", at: 5000 },
          { text: "last", at: 15_000 }
        ]
      })
      expect(yield* Reindex.result("doc")).toBe("last")
    })

  test("replaces the options with the payload, and counts a timeout from the due time", function* () {
    const attempts = yield* startIndexer(500)
    yield* Reindex.start("first", { ...options, taskList: "nobody", labels: { old: "yes" }, priority: 5 })
    yield* Effect.sleep(1000)
    const run = yield* Reindex.start("second", { ...options, labels: { new: "yes" }, timeout: 1000 })
    const { deadline, labels, priority, taskList } = yield* Runs.describe("doc")
    expect({ deadline, labels, priority, taskList, result: yield* run.result, attempts }).toEqual({
      deadline: 7000,
      labels: { new: "yes" },
      priority: undefined,
      taskList: "default",
      result: "second",
      attempts: [{ text: "second", at: 6000 }]
    })
  })

  test("keeps a signal for a pending run, whose body then begins at the due time", function* () {
    yield* startWorker([
      Reindex.implement((text) => Effect.map(Effect.tap(now, Go.receive), (at) => `${text} at ${at}`))
    ])
    yield* Reindex.start("first", options)
    yield* Go.send("doc")
    const run = yield* Effect.delay(Reindex.start("second", options), 1000)
    expect(yield* run.result).toBe("second at 6000")
  })

  test("never changes a run that a worker has had, although that has stored no event", function* () {
    yield* startWorker([Workflow.make("Reindex", { payload: Schema.Int }).implement(() => Effect.void)])
    yield* Reindex.start("first", options)
    yield* Effect.delay(Reindex.start("second", options), 6000)
    const { debounce, payload, status } = yield* Runs.describe("doc")
    expect({ payload, status, next: (yield* Runs.describe(debounce.followUp)).payload }).toEqual({
      payload: "first",
      status: "parked",
      next: "second"
    })
  })

  test("keeps its place in a backlog under steady edits", function* () {
    yield* edit("first", { debounce: { quiet: 1000, atMost: 1000 } })
    yield* Effect.delay(Index.start("plain"), 2000)
    const last = yield* Effect.delay(edit("second", { debounce: { quiet: 1000, atMost: 1000 } }), 1000)
    const texts = []
    yield* startWorker([Index.implement((text) => Effect.sync(() => (texts.push(text), text)))], { concurrency: 1 })
    yield* Effect.andThen(last.result, Effect.sleep(1000))
    expect(texts).toEqual(["second", "plain"])
  })

  test("gives a follow-up to a start that the claim has overtaken", function* (store) {
    const attempts = yield* startIndexer(3000)
    yield* edit("first")
    const second = yield* elsewhere(store, Effect.delay(2000))(Effect.delay(edit("second"), 4000))
    expect({ result: yield* second.result, texts: attempts.map(({ text }) => text) }).toEqual({
      result: "second",
      texts: ["first", "second"]
    })
  })

  for (const [when, wait] of Object.entries({ "before the run begins": 0, "after the run has begun": 5500 }))
    test(`does not put an older payload over a newer when a write is repeated ${when}`, function* (store) {
      const [attempts, engine] = [yield* startIndexer(3000), yield* Engine]
      const newer = Effect.provideService(Effect.andThen(edit("newer"), Effect.sleep(wait)), Engine, engine)
      for (const id of ["made by the lost write", "changed by it"]) {
        if (id === "changed by it") yield* edit("oldest")
        expect(yield* (yield* elsewhere(store, losingReply(newer))(edit("older"))).result).toBe("newer")
      }
      yield* Effect.sleep("1 minute")
      expect(attempts.map(({ text }) => text)).toEqual(["newer", "newer"])
    })

  test("says that it cannot tell if the run of a repeated write has been purged", function* (store) {
    const [attempts, engine] = [yield* startIndexer(), yield* Engine]
    const purge = Effect.provideService(Effect.delay(Runs.purge({ olderThan: 0 }), 5500), Engine, engine)
    yield* edit("first")
    const reason = yield* reasonOf(elsewhere(store, losingReply(purge))(edit("second")))
    expect({ reason, attempts, runs: yield* Runs.count({}) }).toEqual({
      reason: "StoreFailed",
      attempts: [{ text: "second", at: 5000 }],
      runs: 0
    })
  })

  test("runs no finalizer of a waiting run with a signal, if its canceller leaves its ending to a worker", function* (store) {
    const did = []
    const guarded = Reindex.implement((text) => Effect.ensuring(Go.receive, Effect.ignore(Index.execute(text))))
    const isPost = (method, [writes]) => method === "commit" && writes[0]._tag === "Post"
    let hasPosted = false
    const cutOff = yield* makeEngine(
      intercept(store, (call, method, args) => {
        if (hasPosted) return Effect.fail(new StoreError({ message: "The process is cut off." }))
        hasPosted = isPost(method, args)
        return call
      })
    )
    yield* Effect.all([Reindex.start("text", options), Go.send("doc")])
    yield* Effect.provideService(Runs.cancel("doc", { note: "Withdrawn." }), Engine, cutOff)
    yield* startWorker([guarded, Index.implement((text) => Effect.sync(() => (did.push(text), text)))])
    const { outcome } = yield* Effect.delay(Runs.describe("doc"), "1 minute")
    expect({ did, outcome }).toEqual({
      did: [],
      outcome: {
        _tag: "Aborted",
        reason: { _tag: "Cancelled", note: "Withdrawn." },
        unread: [{ signal: "Go", count: 1 }]
      }
    })
  })

  test("makes one run of a restartIfEnded whose reply is lost until that run has ended", function* (store) {
    const attempts = yield* startIndexer()
    const restart = (text) => Index.start(text, { id: "doc", ifExists: "restartIfEnded" })
    yield* (yield* elsewhere(store, losingReply(Effect.sleep(1000)))(restart("once"))).result
    expect({ attempts, runs: yield* Runs.count({}) }).toEqual({ attempts: [{ text: "once", at: 0 }], runs: 1 })
  })

  test("shares one run, and then one follow-up, among processes that start at once", function* (store) {
    const attempts = yield* startIndexer(10_000)
    const atOnce = (texts) =>
      Effect.forEach(texts, (text) => elsewhere(store, Effect.delay(10))(edit(text)), { concurrency: "unbounded" })
    const handles = [...(yield* atOnce(["a", "b", "c"])), ...(yield* Effect.delay(atOnce(["d", "e", "f"]), 6000))]
    const results = yield* resultsOf(handles)
    expect({ results, runs: yield* Runs.count({}) }).toEqual({
      results: attempts.flatMap(({ text }) => [text, text, text]),
      runs: 2
    })
  })

  test("takes a start with a receipt once, however late it is repeated", function* () {
    const [attempts, engine] = [yield* startIndexer(3000), yield* Engine]
    const relay = Effect.fnUntraced(function* (number) {
      const receipt = { sender: "outbox", number, settledBelow: "", at: 0 }
      yield* engine.start({ ...(yield* requestOf(edit(`row ${number}`))), receipt })
    })
    for (const wait of [0, 1000, 5000, 5000]) yield* Effect.delay(Effect.forEach(["1", "2", "1"], relay), wait)
    yield* Effect.andThen(Runs.purge({ olderThan: 0 }), Effect.forEach(["2", "1"], relay))
    expect({ attempts, runs: yield* Runs.count({}) }).toEqual({ attempts: [{ text: "row 2", at: 5000 }], runs: 0 })
  })

  test("encrypts a replaced payload and a follow-up, and moves both to a new key", function* (store) {
    const [old, fresh] = ["old", "new"].map((id) => ({ id, key: Redacted.make(btoa(id.padEnd(32))) }))
    const withKeys = Effect.fnUntraced(function* (keys, effect) {
      const engine = yield* engineWithKeys(store, toCipher(yield* makeKeyring({ keys })))
      return yield* Effect.provideService(effect, Engine, engine)
    })
    const before = yield* withKeys([old], startWorker([Reindex.implement((text) => Effect.as(Go.receive, text))]))
    yield* withKeys(
      [old],
      Effect.forEach([0, 0, 6000, 0], (wait, n) => Effect.delay(Reindex.start(`secret ${n}`, options), wait))
    )
    yield* before.stop
    const stored = yield* store.values("events", { after: undefined, skip: "none" })
    yield* withKeys([fresh, old], Keys.reencrypt())
    const finish = Effect.gen(function* () {
      yield* startWorker([Reindex.implement((text) => Effect.as(Go.receive, text))])
      const { key } = yield* Runs.describe("doc")
      yield* Effect.andThen(Go.send("doc"), Effect.delay(Go.send("doc"), 1000))
      return [yield* Reindex.result(`doc~${key}`), yield* Reindex.result("doc")]
    })
    expect({
      inClear: stored.filter(({ text }) => text.includes("secret ")),
      results: yield* withKeys([fresh], finish)
    }).toEqual({
      inClear: [],
      results: ["secret 1", "secret 3"]
    })
  })

  test("shares a live run's id neither with a plain start nor with startOrSignal", function* () {
    yield* Index.start("plain", { id: "plain" })
    yield* Reindex.start("first", options)
    expect({
      debounced: yield* reasonOf(edit("edit", { id: "plain" })),
      signalled: yield* reasonOf(Reindex.startOrSignal("first", { id: "doc", signal: Go, value: undefined }))
    }).toEqual({ debounced: "AlreadyExists", signalled: "AlreadyExists" })
  })
})

it.effect("skips the quiet time on TestEngine, and replaces a payload of nearly 2 MiB", () =>
  Effect.gen(function* () {
    expect(yield* Reindex.execute("other", { ...options, id: "other" })).toBe("other")
    yield* edit("a".repeat(2_000_000))
    expect(yield* (yield* edit("b".repeat(2_000_000))).result).toBe("b 2000000")
  }).pipe(
    TestEngine.run,
    Effect.provide(
      TestEngine.layer([
        Index.implement((text) => Effect.succeed(`${text[0]} ${text.length}`)),
        Reindex.implement(Effect.succeed)
      ])
    )
  )
)
