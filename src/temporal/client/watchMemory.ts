// The namespace's retention removes the ended run of a watch, which alone may know the files that the watch has taken.
import * as Effect from "effect/Effect"
import { Engine, type EngineService } from "../../runtime/contract/service.ts"
import { watchPrefix } from "../../runtime/model/ownRuns.ts"
import { keepLatestMemory } from "../../runtime/watches/install.ts"

/**
 * Makes an engine keep the memory of a watch that it cancels or terminates, as `Watches.remove` does. A process that
 * cannot read the watch must still be able to end it, and so only warns.
 */
export const keepingWatchMemory = (engine: EngineService): EngineService => {
  const keeping =
    (end: EngineService["cancel"]): EngineService["cancel"] =>
    (id, note, key) => {
      if (!id.startsWith(watchPrefix)) return end(id, note, key)
      const keep = keepLatestMemory(id.slice(watchPrefix.length)).pipe(
        Effect.catch(({ message }) =>
          Effect.logWarning(
            `Run ${JSON.stringify(id)} forgets its files once retention removes it, unless you call Watches.remove. ${message}`
          )
        ),
        Effect.provideService(Engine, engine)
      )
      // The memory is also saved beforehand, in case this process dies right after the run has ended.
      return Effect.andThen(keep, Effect.tap(end(id, note, key), keep))
    }
  return { ...engine, cancel: keeping(engine.cancel), terminate: keeping(engine.terminate) }
}
