// A cancelled run with nothing to stop or undo ends without a worker: a job between attempts, or a workflow that has not begun.
import * as Effect from "effect/Effect"
import { hasBegun } from "../../decider/begun.ts"
import { cancelledBy } from "../../decider/outcome.ts"
import { inEffect } from "../../decider/resume.ts"
import { type Cancellation, type Event, positioned, type PositionedEvent } from "../../model/history.ts"
import { decoding, type Message, readToShow } from "../../model/messages.ts"
import { whySealed } from "../../model/sealed.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import { type InboxRow, pageBytes, type RunRow } from "../store/Store.ts"
import type { EndRun } from "../store/writes.ts"
import { brieflyFor } from "./calls.ts"
import { messagesOf, storeEnding, toEndRun, toEndRunWithInbox } from "./endings.ts"
import { eventsOf } from "./inspect.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"

type Ended = Effect.Effect<boolean, WorkflowError, Services>

/** A workflow with more events than this is assumed to have begun, and its events are not read. */
const mostRead = 5

const endAsRead = (run: RunRow, why: Cancellation, read: Pick<EndRun, "events" | "unread">): Ended =>
  StoreTime.use((time) => storeEnding(run, { ...toEndRun(time, run, cancelledBy(why)), ifWaiting: true, ...read }))

/**
 * Handles the common case with one write and no read: a job with no message, or a workflow with no message and only its
 * start.
 */
export const endIfUntouched = (run: RunRow, why: Cancellation): Ended =>
  endAsRead(run, why, { unread: 0, ...(!run.job && { events: 1 }) })

/** Whether a message leaves the outcome of a cancellation unchanged. A report or a timeout would change it. */
const changesNothing = (message: Message): boolean =>
  message._tag === "RetryNow" || (message._tag === "Cancel" && message.timedOut === undefined)

/** Finds the cancellation among messages that are not signals, unless another of the messages needs a worker. */
const cancellationIn = (
  id: string,
  rows: ReadonlyArray<Pick<InboxRow, "message">>
): Effect.Effect<Cancellation | undefined, WorkflowError> =>
  decoding(id, () => {
    const unread = rows.map(({ message }) => readToShow.message(message!))
    return unread.every(changesNothing) ? unread.find((message) => message._tag === "Cancel") : undefined
  })

/**
 * Ends a waiting run that has unread signals. Signals are normally left to a worker, but a run in a line may wait for a
 * long time. Forwarding the signals needs their encryption key.
 */
const endWithSignals = Effect.fnUntraced(function* (run: RunRow, events: number) {
  const inbox = yield* brieflyFor(run.id, (store) => messagesOf(store, run))
  const cancellation = yield* cancellationIn(
    run.id,
    inbox.filter(({ signal }) => !signal)
  )
  if (cancellation === undefined || inbox.some(({ message }) => whySealed(message) !== undefined)) return false
  const write = toEndRunWithInbox(yield* StoreTime, run, cancelledBy(cancellation), inbox)
  return yield* storeEnding(run, { ...write, ifWaiting: true, events })
})

/** Ends a run that is only waiting, if its cancellation is in its inbox. */
export const endIfWaiting = Effect.fnUntraced(function* (
  run: RunRow
): Effect.fn.Return<boolean, WorkflowError, Services> {
  const { id, job, key } = run
  const events = (yield* brieflyFor(id, (store) => store.progressions([key]))).get(key)?.events
  if (events === undefined) return false
  if (!job && (events > mostRead || hasBegun(yield* eventsOf(run, 0, undefined, readToShow)))) return false
  const rows = yield* brieflyFor(id, (store) => store.inbox(key, 0, pageBytes))
  if (rows.some(({ signal }) => signal !== null))
    return run.inLine !== undefined && (yield* endWithSignals(run, events))
  const cancellation = yield* cancellationIn(id, rows)
  return cancellation !== undefined && (yield* endAsRead(run, cancellation, { events, unread: rows.length }))
})

/**
 * The cancellation event that is missing from the history of a run ended by this file. A resume goes on from there, and
 * voids no step.
 */
export const unrecordedCancellation = (run: RunRow, events: ReadonlyArray<Event>): PositionedEvent | undefined => {
  const isRecorded = inEffect(events).events.some(([, { _tag }]) => _tag === "CancelRequested")
  if (run.status !== "cancelled" || isRecorded || (!run.job && hasBegun(events))) return undefined
  const [position, last] = positioned(events).at(-1)!
  // If the last event is a resume, no worker has carried it out, so the next resume replaces it.
  return [last._tag === "Resumed" ? last.from : position + 1, { _tag: "CancelRequested", at: run.endedAt! }]
}
