// `pulse check` builds an app's own Layers, which may have an engine, a worker or an outbox among them. None may write.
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

/** Runs an Effect in which the engine refuses to write, and stands in for each engine that is built. */
export const onlyReading = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R | Engine> =>
  Effect.flatMap(Effect.map(Engine, readOnly), (engine) =>
    Effect.provideContext(effect, Context.add(Context.make(Engine, engine), ReadOnlyEngine, engine))
  )

/** The Layer of an engine that stores anything. Within `onlyReading` it opens nothing. */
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
