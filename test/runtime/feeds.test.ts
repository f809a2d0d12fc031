// Feeds under faults, on the test's clock. test/behaviour has what holds on every engine.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Redacted, Schema, Stream } from "effect"
import { Activity, Feed, Runs, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { toCipher } from "../../src/encryption/cipher.ts"
import { makeKeyring } from "../../src/encryption/Keyring.ts"
import { Engine } from "../../src/runtime/contract/service.ts"
import { StoreError } from "../../src/runtime/model/WorkflowError.ts"
import { engineWithKeys } from "../../src/stores/engine.ts"
import {
  exactly,
  intercept,
  now,
  shared,
  startProcess,
  startWorker,
  unavailable,
  withEngine
} from "../support/world.ts"

const Words = Feed.make("Words", Schema.String)
const Secrets = Feed.make("Secrets", Schema.RedactedFromValue(Schema.String))
const Say = Activity.make("Say", { timeouts: { startToClose: "1 hour" }, retry: exactly(100) })
const Talk = Workflow.make("Talk")
const talk = Talk.implement(() => Say.execute())

const test = (name, body, options) => it.effect(name, () => withEngine(body, options))
const describeEvent = ({ attempt, value }) => `${attempt} ${value ?? "(retried)"}`
const eventsOf = (id) => Stream.runCollect(Stream.map(Words.read(id), describeEvent))
const isAppend = ({ _tag }) => _tag === "AppendToFeed"
const writeEvery = (millis, word) => Effect.forever(Effect.andThen(Words.write(word), Effect.sleep(millis)))

/** Options under which each commit with a batch of a feed passes through `around`. */
const aroundAppends = (around) => ({
  wrap: (store) =>
    intercept(store, (call, method, [writes]) => (method === "commit" && writes.some(isAppend) ? around(call) : call))
})

it.effect("works on TestEngine", () =>
  Effect.gen(function* () {
    yield* Talk.start(undefined, { id: "r" })
    expect(yield* TestEngine.run(eventsOf("r"))).toEqual(["1 a", "1 b"])
  }).pipe(
    Effect.provide(
      TestEngine.layer([
        talk,
        Say.implement(() => Effect.andThen(Words.write("a"), Effect.delay(Words.write("b"), 60_000)))
      ])
    )
  )
)

it.effect("checks and drops a value with no engine, and lets the call be retried", () =>
  Effect.gen(function* () {
    const say = Say.implement((_, { number }) =>
      Effect.andThen(Words.write("a"), number < 2 ? Effect.fail(unavailable) : Effect.void)
    )
    yield* Effect.provide(Say.execute(undefined, { retry: exactly(0) }), Activity.layerLocal([say]))
    const defect = yield* Effect.catchDefect(Activity.supervise(Words.write(7), { name: "Say" }), Effect.succeed)
    expect(defect.message).toContain('A value for feed "Words" does not fit its Schema')
  })
)

test("fails a body that writes, and names the fix", function* () {
  yield* startWorker([Talk.implement(() => Words.write("a"))])
  const { id } = yield* Talk.start()
  expect((yield* Effect.delay(Runs.describe(id), 1)).parked).toContain(
    'Feed "Words" is written outside an activity. Write it in a handler.'
  )
})

test(
  "stores a checkpoint only after the values that it covers",
  function* () {
    const say = Say.implement((_, { checkpoint, heartbeat }) =>
      Effect.andThen(Effect.all([Words.write(checkpoint._tag), heartbeat(1)]), Effect.never)
    )
    yield* startWorker([say])
    const { id } = yield* Say.start()
    const checkpointAfter = (millis) =>
      Effect.map(Effect.delay(Runs.describe(id), millis), ({ activities }) => activities[0]?.checkpoint)
    expect({ before: yield* checkpointAfter(2000), after: yield* checkpointAfter(4000) }).toEqual({
      before: undefined,
      after: 1
    })
  },
  aroundAppends(Effect.delay(3000))
)

test("counts a write as a heartbeat", function* () {
  yield* startWorker([Say.implement(() => Effect.asVoid(Effect.timeoutOption(writeEvery(900, "a"), 4000)))])
  const { id } = yield* Say.start(undefined, { timeouts: { heartbeat: 1000 } })
  expect(yield* eventsOf(id)).toEqual(Array(5).fill("1 a"))
})

test(
  "holds a writer back while the store is slow, and the result until every value is stored",
  function* () {
    let written = 0
    const write = () => Effect.map(Words.write("x".repeat(16_372)), () => written++)
    yield* startWorker([Say.implement(() => Effect.forEach(Array(20), write, { discard: true }))])
    const job = yield* Say.start()
    // One batch of eight values is under way, and the write that fills the next waits.
    expect(
      yield* Effect.delay(
        Effect.sync(() => written),
        999
      )
    ).toBe(15)
    expect({ endedAt: yield* Effect.andThen(job.result, now), values: (yield* eventsOf(job.id)).length }).toEqual({
      endedAt: 3000,
      values: 20
    })
  },
  aroundAppends(Effect.delay(1000))
)

let answers = 0
test(
  "stores a batch once whose answer is lost",
  function* () {
    yield* startWorker([Say.implement(() => Effect.andThen(Words.write("a"), Effect.delay(Words.write("b"), 1)))])
    expect(yield* eventsOf((yield* Say.start()).id)).toEqual(["1 a", "1 b"])
  },
  aroundAppends(Effect.tap(() => (answers++ % 2 === 0 ? new StoreError({ message: "lost" }) : Effect.void)))
)

test(
  "gives no result whose values the store can never take",
  function* () {
    yield* startWorker([Say.implement(() => Words.write("a"))])
    expect((yield* Effect.flip((yield* Say.start()).result)).code).toBe("UNSTORABLE")
  },
  aroundAppends(() => new StoreError({ message: "never", permanent: true }))
)

test("fails the attempt that would take its run's feeds past their limit", function* (store) {
  yield* startWorker([talk, Say.implement(() => Effect.delay(Words.write("a"), 1000))])
  const run = yield* Talk.start()
  const [{ claim, id, run: key }] = yield* Effect.delay(
    Effect.flatMap(store.runById(run.id), (row) => store.tasksOf(row.key)),
    1
  )
  const batch = { serial: -1, text: '{"value":[]}', bytes: 64 * 2 ** 20 - 1 }
  yield* store.commit([{ _tag: "AppendToFeed", key, id, token: claim.token, step: id, attempt: 1, ...batch }])
  expect(yield* Effect.flip(run.result)).toMatchObject({
    code: "FEED_FULL",
    message: expect.stringContaining("feeds of its run to 67108876 bytes, above the limit of 67108864. Write less")
  })
})

test(
  "takes nothing from an attempt that was lost, and tells of a retry that writes nothing",
  function* (store) {
    const first = yield* startProcess(store, [talk, Say.implement(() => writeEvery(400, "old"))], { lease: 3000 })
    const { id } = yield* Talk.start()
    yield* Effect.sleep(500)
    first.cut = true
    yield* startProcess(store, [talk, Say.implement(() => Effect.sleep(60_000))])
    yield* Effect.sleep(20_000)
    first.cut = false
    expect(yield* eventsOf(id)).toEqual(["1 old", "1 old", "2 (retried)"])
  },
  { wrap: shared }
)

test("raises the attempt after a handover, which costs no retry", function* () {
  const first = yield* startWorker([talk, Say.implement(() => writeEvery(9000, "old"))])
  const { id } = yield* Talk.start()
  yield* Effect.delay(first.stop, 1)
  yield* startWorker([talk, Say.implement((_, { number }) => Words.write(`number ${number}`))])
  expect(yield* eventsOf(id)).toEqual(["1 old", "2 (retried)", "2 number 1"])
})

test("keeps what a cancelled attempt writes before it ends", function* () {
  const say = Say.implement(() => Effect.uninterruptible(Effect.delay(Words.write("last"), 1000)))
  yield* startWorker([talk, say])
  const { id } = yield* Talk.start()
  yield* Effect.delay(Runs.cancel(id), 1)
  expect(yield* eventsOf(id)).toEqual(["1 last"])
})

test("leaves the retry to the step once a supervised Effect in its handler has written", function* () {
  const say = Say.implement((_, { number }) =>
    Activity.supervise(Effect.andThen(Words.write("a"), number < 2 ? Effect.fail(unavailable) : Effect.void), {
      name: "Inner"
    })
  )
  yield* startWorker([say])
  expect(yield* eventsOf((yield* Say.start()).id)).toEqual(["1 a", "2 (retried)", "2 a"])
})

test("fails a reader whose run is purged before it has read all", function* () {
  const write = () => Words.write("x".repeat(200_000))
  yield* startWorker([Say.implement(() => Effect.forEach(Array(8), write, { discard: true }))])
  const job = yield* Effect.tap(Say.start(), ({ result }) => result)
  const reading = Stream.runForEach(Words.read(job.id), () => Runs.purge({ olderThan: 0 }))
  expect((yield* Effect.flip(reading)).reason._tag).toBe("NotFound")
})

test(
  "finds new values within a second if their notice is lost",
  function* (store) {
    const say = Say.implement(() => Effect.andThen(Effect.delay(Words.write("a"), 5500), Effect.never))
    yield* startProcess(store, [say])
    const { id } = yield* Say.start()
    expect(yield* Effect.andThen(Stream.runHead(Words.read(id)), now)).toBe(6000)
  },
  { wrap: (store) => ({ ...shared(store), watch: () => Effect.void }) }
)

let reads = 0
test(
  "reads the store no more for a hundred readers than for one",
  function* () {
    const hasReaders = Latch.makeUnsafe()
    const say = Effect.forEach(["a", "b", "c"], (word) => Effect.delay(Words.write(word), 10), { discard: true })
    yield* startWorker([Say.implement(() => Effect.andThen(hasReaders.await, say))])
    const readsOf = Effect.fnUntraced(function* (readers) {
      const [before, { id }] = [reads, yield* Effect.andThen(hasReaders.close, Say.start())]
      const all = yield* Effect.forkChild(Effect.replicateEffect(eventsOf(id), readers, { concurrency: "unbounded" }))
      yield* Effect.delay(hasReaders.open, 1)
      expect(yield* Fiber.join(all)).toEqual(Array(readers).fill(["1 a", "1 b", "1 c"]))
      return reads - before
    })
    expect(yield* readsOf(100)).toBe(yield* readsOf(1))
  },
  {
    wrap: (store) =>
      intercept(store, (call, method) => (method === "feedBatches" ? (reads++, Effect.delay(call, 1)) : call))
  }
)

test("takes a secret only with encryption, and ties each batch to its place", function* (store) {
  const write = (text) => Effect.delay(Secrets.write(Redacted.make(text)), 1)
  const say = Say.implement(() => Effect.andThen(write("hunter2"), write("hunter3")))
  const plain = yield* startWorker([say])
  expect((yield* Effect.flip((yield* Say.start()).result)).message).toContain("which this engine would store in clear")
  yield* plain.stop

  const keyring = yield* makeKeyring({ keys: [{ id: "a", key: Redacted.make(btoa("k".repeat(32))) }] })
  const withKey = Effect.provideService(Engine, yield* engineWithKeys(store, toCipher(keyring)))
  const { id } = yield* withKey(Effect.andThen(startWorker([say]), Say.start()))
  const read = Stream.runCollect(Stream.map(Secrets.read(id), ({ value }) => Redacted.value(value)))
  expect(yield* withKey(read)).toEqual(["hunter2", "hunter3"])
  expect((yield* Effect.flip(read)).cause.name).toBe("EncryptionError")

  const [a, b] = yield* store.values("feeds", { skip: "none" })
  expect(a.text + b.text).not.toContain("hunter")
  yield* store.replaceValues("feeds", [{ ...a, next: b.text }])
  expect((yield* Effect.flip(withKey(read))).cause.name).toBe("EncryptionError")
})
