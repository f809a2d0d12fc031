import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Backend } from "./backend.ts"
import type { Health } from "./views.ts"

/** Workers are judged by their own polling. A process that has none asks the store. */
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
