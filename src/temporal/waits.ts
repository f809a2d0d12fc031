// To Temporal, an attempt that a limit or a pause holds back is several activities. To us it is one attempt that waits.
import type * as Schema from "effect/Schema"
import { heldFailure, turnActivity } from "./gateProtocol.ts"
import { decoded, type NativeEvent } from "./nativeEvents.ts"
import type { TurnInput } from "./protocol.ts"

/** Temporal's number for the timeout of a task that no worker has taken. */
const scheduleToStart = 2

interface Scheduled {
  /** Its step and the number of its attempt. */
  readonly attempt: string
  readonly isTurn: boolean
  isCancelled?: boolean
  isFollowed?: boolean
}

const toScheduled = ({ activityTaskScheduledEventAttributes: scheduled }: NativeEvent): Scheduled | undefined => {
  const [, input] = decoded<[Schema.Json, TurnInput]>(scheduled?.input)
  return (
    input?.scheduled && {
      attempt: `${input.scheduled.step}/${input.spec.number}`,
      isTurn: scheduled!.activityType?.name === turnActivity
    }
  )
}

/** The end of an activity, as Temporal has it if the activity was cancelled before it started. */
const asCancelled = ({ eventId, eventTime }: NativeEvent, scheduledEventId: never): NativeEvent => ({
  eventId: eventId!,
  eventTime: eventTime!,
  activityTaskCanceledEventAttributes: { scheduledEventId }
})

const mayWait = (event: NativeEvent): boolean =>
  event.activityTaskFailedEventAttributes?.failure?.applicationFailureInfo?.type === heldFailure ||
  event.activityTaskScheduledEventAttributes?.activityType?.name === turnActivity ||
  event.activityTaskTimedOutEventAttributes?.failure?.timeoutFailureInfo?.timeoutType === scheduleToStart

/**
 * A history without the ends of activities that end no attempt. A timeout in a queue ends one only if its run has dealt
 * with that timeout, and has not scheduled the same attempt again.
 */
export const withoutWaits = (history: ReadonlyArray<NativeEvent>): ReadonlyArray<NativeEvent> => {
  if (!history.some(mayWait)) return history
  const [byEvent, latest] = [new Map<number, Scheduled>(), new Map<string, Scheduled>()]
  for (const event of history) {
    const scheduled = toScheduled(event)
    if (scheduled) {
      const earlier = latest.get(scheduled.attempt)
      if (earlier) earlier.isFollowed = true
      latest.set(scheduled.attempt, scheduled)
      byEvent.set(Number(event.eventId), scheduled)
    }
    // A resumed body uses the numbers of its steps again.
    if (event.workflowTaskFailedEventAttributes?.newRunId) latest.clear()
    const cancelled = byEvent.get(Number(event.activityTaskCancelRequestedEventAttributes?.scheduledEventId))
    if (cancelled) cancelled.isCancelled = true
  }
  const dealtWith = history.findLastIndex((event) => event.workflowTaskCompletedEventAttributes)
  return history.flatMap((event, index) => {
    const { activityTaskFailedEventAttributes: failed, activityTaskTimedOutEventAttributes: timedOut } = event
    const id = (event.activityTaskCompletedEventAttributes ?? failed ?? timedOut)?.scheduledEventId
    const scheduled = byEvent.get(Number(id))
    if (scheduled === undefined) return event
    if (timedOut && mayWait(event)) return index < dealtWith && !scheduled.isFollowed ? event : []
    if (!scheduled.isTurn && !mayWait(event)) return event
    return scheduled.isCancelled ? asCancelled(event, id as never) : []
  })
}
