// Reads the times, payloads, outcomes and resets in Temporal's events.
import type { WorkflowHandle } from "@temporalio/client"
import {
  arrayFromPayloads,
  defaultFailureConverter,
  defaultPayloadConverter,
  type Payload,
  type ProtoFailure
} from "@temporalio/common"
import type * as Schema from "effect/Schema"
import type { Outcome } from "../../runtime/model/history.ts"
import { outcomeOfFailure } from "../protocol/reports.ts"
import { fromReason, type ResumeOrder } from "../protocol/resumeOrder.ts"

/** Temporal's number for the workflow task at which a run has been reset. */
const resetWorkflow = 20

/** One of Temporal's events. */
export type NativeEvent = NonNullable<Awaited<ReturnType<WorkflowHandle["fetchHistory"]>>["events"]>[number]

type Payloads = { readonly payloads?: Array<Payload> | null } | null | undefined

/** Milliseconds, from one of Temporal's times or durations. */
export const millisOf = (time: NativeEvent["eventTime"]): number =>
  Number(time?.seconds ?? 0) * 1000 + Math.floor((time?.nanos ?? 0) / 1e6)

/** Reads a list of Temporal's payloads. */
export const decoded = <Values extends Array<unknown>>(values: Payloads): Partial<Values> =>
  arrayFromPayloads(defaultPayloadConverter, values?.payloads) as Values

/** Whether an event marks a reset, whether by a resume or by Temporal's own tools. */
export const isReset = (event: NativeEvent): boolean => event.workflowTaskFailedEventAttributes?.cause === resetWorkflow

/** If an event is the reset of a resume: its order, and the id of Temporal's run that had ended. */
export const resumeIn = (event: NativeEvent): { readonly order: ResumeOrder; readonly runId: string } | undefined => {
  const { baseRunId, failure } = event.workflowTaskFailedEventAttributes ?? {}
  const order = isReset(event) ? fromReason(failure?.message ?? "") : undefined
  return order && { order, runId: baseRunId! }
}

/** Whether a reset has come between a timer's start and the workflow task that deals with its firing. */
export const isResetBetween = (history: ReadonlyArray<NativeEvent>, startedId: number, firedId: number): boolean => {
  const later = history.filter(({ eventId }) => Number(eventId) > startedId)
  const next = later.find(
    (event) => isReset(event) || (Number(event.eventId) > firedId && event.workflowTaskCompletedEventAttributes)
  )
  return next !== undefined && isReset(next)
}

/** The error that one of Temporal's failures stands for. */
export const toError = (failure: ProtoFailure | null | undefined): Error =>
  defaultFailureConverter.failureToError(failure ?? {}, defaultPayloadConverter)

/** The outcome of a run that has completed with this result. */
export const succeeded = (result: Payloads): Outcome => ({
  _tag: "Succeeded",
  value: decoded<[Schema.Json]>(result)[0] ?? null
})

/** The outcome of a run that completed or failed, from its last event. Other endings need the whole history. */
export const plainOutcome = (event: NativeEvent): Outcome | undefined => {
  const { workflowExecutionCompletedEventAttributes: completed, workflowExecutionFailedEventAttributes: failed } = event
  return completed ? succeeded(completed.result) : failed ? outcomeOfFailure(toError(failed.failure)) : undefined
}
