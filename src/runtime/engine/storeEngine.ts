import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { positiveMillis } from "../../policy/internal/duration.ts"
import type { Store } from "../store/Store.ts"
import { serve } from "../worker/serve.ts"
import { makeBackend } from "./backend.ts"
import { makeClient } from "./client.ts"
import { health } from "./health.ts"
import { makeInspector } from "./inspect.ts"
import { purge, retain } from "./purge.ts"
import type { Engine } from "./service.ts"
import { repair } from "./repair.ts"
import { describeTaskList, tallies, taskListNames } from "./taskLists.ts"

/** What the engine on any store may be told. */
export interface EngineOptions {
  /** `false` refuses a store that does not exist yet, in place of making it. */
  readonly create?: boolean | undefined
  /** Runs are purged this long after they end, and their ids can then be used again. They are kept for ever by default. */
  readonly retention?: Duration.Input | undefined
}

/** The engine over any store. */
export const makeEngine = Effect.fnUntraced(function* (
  store: Store,
  options: EngineOptions = {}
): Effect.fn.Return<Engine["Service"], never, Scope.Scope> {
  const retention = positiveMillis("retention", options.retention ?? Infinity)
  const backend = yield* makeBackend(store)
  if (retention < Infinity) yield* Effect.forkScoped(retain(backend, retention))
  return {
    ...makeClient(backend),
    ...makeInspector(backend),
    ...repair(backend),
    taskLists: taskListNames(backend),
    tallies: (since) => tallies(backend, since),
    purge: (age) => purge(backend, age),
    health: health(backend),
    describeTaskList: (name) => describeTaskList(backend, name),
    serve: (settings, registry) => serve(backend, settings, registry)
  }
})
