import type { WorkflowExecutionDescription } from "@temporalio/client"
import type { Link } from "./link.ts"
import { cancelSignal } from "./resumeOrder.ts"

/** Asks a run to stop. Temporal passes on only a run's first cancellation, which a resume may have voided. */
export const requestCancel = (
  { client }: Link,
  { raw, runId, workflowId }: WorkflowExecutionDescription,
  reason: string
): Promise<unknown> => {
  const { identity, namespace } = client.options
  return raw.workflowExtendedInfo?.cancelRequested && raw.workflowExecutionInfo?.firstRunId !== runId
    ? client.workflow.getHandle(workflowId).signal(cancelSignal, reason)
    : client.workflowService.requestCancelWorkflowExecution({
        namespace,
        identity,
        workflowExecution: { workflowId },
        reason
      })
}
