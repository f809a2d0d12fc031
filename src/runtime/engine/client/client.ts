// Starts and awaits runs. None of it needs a worker in this process.
import * as Effect from "effect/Effect"
import type { Outcome, Trace } from "../../model/history.ts"
import type { StartRequest } from "../../model/Starter.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import { callFor, syncClock } from "./calls.ts"
import { outcomeOf, untilEnded } from "./outcome.ts"
import { asOneCall, forRun } from "./Recovery.ts"
import type { Services } from "./services.ts"
import { createOrFind, createOrFindAll, type Traced } from "./starting.ts"
import { StoreTime } from "./StoreTime.ts"
import { Watchers } from "./Watchers.ts"

type Call<A> = Effect.Effect<A, WorkflowError, Services>

/** A run that is given no id gets its key, which holds the store's time. Until that is known it has no name. */
const nameOf = ({ id, workflow }: StartRequest): string => id ?? workflow

/** Gives the new run, or the one that has its id. */
export const start = (request: StartRequest, trace: Trace | undefined): Call<RunRow> =>
  callFor(
    nameOf(request),
    StoreTime.use((time) => createOrFind(request, { key: time.nextKey(), trace }))
  )

/** `start` for at least one run. */
export const startMany = (starts: ReadonlyArray<Traced>): Call<Array<RunRow>> =>
  Effect.andThen(forRun(nameOf(starts[0]![0]), syncClock), createOrFindAll(starts))

/** Starts a run, and gives its id with its outcome. */
export const execute = Effect.fnUntraced(function* (
  request: StartRequest,
  trace: Trace | undefined
): Effect.fn.Return<readonly [id: string, Outcome], WorkflowError, Services> {
  const [time, watchers] = [yield* StoreTime, yield* Watchers]
  if (time.isStale) yield* forRun(nameOf(request), syncClock)
  const key = time.nextKey()
  // It watches before the run is stored, which saves a read. If another run has the id, that one is waited for.
  return yield* watchers.watch(key, "result", (watcher) =>
    Effect.flatMap(asOneCall(createOrFind(request, { key, trace })), (run) =>
      Effect.map(run.key === key ? untilEnded(run, watcher) : outcomeOf(run), (outcome) => [run.id, outcome] as const)
    )
  )
})
