import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { formatMillis } from "../../internal/duration.ts"
import type { Health } from "../contract/views.ts"
import { type LocalWorker, LocalWorkers } from "./client/LocalWorkers.ts"
import { Recovery } from "./client/Recovery.ts"
import type { Services } from "./client/services.ts"
import { StoreTime } from "./client/StoreTime.ts"
import { Store } from "./store/Store.ts"

/** `health` reports a worker whose clock differs from the store's by more than this many milliseconds. */
const toleratedSkew = 1000

/** The engine corrects for a skew, so the worker stays healthy. Its handlers and its logs still see the wrong time. */
const skewsOf = (workers: ReadonlyArray<LocalWorker>, skew: number): Array<string> =>
  Math.abs(skew) <= toleratedSkew
    ? []
    : workers.map(
        (worker) =>
          `Worker "${worker.info().identity}" has a clock skew: it is ${formatMillis(Math.abs(skew))} ` +
          `${skew > 0 ? "ahead of" : "behind"} the store. Set both clocks by NTP.`
      )

/** A process with workers is healthy while they poll the store. A process without workers makes a read of its own. */
export const health: Effect.Effect<Health, never, Services> = Effect.gen(function* () {
  const [store, recovery, workers] = [yield* Store, yield* Recovery, [...(yield* LocalWorkers).values()]]
  const problems = workers.flatMap((worker) => {
    const problem = worker.problem()
    return problem === undefined ? [] : `Worker "${worker.info().identity}" ${problem}.`
  })
  if (workers.length > 0 && recovery.failure !== undefined) problems.push(recovery.failure.message)
  if (workers.length === 0) {
    // A query can be slow to stop, and a probe must not wait for that.
    const probe = yield* Effect.forkDetach(
      Effect.match(store.runById("-"), { onSuccess: () => [], onFailure: (error) => [error.message] })
    )
    const silent = Effect.succeed(["The store does not answer."])
    problems.push(...(yield* Effect.timeoutOrElse(Fiber.join(probe), { duration: "2 seconds", orElse: () => silent })))
  }
  return { healthy: problems.length === 0, problems: [...problems, ...skewsOf(workers, (yield* StoreTime).skew)] }
})
