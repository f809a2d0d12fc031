// `pulse check` builds an app's own Layers, which may have an engine, a worker or an outbox among them. No such Layer
// may write.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { Engine, type EngineService } from "./service.ts"

/** Set within `onlyReading`. */
export const ReadOnlyEngine = Context.Reference<EngineService | undefined>("effect-pulse/ReadOnlyEngine", {
  defaultValue: () => undefined
})

const refusing = (what: string) => (): Effect.Effect<never> =>
  Effect.die(new Error(`A check only reads, so leave ${what} out of its services.`))

const readOnly = (engine: EngineService): EngineService => {
  const write = refusing("whatever starts or changes runs")
  return {
    ...engine,
    start: write,
    startMany: write,
    execute: write,
    signal: write,
    startOrSignal: write,
    request: write,
    cancel: write,
    terminate: write,
    dismiss: write,
    resume: write,
    retryNow: write,
    discardSignal: write,
    purge: write,
    pause: write,
    unpause: write,
    settleRefusal: write,
    actionLog: { ...engine.actionLog, add: write },
    hooks: { ...engine.hooks, remove: write },
    keys: engine.keys && { ...engine.keys, reencrypt: write },
    serve: refusing("the worker")
  }
}

/**
 * Runs an Effect with an engine that refuses to write. That engine also stands in for each engine that the Effect
 * builds.
 */
export const onlyReading = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R | Engine> =>
  Effect.flatMap(Effect.map(Engine, readOnly), (engine) =>
    Effect.provideContext(effect, Context.add(Context.make(Engine, engine), ReadOnlyEngine, engine))
  )

/** Wraps the Layer of an engine that has a store. Within `onlyReading` the Layer opens no store. */
export const layerOfEngine = <E, R>(
  open: Effect.Effect<EngineService, E, R>
): Layer.Layer<Engine, E, Exclude<R, Scope.Scope>> =>
  Layer.effect(
    Engine,
    Effect.flatMap(ReadOnlyEngine, (given) => (given ? Effect.succeed(given) : open))
  )

/** Dies within `onlyReading`, and names what to leave out. */
export const refuseIfOnlyReading = (what: string): Effect.Effect<void> =>
  Effect.flatMap(ReadOnlyEngine, (given) => (given ? refusing(what)() : Effect.void))
