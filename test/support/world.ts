// Engines and workers on a clock that jumps whenever all is idle, so a test passes time with Effect.sleep.
import { Context, Effect, Exit, Layer, Logger, Random, Scope } from "effect"
import { Worker } from "effect-pulse"
import { seededRandom } from "../../src/internal/random.ts"
import { Engine } from "../../src/runtime/contract/service.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { makeMemoryStore } from "../../src/runtime/engine/store/memory.ts"
import { StoreError } from "../../src/runtime/model/WorkflowError.ts"
import { makeTimeDriver } from "../../src/testing/TimeDriver.ts"

export const now = Effect.clockWith((clock) => clock.currentTimeMillis)

export const exactly = (wait, maxAttempts = 3) => ({ maxAttempts, delay: wait, maxDelay: wait, maxJitter: 0 })

export const unavailable = { category: "SERVICE_UNAVAILABLE", code: "HTTP_503", message: "Try later" }

export const tags = (events) => events.map((event) => event._tag)

export const recordLogs = () => {
  const lines = []
  return { lines, layer: Logger.layer([Logger.make(({ message }) => lines.push([message].flat().join(" ")))]) }
}

/** Runs an Effect under a self-moving clock and a seeded Random, and fails if it would hang. */
export const onJumpingClock = (effect, seed = "test") =>
  Effect.gen(function* () {
    const time = yield* makeTimeDriver
    const drive = Effect.gen(function* () {
      while (yield* time.step());
      return yield* Effect.die("The test would hang.")
    })
    const services = Context.add(time.services, Random.Random, seededRandom(seed))
    return yield* Effect.provideContext(Effect.raceFirst(Effect.scoped(effect), drive), services)
  }).pipe(Effect.scoped)

/** Starts a worker on the engine in context. */
export const startWorker = Effect.fnUntraced(function* (handlers, options = {}) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  yield* Layer.buildWithScope(Worker.layer({ handlers, shutdownGrace: 0, ...options }), scope)
  return { stop: Scope.close(scope, Exit.void) }
})

/** A store whose every call passes through `around(effect, method, args)`. */
export const intercept = (store, around) =>
  Object.fromEntries(
    Object.entries(store).map(([method, member]) => [
      method,
      typeof member === "function" && method !== "watch"
        ? (...args) => Effect.suspend(() => around(member(...args), method, args))
        : member
    ])
  )

/** Runs a test with an engine. It gets the store, to look behind the engine or to share it. */
export const withEngine = (test, { makeStore = makeMemoryStore, wrap = (store) => store, seed } = {}) =>
  Effect.scoped(
    Effect.flatMap(makeStore, (store) =>
      onJumpingClock(
        Effect.flatMap(makeEngine(wrap(store)), (engine) =>
          Effect.provideService(
            Effect.gen(() => test(store)),
            Engine,
            engine
          )
        ),
        seed
      )
    )
  )

export const shared = (store) => ({ ...store, shared: true })

/** A worker with an engine of its own, as in another process. While `cut` is set it cannot reach the store. */
export const startProcess = Effect.fnUntraced(function* (store, handlers, options) {
  const process = { cut: false }
  const link = intercept(shared(store), (call) =>
    process.cut ? Effect.fail(new StoreError({ message: "cut off" })) : call
  )
  const engine = yield* makeEngine(link)
  return Object.assign(process, yield* Effect.provideService(startWorker(handlers, options), Engine, engine))
})
