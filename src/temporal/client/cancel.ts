// Cancels and terminates runs, which may have been resumed. Each request names the first run of a chain, so it cannot
// hit a new run with the same id.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { sealNote } from "../connection/codec.ts"
import { isMissing } from "../connection/failures.ts"
import { resumedChildrenOf } from "../reading/attempts.ts"
import { findRun, firstRunIdOf } from "../reading/inspect.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { notifyEnded } from "./lines.ts"
import { lineIn } from "../protocol/lineProtocol.ts"
import { cancelSignal } from "../protocol/resumeOrder.ts"

/**
 * Asks a run to stop. Temporal delivers only a run's first cancellation, which a resume may have voided. Such a run
 * gets a signal instead.
 */
export const requestCancel = (
  { client, keyring }: Link,
  found: WorkflowExecutionDescription,
  reason: string
): Promise<unknown> => {
  const { identity, namespace } = client.options
  const [{ raw, runId, workflowId }, firstExecutionRunId] = [found, firstRunIdOf(found)]
  const cancel = (): Promise<unknown> =>
    client.workflowService.requestCancelWorkflowExecution({
      namespace,
      identity,
      workflowExecution: { workflowId },
      firstExecutionRunId,
      reason: sealNote(keyring, reason)
    })
  if (!raw.workflowExtendedInfo?.cancelRequested || firstExecutionRunId === runId) return cancel()
  // A run that has continued as new meanwhile accepts an ordinary cancellation again.
  return client.workflow
    .getHandle(workflowId, runId)
    .signal(cancelSignal, reason)
    .catch((error) => (isMissing(error) ? cancel() : Promise.reject(error)))
}

/** The note of a child that is terminated with its parent. */
export const parentEnded = "Its parent has ended."

/**
 * Terminates a run, and returns whether it was still open. It also terminates resumed children that have no follower
 * yet, which would outlive the run.
 */
export const terminate = Effect.fnUntraced(function* (
  link: Link,
  found: WorkflowExecutionDescription,
  note: string | undefined
): Effect.fn.Return<boolean, WorkflowError> {
  const { runId, workflowId: id } = found
  const reason = note && sealNote(link.keyring, note)
  const handle = link.client.workflow.getHandle(id, undefined, { firstExecutionRunId: firstRunIdOf(found) })
  const sent = yield* unlessMissing(callFor(link, id, () => handle.terminate(reason)))
  if (sent !== undefined) yield* notifyEnded(link, lineIn(found.memo), { id, runId })
  if (sent === undefined) return false
  const unfollowed = (yield* resumedChildrenOf(link, found)).filter(({ isFollowed }) => !isFollowed)
  for (const { id: childId, key } of unfollowed) {
    const child = yield* unlessMissing(findRun(link, childId))
    if (child && firstRunIdOf(child) === key) yield* terminate(link, child, parentEnded)
  }
  return true
})
