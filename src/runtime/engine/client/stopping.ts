// Cancels, terminates and dismisses runs. None of it needs a worker in this process.
import * as Effect from "effect/Effect"
import { failedStatuses } from "../../contract/failures.ts"
import { aborted, orphaned } from "../../decider/outcome.ts"
import type { Outcome } from "../../model/history.ts"
import type { Message } from "../../model/messages.ts"
import { movesTo } from "../../model/moves.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import { brieflyFor, storeNow, submitFor } from "./calls.ts"
import { abort, storeEnding } from "./endings.ts"
import { findRun } from "./inspect.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"
import { endIfUntouched, endIfWaiting } from "./waitingRuns.ts"

/** An operation that returns whether it has changed the run. */
export type Change = Effect.Effect<boolean, WorkflowError, Services>

/** How many of a run's orphans are terminated at a time. */
const orphansAtOnce = 200

/** Changes the run that has an id. If `key` is given and the run has another key, nothing is changed. */
export const withRun = (id: string, key: string | undefined, change: (run: RunRow) => Change): Change =>
  Effect.flatMap(findRun(id), (run) => ((key ?? run.key) === run.key ? change(run) : Effect.succeed(false)))

/** Asks a run to stop. A run that is only waiting is ended here, without a worker. */
export const cancel = Effect.fnUntraced(function* (
  run: RunRow,
  note: string | undefined
): Effect.fn.Return<boolean, WorkflowError, Services> {
  const why = note === undefined ? {} : { note }
  if (yield* endIfUntouched(run, why)) return true
  const at = yield* storeNow
  const message = JSON.stringify({ _tag: "Cancel", at, ...why } satisfies Message)
  if (!(yield* submitFor(run.id, { _tag: "Post", kind: "operator", isCancel: true, key: run.key, at, message })))
    return false
  return yield* Effect.as(Effect.ignore(endIfWaiting(run)), true)
})

/** Terminates a run's orphans now. A rescuer would do so too, but a starting worker could first run their steps. */
const terminateOrphans = Effect.fnUntraced(function* (parent: RunRow): Effect.fn.Return<void, WorkflowError, Services> {
  for (let isFull = !parent.job; isFull;) {
    const orphans = yield* brieflyFor(parent.id, (store) => store.orphansOf(parent.key, orphansAtOnce))
    yield* Effect.forEach(orphans, (orphan) => endWith(orphan, orphaned), { concurrency: "unbounded", discard: true })
    isFull = orphans.length === orphansAtOnce
  }
})

const endWith = Effect.fnUntraced(function* (
  run: RunRow,
  outcome: Outcome
): Effect.fn.Return<boolean, WorkflowError, Services> {
  const time = yield* StoreTime
  const ending = yield* brieflyFor(run.id, (store) => abort(store, time, run, outcome))
  const hasEnded = yield* storeEnding(run, movesTo(outcome) === undefined ? ending : { ...ending, keepsInbox: true })
  yield* Effect.ignore(terminateOrphans(run))
  return hasEnded
})

/** Ends a run at once, and then its attached descendants. */
export const terminate = (run: RunRow, note: string | undefined): Change =>
  endWith(run, aborted({ _tag: "Terminated", ...(note !== undefined && { note }) }))

/** Dismisses a run's current failure, but not a later failure after a resume. */
export const dismiss = (run: RunRow): Change =>
  run.isDismissed || !failedStatuses.includes(run.status)
    ? Effect.succeed(false)
    : Effect.flatMap(storeNow, (at) =>
        submitFor(run.id, { _tag: "DismissRun", key: run.key, endedAt: run.endedAt!, at })
      )
