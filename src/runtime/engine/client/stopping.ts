// Cancels, terminates and dismisses runs. None of it needs a worker in this process.
import * as Effect from "effect/Effect"
import { failedStatuses } from "../../contract/failures.ts"
import { aborted, cancelledBy } from "../../decider/outcome.ts"
import type { Message } from "../../model/messages.ts"
import { movesTo } from "../../model/moves.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import type { EndRun } from "../store/writes.ts"
import { brieflyFor, submitFor } from "./calls.ts"
import { abort, countIfEnded, toEndRun } from "./endings.ts"
import { findRun } from "./inspect.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"

/** Says whether it has changed the run. */
type Change = Effect.Effect<boolean, WorkflowError, Services>

/** Changes the run that has an id, unless it has another key than the one that is given. */
const withRun = (id: string, key: string | undefined, change: (run: RunRow) => Change): Change =>
  Effect.flatMap(findRun(id), (run) => ((key ?? run.key) === run.key ? change(run) : Effect.succeed(false)))

const end = (run: RunRow, write: EndRun): Change =>
  Effect.tap(submitFor(run.id, write), (isAccepted) => (isAccepted ? countIfEnded(run, write) : Effect.void))

/**
 * Asks a run to stop. A job has no finalizers, so it ends here if it only waits: no attempt runs, and no report is unread. A
 * child is left to its worker, because a resume of its parent goes on from the cancellation in the child's history.
 */
export const cancel = (id: string, note: string | undefined, key?: string): Change =>
  withRun(
    id,
    key,
    Effect.fnUntraced(function* (run) {
      const [time, why] = [yield* StoreTime, note === undefined ? {} : { note }]
      const mayEndHere = run.job && !run.parent?.attached
      if (mayEndHere && (yield* end(run, { ...toEndRun(time, run, cancelledBy(why)), ifWaiting: true, unread: 0 })))
        return true
      const at = time.now()
      const message = JSON.stringify({ _tag: "Cancel", at, ...why } satisfies Message)
      return yield* submitFor(id, { _tag: "Post", kind: "operator", key: run.key, at, message })
    })
  )

/** Ends a run at once. */
export const terminate = (id: string, note: string | undefined, key?: string): Change =>
  withRun(
    id,
    key,
    Effect.fnUntraced(function* (run) {
      const [time, outcome] = [yield* StoreTime, aborted({ _tag: "Terminated", ...(note !== undefined && { note }) })]
      const ending = yield* brieflyFor(id, (store) => abort(store, time, run, outcome))
      return yield* end(run, movesTo(outcome) === undefined ? ending : { ...ending, keepsInbox: true })
    })
  )

/** Dismisses the failure that a run has now, and not one that follows a resume. */
export const dismiss = (id: string, key?: string): Change =>
  withRun(id, key, (run) =>
    run.isDismissed || !failedStatuses.includes(run.status)
      ? Effect.succeed(false)
      : submitFor(id, { _tag: "DismissRun", key: run.key, endedAt: run.endedAt! })
  )
