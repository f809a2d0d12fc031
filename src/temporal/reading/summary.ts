// Translates Temporal's listing entry for a run into a summary, with no read of its history.
import type { WorkflowExecutionInfo } from "@temporalio/client"
import * as Schema from "effect/Schema"
import { failedStatuses, noActivity, withLastFailure } from "../../runtime/contract/failures.ts"
import type { RunSummary, Status } from "../../runtime/contract/views.ts"
import { Failure } from "../../runtime/model/failure.ts"
import { fromRunType } from "../../runtime/model/job.ts"
import { lineIn } from "../protocol/lineProtocol.ts"
import { ownCodeKey } from "../protocol/memo.ts"
import { failureKey, taskListOf, timedOutKey } from "../protocol/protocol.ts"

const statuses: Record<WorkflowExecutionInfo["status"]["name"], Status> = {
  UNSPECIFIED: "running",
  UNKNOWN: "running",
  RUNNING: "running",
  PAUSED: "running",
  CONTINUED_AS_NEW: "running",
  COMPLETED: "succeeded",
  FAILED: "failed",
  CANCELLED: "cancelled",
  TIMED_OUT: "timedOut",
  TERMINATED: "terminated"
}

type Listed = Pick<
  WorkflowExecutionInfo,
  | "workflowId"
  | "runId"
  | "type"
  | "taskQueue"
  | "status"
  | "startTime"
  | "closeTime"
  | "memo"
  | "parentExecution"
  | "typedSearchAttributes"
>

/** The search attribute that Temporal gives a run while its workflow tasks keep failing. */
export const problemsKey = { name: "TemporalReportedProblems", type: "KEYWORD_LIST" } as const

const statusOf = ({ memo, status, typedSearchAttributes }: Listed): Status => {
  // A later SDK may have a status that the table lacks.
  const native = statuses[status.name] ?? "running"
  if (native === "running" && typedSearchAttributes.get(problemsKey)?.length) return "parked"
  return native === "failed" && memo?.[timedOutKey] !== undefined ? "timedOut" : native
}

const isFailure = Schema.is(Failure)

/**
 * The failure that a run is retrying or has ended with, unless it cannot be read. Temporal's own timeout writes no
 * memo, nor did format 2.
 */
export const failureOf = (run: Listed): Failure | undefined => {
  const [status, stored] = [statusOf(run), run.memo?.[failureKey] ?? undefined]
  if (stored !== undefined || !failedStatuses.includes(status)) return isFailure(stored) ? stored : undefined
  const [at, code] = [run.closeTime!.getTime(), run.memo?.[ownCodeKey]]
  const ownCode = typeof code === "string" ? code : status === "failed" ? "FAILED" : "TIMED_OUT"
  return { activity: noActivity, code: ownCode, at, since: at }
}

/** A run as a listing shows it. */
export const summary = (run: Listed): RunSummary => {
  const [status, line] = [statusOf(run), lineIn(run.memo)]
  return {
    id: run.workflowId,
    key: run.runId,
    ...fromRunType(run.type),
    taskList: taskListOf(run.type, run.taskQueue),
    status,
    startedAt: run.startTime.getTime(),
    endedAt: status === "running" || status === "parked" ? undefined : run.closeTime?.getTime(),
    ...withLastFailure(status, failureOf(run)),
    ...(line && { line: { name: line, isChild: run.parentExecution !== undefined } })
  }
}
