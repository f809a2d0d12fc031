// Lists and counts runs.
import * as Effect from "effect/Effect"
import { toFailingActivities, toFailingWorkflows } from "../../contract/failures.ts"
import { findsNothing, type RunFilter, toFilter } from "../../contract/filter.ts"
import type { CountOptions, FailingActivity, FailingWorkflow, ListOptions, RunSummary } from "../../contract/views.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { Store } from "../store/Store.ts"
import { briefly, call, storeNow } from "./calls.ts"
import { summary } from "./inspect.ts"
import type { Services } from "./services.ts"

type Listing<A> = Effect.Effect<ReadonlyArray<A>, StoreError, Services>

const mostWorkflows = 500

/** Reads the runs that match a filter, or returns `none` if no run can match. */
const filtered = <A>(
  options: ListOptions,
  none: A,
  read: (store: Store, filter: RunFilter) => Effect.Effect<A, StoreError>
): Effect.Effect<A, StoreError, Services> => {
  const found = Effect.gen(function* () {
    if (findsNothing(options)) return none
    const filter = toFilter(options, yield* storeNow)
    return yield* briefly((store) => read(store, filter))
  })
  // What is due depends on the store's time.
  return options.waitingOn === undefined ? found : call(found)
}

/** The runs that pass a filter, newest first. */
export const list = (options: ListOptions): Listing<RunSummary> =>
  filtered(options, [], (store, filter) => Effect.map(store.listRuns(filter), (runs) => runs.map(summary)))

/** How many runs pass a filter. */
export const count = (options: CountOptions): Effect.Effect<number, StoreError, Services> =>
  filtered(options, 0, (store, filter) => store.countRuns(filter))

/** The activities that runs are retrying, or that have made runs fail. */
export const failures: Listing<FailingActivity> = briefly((store) =>
  Effect.map(store.failures("activities"), toFailingActivities)
)

/** The workflows whose runs have failed for a reason other than an activity. */
export const ownFailures: Listing<FailingWorkflow> = briefly((store) =>
  Effect.map(store.failures("workflows"), toFailingWorkflows)
)

/** The names of the workflows and jobs that have runs. */
export const workflows: Listing<string> = briefly((store) => store.workflows(mostWorkflows))
