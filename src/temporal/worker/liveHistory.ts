// The history of a live run, in the form that a replay needs to go on beyond its end.
import { defaultPayloadConverter, msToTs } from "@temporalio/common"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { type NativeEvent, resumeIn } from "../history/nativeEvents.ts"
import { discardSignal } from "../protocol/protocol.ts"
import { pendingResumeSignal, resetReaderType, type ResumeOrder } from "../protocol/resumeOrder.ts"

/** Temporal's numbers for some types of event. */
const eventTypes = { taskScheduled: 5, taskStarted: 6, signaled: 26 }

/**
 * The order of a history's latest resume, unless the run has read that order and has since completed a workflow task.
 */
const pendingOrder = (events: ReadonlyArray<NativeEvent>): ResumeOrder | undefined => {
  const since = events.slice(Math.max(0, events.findLastIndex(resumeIn)))
  const read = since.findIndex(
    (event) => event.childWorkflowExecutionCompletedEventAttributes?.workflowType?.name === resetReaderType
  )
  const isDone = read !== -1 && since.slice(read).some((event) => event.workflowTaskCompletedEventAttributes)
  return isDone ? undefined : resumeIn(since[0]!)?.order
}

/**
 * A history that ends with a workflow task which starts now, and brings all inputs that the body has not been given
 * yet. Temporal wakes a workflow only for an input, so the task also has a signal that changes nothing.
 */
export const withNextTask = (stored: ReadonlyArray<NativeEvent>): Array<NativeEvent> => {
  const events = stored.at(-1)!.workflowTaskStartedEventAttributes ? stored.slice(0, -1) : [...stored]
  const eventTime = msToTs(Date.now())
  const add = (event: NativeEvent): NativeEvent => {
    events.push({ ...event, eventTime, eventId: events.at(-1)!.eventId!.add(1) })
    return events.at(-1)!
  }
  const last = events.findLast(
    (event) =>
      event.workflowTaskScheduledEventAttributes ??
      event.workflowTaskCompletedEventAttributes ??
      event.workflowTaskFailedEventAttributes ??
      event.workflowTaskTimedOutEventAttributes
  )
  add({ eventType: eventTypes.signaled, workflowExecutionSignaledEventAttributes: { signalName: discardSignal } })
  const order = pendingOrder(stored)
  if (order) {
    const signal = { signalName: pendingResumeSignal, input: { payloads: [defaultPayloadConverter.toPayload(order)] } }
    add({ eventType: eventTypes.signaled, workflowExecutionSignaledEventAttributes: signal })
  }
  const scheduled = last?.workflowTaskScheduledEventAttributes
    ? last
    : add({ eventType: eventTypes.taskScheduled, workflowTaskScheduledEventAttributes: {} })
  add({
    eventType: eventTypes.taskStarted,
    workflowTaskStartedEventAttributes: { scheduledEventId: scheduled.eventId! }
  })
  return events
}

const hasEnded = (event: NativeEvent): boolean =>
  Boolean(
    event.workflowExecutionCompletedEventAttributes ??
    event.workflowExecutionFailedEventAttributes ??
    event.workflowExecutionCanceledEventAttributes ??
    event.workflowExecutionTerminatedEventAttributes ??
    event.workflowExecutionTimedOutEventAttributes
  )

/** A workflow task whose worker has gone times out after 10 seconds. */
const whileInTask = Schedule.upTo(Schedule.spaced("250 millis"), { duration: "15 seconds" })

/** Temporal keeps what arrives during a workflow task out of the history, so this waits for a task that is under way. */
const settledHistory = Effect.fnUntraced(function* (link: Link, id: string) {
  const fetch = Effect.map(
    unlessMissing(callFor(link, id, () => link.client.workflow.getHandle(id).fetchHistory())),
    (history) => history?.events ?? []
  )
  const first = yield* fetch
  if (!first.at(-1)?.workflowTaskStartedEventAttributes) return first
  return yield* Effect.repeat(fetch, {
    schedule: Schedule.passthrough(whileInTask),
    until: ({ length }) => length !== first.length
  })
})

/** The history of the run that has this id now, unless that run has ended. */
export const liveHistory = (link: Link, id: string): Effect.Effect<Array<NativeEvent> | undefined, WorkflowError> =>
  Effect.flatMap(settledHistory(link, id), (events) => {
    const last = events.at(-1)
    if (last?.workflowExecutionContinuedAsNewEventAttributes) return liveHistory(link, id)
    return Effect.succeed(last === undefined || hasEnded(last) ? undefined : events)
  })
