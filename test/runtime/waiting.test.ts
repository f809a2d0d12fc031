import { expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Latch, Scope, Stream } from "effect"
import { Engine, Runs, Workflow } from "effect-pulse"
import { Engine as Service } from "../../src/runtime/contract/service.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { intercept, now, shared, startWorker, withEngine } from "../support/world.ts"

const Flow = Workflow.make("Flow")
const fault = Effect.fail(new Engine.StoreError({ message: "It broke" }))

/** A client in another process, whose calls to the store pass through `around`. */
const openClient = Effect.fnUntraced(function* (store, around = (call) => call) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const engine = yield* Scope.provide(makeEngine(intercept(shared(store), around)), scope)
  const run = Effect.provideService(Service, engine)
  return { run, fork: (effect) => Effect.forkChild(run(effect)), close: Scope.close(scope, Exit.void) }
})

const timed = Effect.fnUntraced(function* (effect) {
  const startedAt = yield* now
  return [yield* effect, (yield* now) - startedAt]
})

it.effect("interrupts every wait when the engine closes, and each that begins later", () =>
  withEngine(function* (store) {
    const client = yield* openClient(store)
    const run = yield* client.run(Flow.start(undefined, { id: "a" }))
    const waits = [
      Flow.execute(),
      Flow.execute(undefined, { timeout: "1 day" }),
      Flow.result("a"),
      Stream.runDrain(Runs.follow("a"))
    ]
    const fibers = yield* Effect.forEach(waits, client.fork)
    yield* Effect.delay(client.close, 500)
    const [exits, took] = yield* timed(Fiber.awaitAll([...fibers, yield* client.fork(run.result)]))
    expect({ interrupted: exits.map(Exit.hasInterrupts), took }).toEqual({ interrupted: Array(5).fill(true), took: 0 })
  })
)

it.effect("ends the waits that meet an outage when the engine closes", () =>
  withEngine(function* (store) {
    let isDown = false
    const client = yield* openClient(store, (call) => (isDown ? fault : call))
    const run = yield* client.run(Flow.start())
    isDown = true
    const [reading, storing] = yield* Effect.forEach([run.result, Effect.flip(Flow.execute())], client.fork)
    yield* Effect.delay(client.close, 500)
    expect(Exit.hasInterrupts(yield* Fiber.await(reading))).toBe(true)
    expect((yield* Fiber.join(storing)).reason).toEqual({
      _tag: "StoreFailed",
      message: "The engine's Layer has been closed."
    })
  })
)

it.effect(
  "fails the waits for a run that is purged between two reads, and answers those for one that is replaced",
  () =>
    withEngine(function* (store) {
      const client = yield* openClient({ ...store, watch: () => Effect.void })
      yield* Effect.forEach(["purged", "replaced"], (id) => Flow.start(undefined, { id }))
      const waits = [
        Flow.result("purged"),
        Stream.runDrain(Runs.follow("purged")),
        Flow.execute(undefined, { id: "own" }),
        Flow.result("replaced")
      ]
      const fibers = yield* Effect.forEach(waits, (wait) => client.fork(Effect.flip(wait)))
      yield* Effect.sleep(550)
      yield* Effect.all([Runs.terminate("purged"), Runs.terminate("own"), Runs.purge({ olderThan: 0 })])
      yield* Effect.all([
        Runs.terminate("replaced"),
        Flow.start(undefined, { id: "replaced", ifExists: "restartIfFailed" })
      ])
      expect((yield* Fiber.joinAll(fibers)).map(({ reason }) => reason._tag)).toEqual([
        "NotFound",
        "NotFound",
        "NotFound",
        "Terminated"
      ])
    })
)

it.effect("does not take a run for purged while it is being stored", () =>
  withEngine(function* (store) {
    const slow = { commit: (call) => Effect.delay(call, 2500), runsByKey: Effect.tap(Effect.sleep(800)) }
    const client = yield* openClient(store, (call, method) => slow[method]?.(call) ?? call)
    const waiting = yield* client.fork(Flow.execute())
    yield* Effect.delay(startWorker([Flow.implement(() => Effect.void)]), 8000)
    expect(yield* Fiber.await(waiting)).toEqual(Exit.void)
  })
)

it.effect("reads a number of rows that grows in line with the number of waiters", () =>
  withEngine(function* (store) {
    const rowsRead = Effect.fnUntraced(function* (count) {
      let [rows, changed] = [0, () => {}]
      const watched = { ...store, watch: (listener) => Effect.sync(() => (changed = listener)) }
      const client = yield* openClient(watched, (call, method, [keys]) =>
        method === "runsByKey" ? ((rows += keys.length), call) : call
      )
      const ids = Array.from({ length: count }, (_, n) => `${count}-${n}`)
      const fibers = yield* Effect.forEach(ids, (id) => client.fork(Effect.flip(Flow.execute(undefined, { id }))))
      for (const id of ids) yield* Effect.map(Effect.delay(Runs.terminate(id), 1), () => changed([{ _tag: "Unknown" }]))
      yield* Effect.andThen(Fiber.joinAll(fibers), client.close)
      return rows
    })
    const [few, many] = [yield* rowsRead(100), yield* rowsRead(1000)]
    expect(many / few).toBeLessThan(12)
  })
)

it.effect.each([
  ["is silent", Effect.never, "The store has not answered for 10s. Check that it is up and can be reached."],
  ["is slow to give up", Effect.uninterruptible(Effect.delay(fault, 7000)), "It broke"],
  ["fails at once", fault, "It broke"]
])("fails each call after 10 seconds if the store %s", ([, outage, message]) =>
  withEngine(function* (store) {
    const client = yield* openClient(store, () => outage)
    for (const call of [Flow.start(), Flow.execute(), Runs.cancel("a"), Runs.describe("a"), Runs.list()]) {
      const [error, took] = yield* timed(client.run(Effect.flip(call)))
      expect({ message: (error.reason ?? error).message, took }).toEqual({ message, took: 10_000 })
      yield* Effect.sleep(20_000)
    }
  })
)

it.effect("counts the 10 seconds over all the steps of a call", () =>
  withEngine(function* (store) {
    yield* Flow.start(undefined, { id: "a" })
    const client = yield* openClient(store, (call, method) => (method === "commit" ? fault : Effect.delay(call, 6001)))
    const [error, took] = yield* timed(client.run(Effect.flip(Runs.cancel("a"))))
    expect({ reason: error.reason._tag, took }).toEqual({ reason: "StoreFailed", took: 10_001 })
  })
)

it.effect("lets a call wait its turn for longer while the store works through others", () =>
  withEngine(function* (store) {
    const client = yield* openClient(store, (call) => Effect.delay(call, 7000))
    const [runs, took] = yield* timed(
      client.run(Effect.all(Array(501).fill(Flow.start()), { concurrency: "unbounded" }))
    )
    expect({ runs: runs.length, took }).toEqual({ runs: 501, took: 14_000 })
  })
)

it.effect("does not store a write at the end of an outage, long after its call has failed", () =>
  withEngine(function* (store) {
    const up = Latch.makeUnsafe()
    let commits = 0
    const client = yield* openClient(store, (call) =>
      ++commits === 2 ? Effect.andThen(up.await, fault) : Latch.isOpen(up) ? call : fault
    )
    yield* client.run(
      Effect.all([Effect.flip(Flow.start()), Effect.delay(Effect.flip(Flow.start()), 100)], { concurrency: 2 })
    )
    yield* Effect.andThen(up.open, Effect.sleep(5000))
    expect(yield* Runs.list()).toEqual([])
  })
)
