// Starts, signals, awaits and ends runs. None of it needs a worker in this process.
import * as Effect from "effect/Effect"
import { aborted } from "../../decider/outcome.ts"
import type { Outcome, Trace } from "../../model/history.ts"
import type { Message } from "../../model/messages.ts"
import type { StartRequest } from "../../model/Starter.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import { brieflyFor, callFor, storeNow, submitFor, syncClock } from "./calls.ts"
import { abort, countIfEnded } from "./endings.ts"
import { findRun } from "./inspect.ts"
import { outcomeOf, untilEnded } from "./outcome.ts"
import { asOneCall, forRun } from "./Recovery.ts"
import type { Services } from "./services.ts"
import { movesTo } from "../../model/moves.ts"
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

/** Asks a run to stop, and says whether it was still running. */
export const cancel = Effect.fnUntraced(function* (id: string, note: string | undefined) {
  const [{ key }, at] = [yield* findRun(id), yield* storeNow]
  const message = JSON.stringify({ _tag: "Cancel", at, ...(note !== undefined && { note }) } satisfies Message)
  return yield* submitFor(id, { _tag: "Post", kind: "operator", key, at, message })
})

/** Ends a run at once, and says whether it was still running. */
export const terminate = Effect.fnUntraced(function* (id: string, note: string | undefined) {
  const [run, time] = [yield* findRun(id), yield* StoreTime]
  const outcome = aborted({ _tag: "Terminated", ...(note !== undefined && { note }) })
  const ending = yield* brieflyFor(id, (store) => abort(store, time, run, outcome))
  const write = movesTo(outcome) === undefined ? ending : { ...ending, keepsInbox: true }
  const isAccepted = yield* submitFor(id, write)
  if (isAccepted) yield* countIfEnded(run, write)
  return isAccepted
})
