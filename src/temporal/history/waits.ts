// To Temporal, an attempt that waits for a limit or through a pause is several activities. This file turns them back
// into one attempt.
import type * as Schema from "effect/Schema"
import { type Extension, heldFailure, overdueActivity, lobbyActivity } from "../protocol/gateProtocol.ts"
import { decoded, type NativeEvent } from "./nativeEvents.ts"
import type { LobbyInput } from "../protocol/protocol.ts"

/** Temporal's number for the timeout of a task that no worker has taken. */
const scheduleToStart = 2

/** One of the activities of an attempt. */
interface Part {
  readonly type: string
  isCancelled?: boolean
  /** Whether another activity of the same attempt has come after this one. */
  isFollowed?: boolean
}

const isWait = (type: string | null | undefined): boolean => type === lobbyActivity || type === overdueActivity

const isHeld = (event: NativeEvent): boolean =>
  event.activityTaskFailedEventAttributes?.failure?.applicationFailureInfo?.type === heldFailure

const isOverdue = (event: NativeEvent): boolean =>
  event.activityTaskTimedOutEventAttributes?.failure?.timeoutFailureInfo?.timeoutType === scheduleToStart

/** The parts of all attempts, by the ids of the events that have scheduled them. */
const partsIn = (history: ReadonlyArray<NativeEvent>): Map<number, Part> => {
  const [parts, latest] = [new Map<number, Part>(), new Map<string, Part>()]
  for (const event of history) {
    const scheduled = event.activityTaskScheduledEventAttributes
    const [, input] = decoded<[Schema.Json, LobbyInput]>(scheduled?.input)
    if (input?.scheduled) {
      const [attempt, part] = [`${input.scheduled.step}/${input.spec.number}`, { type: scheduled!.activityType!.name! }]
      if (latest.has(attempt)) latest.get(attempt)!.isFollowed = true
      latest.set(attempt, part)
      parts.set(Number(event.eventId), part)
    }
    const cancelled = parts.get(Number(event.activityTaskCancelRequestedEventAttributes?.scheduledEventId))
    if (cancelled) cancelled.isCancelled = true
    // A resumed body uses the numbers of its steps again.
    if (event.workflowTaskFailedEventAttributes?.newRunId) latest.clear()
  }
  return parts
}

/**
 * A history in which each attempt has one end. A wait that is cancelled or times out ends its attempt, as if the
 * attempt had been in its queue all along. A timeout in a queue ends the attempt only if the run has handled the
 * timeout and has not gone on waiting.
 */
export const withoutWaits = (history: ReadonlyArray<NativeEvent>): ReadonlyArray<NativeEvent> => {
  const hasWaits = history.some(
    (event) =>
      isHeld(event) || isOverdue(event) || isWait(event.activityTaskScheduledEventAttributes?.activityType?.name)
  )
  if (!hasWaits) return history
  const [parts, dealtWith] = [
    partsIn(history),
    history.findLastIndex((event) => event.workflowTaskCompletedEventAttributes)
  ]
  return history.flatMap((event, index): NativeEvent | [] => {
    const { activityTaskCompletedEventAttributes: completed, activityTaskFailedEventAttributes: failed } = event
    const scheduledEventId =
      (completed ?? failed ?? event.activityTaskTimedOutEventAttributes)?.scheduledEventId ?? null
    const part = parts.get(Number(scheduledEventId))
    if (part === undefined) return event
    if (isOverdue(event)) return index < dealtWith && !part.isFollowed ? event : []
    if (!isWait(part.type) && !isHeld(event)) return event
    const place = { eventId: event.eventId!, eventTime: event.eventTime! }
    if (part.type === overdueActivity && completed && decoded<[Extension]>(completed.result)[0] === null) {
      const failure = { timeoutFailureInfo: { timeoutType: scheduleToStart } }
      return { ...place, activityTaskTimedOutEventAttributes: { scheduledEventId, failure } }
    }
    return part.isCancelled ? { ...place, activityTaskCanceledEventAttributes: { scheduledEventId } } : []
  })
}
