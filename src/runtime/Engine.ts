/** An engine keeps runs and hands their work to workers. One Layer chooses the engine. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Engine } from "./contract/service.ts"
import type { Health } from "./contract/views.ts"
import { makeEngine } from "./engine/makeEngine.ts"
import { makeMemoryStore } from "./engine/store/memory.ts"

export type { Engine, Starter } from "./contract/service.ts"
export type { Health } from "./contract/views.ts"
export type { EngineOptions } from "./engine/makeEngine.ts"
export { StoreError } from "./model/WorkflowError.ts"

/**
 * An engine that keeps everything in this process, for scripts and tests. Runs end with the process.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Engine, Runs } from "effect-pulse"
 *
 * await Effect.runPromise(Effect.provide(Runs.list(), Engine.layerMemory)) // []
 * ```
 */
export const layerMemory: Layer.Layer<Engine> = Layer.effect(Engine, Effect.flatMap(makeMemoryStore, makeEngine))

/**
 * The health of this process, for a readiness probe. The process is healthy while each worker in this process holds its
 * lease and has just polled the store.
 *
 * In a process with no worker, it checks that the store answers.
 */
export const health: Effect.Effect<Health, never, Engine> = Engine.use((engine) => engine.health)
