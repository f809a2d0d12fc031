import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { positiveMillis } from "../../internal/duration.ts"
import type { Engine } from "../contract/service.ts"
import type { Health } from "../contract/views.ts"
import { type Backend, makeBackend } from "./client/Backend.ts"
import { makeClient } from "./client/client.ts"
import { makeInspector } from "./client/inspect.ts"
import { purge, retain } from "./client/purge.ts"
import { repair } from "./client/repair.ts"
import { describeTaskList, tallies, taskListNames } from "./client/taskLists.ts"
import type { Store } from "./store/Store.ts"
import { serve } from "./worker/serve.ts"

/** A process with workers is healthy while they poll the store. One without any makes a read of its own. */
export const health = Effect.fnUntraced(function* ({ recovery, store, workers }: Backend): Effect.fn.Return<Health> {
  const problems = [...workers.values()].flatMap((worker) => {
    const problem = worker.problem()
    return problem === undefined ? [] : `Worker "${worker.info().identity}" ${problem}.`
  })
  if (workers.size > 0 && recovery.failure !== undefined) problems.push(recovery.failure.message)
  if (workers.size === 0) {
    // A query can take long to give up, and a probe must not wait for that.
    const probe = yield* Effect.forkDetach(
      Effect.match(store.runById("-"), { onSuccess: () => [], onFailure: (error) => [error.message] })
    )
    const silent = Effect.succeed(["The store does not answer."])
    problems.push(...(yield* Effect.timeoutOrElse(Fiber.join(probe), { duration: "2 seconds", orElse: () => silent })))
  }
  return { healthy: problems.length === 0, problems }
})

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
