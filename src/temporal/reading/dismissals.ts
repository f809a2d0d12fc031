// Temporal never changes a run that has ended. So a dismissal is a record with that run's key in its id. The record
// closes an hour later, so it outlasts the run even if retention removes the run 30 minutes late.
import type { WorkflowExecutionInfo } from "@temporalio/client"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { failedStatuses } from "../../runtime/contract/failures.ts"
import type { RunSummary } from "../../runtime/contract/views.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { isMissing, unlessTaken } from "../connection/failures.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { isQuotable, literal, time } from "./query.ts"
import { recordQueue } from "../protocol/records.ts"

const type = "pulse/dismissal"

const idOf = ({ key }: RunSummary): string => `${type}:${key}`

const hasFailed = ({ status }: RunSummary): boolean => failedStatuses.includes(status)

/** Dismisses a run, and says whether there was anything to dismiss. */
export const dismiss = (link: Link, run: RunSummary): Effect.Effect<boolean, WorkflowError> =>
  !hasFailed(run)
    ? Effect.succeed(false)
    : callFor(link, run.id, () =>
        link.plain.workflow
          .start(type, {
            workflowId: idOf(run),
            taskQueue: recordQueue,
            workflowIdReusePolicy: "REJECT_DUPLICATE",
            workflowExecutionTimeout: "1 hour"
          })
          .catch(unlessTaken)
          .then(Boolean)
      )

/** Adds `dismissed` to the latest run with an id. Unlike a listing, this never lags. */
export const withDismissal = <Run extends RunSummary>(link: Link, run: Run): Effect.Effect<Run, WorkflowError> =>
  !hasFailed(run)
    ? Effect.succeed(run)
    : Effect.map(
        unlessMissing(callFor(link, run.id, () => link.client.workflow.getHandle(idOf(run)).describe())),
        (record) => (record ? { ...run, dismissed: true } : run)
      )

type Related = Pick<WorkflowExecutionInfo, "workflowId" | "runId" | "startTime">

/** How many runs one query asks about. */
const runsPerQuery = 500

/**
 * The workflows that have the id of one of these runs or of its dismissal, except workflows that closed before all the
 * runs did.
 */
const relatedTo = async ({ client }: Link, runs: ReadonlyArray<RunSummary>): Promise<Array<Related>> => {
  const ids = [...new Set(runs.map(({ id }) => id))]
  const since = time(Math.min(...runs.map(({ endedAt }) => endedAt!)))
  const query = `WorkflowId IN (${[...ids.filter(isQuotable), ...runs.map(idOf)].map(literal).join(", ")})
    AND (ExecutionStatus = 'Running' OR (ExecutionStatus != 'ContinuedAsNew' AND CloseTime >= ${since}))`
  const latest = (id: string) =>
    client.workflow
      .getHandle(id)
      .describe()
      .catch((error) => (isMissing(error) ? [] : Promise.reject(error)))
  const related: Array<Related> = (await Promise.all(ids.filter((id) => !isQuotable(id)).map(latest))).flat()
  for await (const run of client.workflow.list({ query, pageSize: 1000 })) related.push(run)
  return related
}

/** Adds `dismissed` to the runs of a listing. A run whose id a later run has taken counts as dismissed. */
export const withDismissals = async <Run extends RunSummary>(
  link: Link,
  runs: ReadonlyArray<Run>
): Promise<Array<Run>> => {
  const dismissed = new Set<RunSummary>()
  for (const failed of Arr.chunksOf(runs.filter(hasFailed), runsPerQuery)) {
    const related = Map.groupBy(await relatedTo(link, failed), ({ workflowId }) => workflowId)
    for (const run of failed) {
      const isLater = ({ runId, startTime }: Related): boolean =>
        runId !== run.key && startTime.getTime() >= run.endedAt!
      if (related.has(idOf(run)) || related.get(run.id)?.some(isLater)) dismissed.add(run)
    }
  }
  return runs.map((run) => (dismissed.has(run) ? { ...run, dismissed: true } : run))
}
