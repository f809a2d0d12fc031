import * as Effect from "effect/Effect"
import { failureWindow, toFailingActivities } from "../../contract/failures.ts"
import { findsNothing, newestOf, toFilter } from "../../contract/filter.ts"
import type { EngineService } from "../../contract/service.ts"
import { fromRunType, runTypesOf } from "../../model/job.ts"
import type { Backend } from "./Backend.ts"
import { call } from "./call.ts"
import { summary } from "./inspect.ts"

const mostWorkflows = 500

/** Lists and counts runs. */
export const makeListings = (backend: Backend): Pick<EngineService, "list" | "failures" | "workflows"> => {
  const { clock, recovery, store } = backend
  const list: EngineService["list"] = (options) => {
    if (findsNothing(options)) return Effect.succeed([])
    const filter = toFilter(options, clock.currentTimeMillisUnsafe())
    const types = filter.workflow === undefined ? [undefined] : runTypesOf(filter.workflow)
    const pages = Effect.forEach(types, (workflow) => store.listRuns({ ...filter, workflow }))
    return Effect.map(recovery.retryBriefly(pages), (found) => newestOf(found, filter.limit).map(summary))
  }
  return {
    // What is due depends on the store's time.
    list: (options) => (options.waitingOn === undefined ? list(options) : call(backend, () => list(options))),
    failures: call(backend, () =>
      Effect.map(
        recovery.retryBriefly(store.failures(clock.currentTimeMillisUnsafe() - failureWindow)),
        toFailingActivities
      )
    ),
    workflows: Effect.map(recovery.retryBriefly(Effect.suspend(() => store.runTypes(mostWorkflows))), (types) => [
      ...new Set(types.map((type) => fromRunType(type).workflow))
    ])
  }
}
