// Time, chance and side effects in a body.
import { execFileSync } from "node:child_process"
import { randomBytes, randomFillSync, randomUUID } from "node:crypto"
import { it } from "@effect/vitest"
import { DateTime, Deferred, Effect, Logger, Pool, PubSub, Queue, Random, Schema, Stream } from "effect"
import { Runs } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { expect, vi } from "vitest"
import { Flow, step, stepHandler, withRestarts } from "../support/flows.ts"
import { startWorker, withEngine } from "../support/world.ts"

const test = (name, body) => it.live(name, () => withEngine(body))
const isRealTime = (time) => time > Date.UTC(2020)

const Order = Schema.Struct({ id: Schema.withConstructorDefault(Effect.sync(() => randomUUID()))(Schema.String) })
const Stamped = Schema.Struct({ at: Schema.withDecodingDefault(Effect.sync(() => Date.now()))(Schema.Number) })
const keptOnLoading = randomUUID

for (const [name, read] of Object.entries({
  "Date.now": () => Date.now(),
  "new Date": () => new Date().toISOString(),
  "Date()": () => Date(),
  "DateTime.nowUnsafe": () => DateTime.nowUnsafe().epochMilliseconds,
  "performance.now": () => performance.now(),
  "Math.random": () => Math.random(),
  "crypto.randomUUID": () => crypto.randomUUID(),
  "the randomUUID of node:crypto": () => randomUUID(),
  "a randomUUID that a library has kept since it loaded": () => keptOnLoading(),
  "a Schema's constructor default": () => Order.make({}).id,
  "a Schema's decoding default": () => Schema.decodeSync(Stamped)({}).at,
  "Effect.runSync": () => Effect.runSync(Effect.sync(() => Math.random()))
})) {
  test(`gives the same from ${name} after each restart, and another value later`, function* () {
    const drawn = Effect.delay(
      Effect.suspend(() => step(String(read()))),
      1000
    )
    const values = yield* withRestarts(Flow, () => Effect.all([drawn, drawn, drawn]), [stepHandler()])
    expect(new Set(values).size).toBe(3)
    yield* TestEngine.replay(
      [Flow.implement(() => Effect.all([drawn, drawn, drawn]))],
      yield* Runs.exportHistory("run")
    )
  })
}

test("gives each run UUIDs of its own, and leaves the numbers of Random as they were", function* () {
  const body = (draws) =>
    Effect.andThen(
      Effect.sync(() => draws && Math.random()),
      Random.next
    )
  yield* startWorker([
    Flow.implement(() =>
      Effect.all([Effect.sync(() => crypto.randomUUID()), Effect.flatMap(body(true), (n) => step(`${n}`))])
    ),
    stepHandler()
  ])
  const [[one], [other]] = yield* Effect.all([Flow.execute(undefined, { id: "run" }), Flow.execute()])
  expect(one).toMatch(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/)
  expect(one).not.toBe(other)
  const without = Flow.implement(() => Effect.flatMap(body(false), (n) => step(`${n}`)))
  yield* TestEngine.replay([without], yield* Runs.exportHistory("run"))
})

test("changes nothing for a logger, for a fiber that the body wakes, or afterwards", function* () {
  const [before, times, gate] = [[Date, Date.now, Math.random, crypto.randomUUID, fetch], {}, Deferred.makeUnsafe()]
  yield* Effect.forkChild(Effect.map(Deferred.await(gate), () => (times.woken = Date.now())))
  const body = Effect.gen(function* () {
    yield* Effect.andThen(Effect.log("Hello"), Deferred.succeed(gate, undefined))
    return { now: Date.now(), given: new Date(5).getTime(), isDate: new Date() instanceof Date }
  })
  yield* Effect.provide(
    startWorker([Flow.implement(() => body)]),
    Logger.layer([Logger.make(() => (times.logged = Date.now()))])
  )
  expect(yield* Effect.delay(Flow.execute(), 70)).toEqual({ now: 70, given: 5, isDate: true })
  expect({ woken: isRealTime(times.woken), logged: isRealTime(times.logged) }).toEqual({ woken: true, logged: true })
  expect([Date, Date.now, Math.random, crypto.randomUUID, fetch]).toEqual(before)
  expect(randomUUID()).not.toBe(randomUUID())
})

for (const [what, effect, fix] of [
  ["Effect.promise", (act) => Effect.promise(async () => act()), "such as a promise"],
  ["Effect.tryPromise", (act) => Effect.ignore(Effect.tryPromise(async () => act())), "such as a promise"],
  ["Effect.callback", (act) => Effect.callback((resume) => resume(Effect.succeed(act()))), "such as a promise"],
  [
    "a promise in a forked fiber",
    (act) => Effect.andThen(Effect.forkChild(Effect.promise(async () => act())), Effect.sleep(5)),
    "such as a promise"
  ],
  ["fetch", (act) => Effect.try(() => act(fetch("data:,"))), "calls fetch"]
]) {
  test(`parks at ${what} before it acts`, function* () {
    let acts = 0
    yield* startWorker([Flow.implement(() => effect(() => ++acts))])
    const { id } = yield* Flow.start()
    const { parked } = yield* Effect.delay(Runs.describe(id), "2 minutes")
    expect({ acts, parked }).toEqual({ acts: 0, parked: expect.stringMatching(`${fix}.*move it into an activity`) })
  })
}

for (const [name, draw] of Object.entries({
  randomBytes: () => randomBytes(16),
  randomFillSync: () => randomFillSync(new Uint8Array(16)),
  "crypto.getRandomValues": () => crypto.getRandomValues(new Uint8Array(16))
})) {
  test(`parks at ${name} before the next step, and lets a library fill its pool`, function* () {
    let pool = []
    const steps = []
    const body = Effect.suspend(() => step(String((pool = draw()))))
    yield* startWorker([Flow.implement(() => body), stepHandler(steps)])
    const { id } = yield* Flow.start()
    const { parked } = yield* Effect.delay(Runs.describe(id), "2 minutes")
    expect({ steps, isFilled: pool.some(Boolean), parked }).toEqual({
      steps: [],
      isFilled: true,
      parked: expect.stringMatching(`calls ${name}.*move it into an activity`)
    })
  })
}

test("keeps Date the constructor of every date, in a body and afterwards", function* () {
  const earlier = new Date()
  const check = () => ({ earlier: earlier.constructor === Date, made: new Date().constructor === Date })
  yield* startWorker([Flow.implement(() => Effect.sync(check))])
  expect(yield* Flow.execute()).toEqual({ earlier: true, made: true })
  expect(check()).toEqual({ earlier: true, made: true })
})

test("gives the run's time with fake timers, and after them", function* () {
  yield* startWorker([Flow.implement(() => Effect.sync(() => ({ date: Date.now(), performance: performance.now() })))])
  const faked = Effect.acquireUseRelease(
    Effect.sync(() => vi.useFakeTimers({ toFake: ["Date", "performance"] })),
    () => Flow.execute(),
    () => Effect.sync(() => vi.useRealTimers())
  )
  const expected = { date: 0, performance: 0 }
  expect(yield* Effect.all([Flow.execute(), faked, Flow.execute()])).toEqual([expected, expected, expected])
})

it("parks every run in a process whose globals are frozen", () => {
  const program = `
    import { Effect, References } from "effect"
    import { Runs, Workflow } from "${new URL("../../src/index.ts", import.meta.url)}"
    import { TestEngine } from "${new URL("../../src/testing/index.ts", import.meta.url)}"
    const Flow = Workflow.make("Flow")
    Object.freeze(Math)
    const parked = Effect.flatMap(Flow.start(), ({ id }) => Effect.delay(Runs.describe(id), 1))
    await Effect.all([parked, parked]).pipe(
      TestEngine.run,
      Effect.map((runs) => console.log(JSON.stringify(runs.map((run) => run.parked)))),
      Effect.provide(TestEngine.layer([Flow.implement(() => Effect.void)])),
      Effect.provideService(References.MinimumLogLevel, "None"),
      Effect.runPromise
    )`
  const said = execFileSync(process.execPath, ["--input-type=module", "-e", program], { encoding: "utf8" })
  const refusal = expect.stringContaining("without --frozen-intrinsics")
  expect(JSON.parse(said)).toEqual([refusal, refusal])
})

test("lets a body use the waits that Effect has of its own", function* () {
  const body = Effect.gen(function* () {
    const [queue, hub] = [yield* Queue.bounded(1), yield* PubSub.bounded(1)]
    const [pool, inbox] = [yield* Pool.make({ acquire: step("pooled"), size: 1 }), yield* PubSub.subscribe(hub)]
    const relay = Effect.forever(Effect.flatMap(Queue.take(queue), (n) => PubSub.publish(hub, n)))
    yield* Effect.all([Effect.forkChild(relay), Effect.forkChild(Queue.offerAll(queue, [1, 2, 3]))])
    const names = Stream.mapEffect(Stream.take(Stream.fromSubscription(inbox), 3), (n) => step(`${n}`), {
      concurrency: 2
    })
    return {
      pooled: yield* Effect.scoped(Pool.get(pool)),
      batches: yield* Effect.raceAll([Stream.runCollect(Stream.groupedWithin(names, 3, 1000))])
    }
  })
  yield* startWorker([Flow.implement(() => Effect.withSpan(body, "body")), stepHandler()])
  expect(yield* Flow.execute()).toEqual({ pooled: "pooled", batches: [["1", "2", "3"]] })
})
