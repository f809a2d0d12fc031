// The filters that no query of Temporal's can express. They are applied here, to the runs that a query gives.
import type { WorkflowExecutionInfo } from "@temporalio/client"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { countOne, type FailureCount, failureWindow, toFailingActivities } from "../runtime/contract/failures.ts"
import { asksForFailure, type RunFilter } from "../runtime/contract/filter.ts"
import type { FailingActivity, RunSummary } from "../runtime/contract/views.ts"
import { Failure } from "../runtime/model/failure.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import { readable } from "./codec.ts"
import { labelsKey, toKeywords } from "./labels.ts"
import type { Link } from "./link.ts"
import { ownRuns } from "./ownRuns.ts"
import { failureKey, jobQueueOf } from "./protocol.ts"

type Listed = Pick<WorkflowExecutionInfo, "memo">

const isFailure = Schema.is(Failure)

/** The failure in a run's memo, unless there is none that can be read. */
export const failureOf = ({ memo }: Listed): Failure | undefined =>
  isFailure(memo?.[failureKey]) ? memo[failureKey] : undefined

/** The same for a search, which must not pass over a run that it cannot decrypt. */
const requireFailure = (found: Listed): Failure | undefined => {
  readable(found.memo?.[failureKey])
  return failureOf(found)
}

/** Temporal's number for the state of a task that no worker has taken. */
const scheduled = 1

const waitsOn = async (
  { client }: Link,
  { id, key, taskList: own }: RunSummary,
  taskList: string
): Promise<boolean> => {
  const { pendingActivities, pendingWorkflowTask } = (await client.workflow.getHandle(id, key).describe()).raw
  const queues = [taskList, jobQueueOf(taskList)]
  return (
    (own === taskList && pendingWorkflowTask?.state === scheduled) ||
    (pendingActivities ?? []).some(
      ({ activityOptions, state }) => state === scheduled && queues.includes(activityOptions?.taskQueue?.name ?? "")
    )
  )
}

/** How many runs a listing may look at. To find a backlog it has to ask about each. */
export const mostExamined = (filter: RunFilter): number =>
  filter.waiting ? 2000 : filter.idContains || asksForFailure(filter) ? 100_000 : Infinity

/** Whether a run that the query has given is one that the filter asks for. A database may match loosely. */
export const passes = async (
  link: Link,
  filter: RunFilter,
  found: WorkflowExecutionInfo,
  run: RunSummary
): Promise<boolean> => {
  const { activity, code, idContains = "", idPrefix = "", labels = {}, taskList, waiting, workflow } = filter
  const hasFailure = (failure: Failure | undefined): boolean =>
    failure !== undefined &&
    failure.at >= (filter.failedSince ?? -Infinity) &&
    (activity ?? failure.activity) === failure.activity &&
    (code ?? failure.code) === failure.code
  return (
    (filter.statuses?.includes(run.status) ?? true) &&
    run.id.startsWith(idPrefix) &&
    run.id.includes(idContains) &&
    (workflow ?? run.workflow) === run.workflow &&
    (taskList ?? run.taskList) === run.taskList &&
    toKeywords(labels).every((keyword) => found.typedSearchAttributes.get(labelsKey)?.includes(keyword)) &&
    (!asksForFailure(filter) || hasFailure(requireFailure(found))) &&
    (waiting === undefined || (run.endedAt === undefined && (await waitsOn(link, run, waiting.taskList))))
  )
}

/** How many of the newest runs of each status are counted. */
const mostCounted = 10_000

/** The failing activities of the newest runs. */
export const failures = (link: Link): Effect.Effect<Array<FailingActivity>, StoreError> =>
  link.call(async () => {
    const [counts, failedSince] = [new Array<FailureCount>(), Date.now() - failureWindow]
    for (const [status, native] of [
      ["running", "Running"],
      ["failed", "Failed"]
    ] as const) {
      let left = mostCounted
      for await (const found of ownRuns(link, `ExecutionStatus = '${native}'`)) {
        const failure = requireFailure(found)
        if (failure !== undefined) counts.push(...countOne(status, failure, failedSince))
        if (--left === 0) break
      }
    }
    return toFailingActivities(counts)
  })
