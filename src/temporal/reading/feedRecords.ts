// Finds the records that hold feeds.
import type { WorkflowExecutionInfo } from "@temporalio/client"
import type * as Stream from "effect/Stream"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { isMissing } from "../connection/failures.ts"
import { type Link, streamOf } from "../connection/link.ts"
import { feedType } from "../protocol/feedLog.ts"

/** The events in a record's history and their bytes. Both are 0 until the run has written to a feed. */
export const sizeOfRecord = ({ client }: Link, workflowId: string): Promise<{ events: number; bytes: number }> =>
  client.workflowService
    .describeWorkflowExecution({ namespace: client.options.namespace, execution: { workflowId } })
    .then(
      ({ workflowExecutionInfo: record }) => ({
        events: Number(record!.historyLength),
        bytes: Number(record!.historySizeBytes)
      }),
      (error) => (isMissing(error) ? { events: 0, bytes: 0 } : Promise.reject(error))
    )

/** The records in the namespace. */
export const feedRecords = (link: Link, which: "open" | "all"): Stream.Stream<WorkflowExecutionInfo, StoreError> => {
  const query = `WorkflowType = '${feedType}'${which === "open" ? " AND ExecutionStatus = 'Running'" : ""}`
  return streamOf(link, () => link.client.workflow.list({ query }))
}
