// Starts a run under an id that is free, or that an ended run has.
import type { WorkflowExecutionDescription, WorkflowStartOptions } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { shortHash } from "../../internal/ids.ts"
import type { Receipt } from "../../runtime/model/Receipt.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { unlessTaken } from "../connection/failures.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { Receipts } from "../protocol/Receipts.ts"
import { recordQueue } from "../protocol/records.ts"
import { whileClaimed } from "../reading/claims.ts"
import { findRun, translate } from "../reading/inspect.ts"

/** Starts a run and returns its key, unless a run other than `ended` has the id. */
export const startAfter = (
  link: Link,
  ended: WorkflowExecutionDescription | undefined,
  type: string,
  options: WorkflowStartOptions
): Effect.Effect<string | undefined, WorkflowError> => {
  const asked = ended ? options : ({ ...options, workflowIdReusePolicy: "REJECT_DUPLICATE" } as const)
  const send = (via: Link) =>
    callFor(via, options.workflowId, () => link.client.workflow.start(type, asked).catch(unlessTaken))
  return Effect.map(
    ended ? whileClaimed(link, ended, "restart", send) : send(link),
    (handle) => handle?.firstExecutionRunId
  )
}

/**
 * The receipts that the runs with an id have taken from each outbox. Each run passes them to the next, because a relay
 * may repeat a row at any time.
 */
export const receiptsOf = (
  link: Link,
  found: WorkflowExecutionDescription | undefined
): Effect.Effect<Receipts, WorkflowError> =>
  Effect.map(
    found ? unlessMissing(translate(link, found.workflowId, found.runId)) : Effect.undefined,
    (history) => history?.receipts ?? new Receipts()
  )

const attachedType = "pulse/attached"

const attachedId = ({ number, sender }: Receipt): string => `${attachedType}:${shortHash(`${sender} ${number}`)}`

/**
 * Notes that an outbox's row has attached to a run, so that a repeat of the row does not restart that run once it has
 * ended. The note is a record, because a run's signals are limited. The record ends at once, and the namespace's
 * retention keeps it.
 */
export const noteAttached = (link: Link, id: string, receipt: Receipt): Effect.Effect<unknown, WorkflowError> => {
  const options = { workflowId: attachedId(receipt), taskQueue: recordQueue, workflowExecutionTimeout: 1000 }
  return callFor(link, id, () => link.plain.workflow.start(attachedType, options).catch(unlessTaken))
}

/** Whether `noteAttached` has been called for a receipt. */
export const hasAttached = (link: Link, id: string, receipt: Receipt): Effect.Effect<boolean, WorkflowError> =>
  Effect.map(
    unlessMissing(callFor(link, id, () => link.plain.workflow.getHandle(attachedId(receipt)).describe())),
    Boolean
  )

/**
 * If an earlier run with this id has already taken a repeated outbox row, returns the current run instead of the
 * refusal. A later row may have restarted the run with another payload, and a refusal would invite an operator to retry
 * the row.
 */
export const unlessTakenBefore = Effect.fnUntraced(function* (
  link: Link,
  refusal: WorkflowError,
  receipt: Receipt | undefined
): Effect.fn.Return<WorkflowExecutionDescription, WorkflowError> {
  if (receipt === undefined || refusal.reason._tag !== "AlreadyExists") return yield* refusal
  const found = yield* findRun(link, refusal.id)
  return (yield* receiptsOf(link, found)).has(receipt) ? found : yield* refusal
})
