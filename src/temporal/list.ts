// Lists runs, newest first. Temporal's own order changes whenever a run ends, so pages cannot follow it.
import type { WorkflowExecutionInfo } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { setRecent } from "../internal/recent.ts"
import { withLastFailure } from "../runtime/contract/failures.ts"
import { findsNothing, type RunFilter, toFilter } from "../runtime/contract/filter.ts"
import type { ListOptions, RunSummary, Status } from "../runtime/contract/views.ts"
import { fromRunType } from "../runtime/model/job.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { labelsKey, toKeywords } from "./labels.ts"
import type { Link } from "./link.ts"
import { ownRuns } from "./ownRuns.ts"
import { jobQueueOf, taskListOf, timedOutKey } from "./protocol.ts"
import { failureOf, mostExamined, passes } from "./search.ts"

const nativeStatuses: Record<Status, string | Array<string>> = {
  running: "Running",
  parked: "Running",
  succeeded: "Completed",
  failed: "Failed",
  cancelled: "Canceled",
  timedOut: ["TimedOut", "Failed"],
  terminated: "Terminated"
}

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

/** A run as a listing shows it. */
export const summary = (
  run: Pick<
    WorkflowExecutionInfo,
    "workflowId" | "runId" | "type" | "taskQueue" | "status" | "startTime" | "closeTime" | "memo"
  >
): RunSummary => {
  // A later SDK may have a status that the table lacks.
  const native = statuses[run.status.name] ?? "running"
  const status = native === "failed" && run.memo?.[timedOutKey] !== undefined ? "timedOut" : native
  return {
    id: run.workflowId,
    key: run.runId,
    ...fromRunType(run.type),
    taskList: taskListOf(run.type, run.taskQueue),
    status,
    startedAt: run.startTime.getTime(),
    endedAt: status === "running" ? undefined : run.closeTime?.getTime(),
    ...withLastFailure(status, failureOf(run))
  }
}

const literal = (text: string): string => `'${text}'`

/**
 * The start of a text, up to its first special character. Only that goes into a query, because Temporal's databases
 * differ in how they read quotes and wildcards.
 */
const safePrefix = (text = ""): string => /^[\w:@. -]*/.exec(text)![0]

const time = (millis: number): string => literal(new Date(millis).toISOString())

const toQuery = ({
  idPrefix,
  labels = {},
  startedBefore,
  startedFrom,
  statuses: wanted,
  taskList,
  waiting,
  workflow
}: RunFilter): string =>
  [
    `ExecutionStatus IN (${(wanted?.map((status) => nativeStatuses[status]) ?? Object.values(nativeStatuses)).flat().map(literal).join(", ")})`,
    // A job's type begins with its name.
    workflow && workflow === safePrefix(workflow) && `WorkflowType STARTS_WITH ${literal(workflow)}`,
    taskList &&
      taskList === safePrefix(taskList) &&
      `TaskQueue IN (${[taskList, jobQueueOf(taskList)].map(literal).join(", ")})`,
    waiting && "ExecutionStatus = 'Running'",
    safePrefix(idPrefix) && `WorkflowId STARTS_WITH ${literal(safePrefix(idPrefix))}`,
    ...toKeywords(labels).map((keyword) => `${labelsKey.name} = ${literal(keyword)}`),
    startedFrom !== undefined && `StartTime >= ${time(startedFrom)}`,
    startedBefore !== undefined && `StartTime < ${time(startedBefore)}`
  ]
    .filter(Boolean)
    .join(" AND ")

/** A run's place in a listing. It never changes. */
type Place = Pick<RunSummary, "key" | "startedAt">

const newestFirst = (a: Place, b: Place): number =>
  b.startedAt - a.startedAt || (a.key < b.key ? 1 : a.key > b.key ? -1 : 0)

/** How many ends of pages a link remembers, so that a listing can go on after a run that has since been removed. */
const rememberedPages = 1000

const placeOf = Effect.fnUntraced(function* ({ call, client, pageEnds }: Link, key: string) {
  const startedAt =
    pageEnds.get(key) ??
    (yield* call(async () => {
      for await (const run of client.workflow.list({ query: `RunId = ${literal(key)}` })) return run.startTime.getTime()
      return undefined
    }))
  if (startedAt !== undefined) return { key, startedAt }
  return yield* new StoreError({
    message: `Temporal has no run with the key ${key}, so a listing cannot go on after it. Start again, or use until.`
  })
})

/**
 * The newest runs that match and come after a place. Temporal cannot sort by start. So once it has given twice as many
 * runs as are wanted, it is asked again for only those that are as new as the better half.
 */
const newest = async (link: Link, filter: RunFilter, after: Place | undefined): Promise<Array<RunSummary>> => {
  const { limit, startedFrom = -Infinity } = filter
  const enough = Math.max(2 * limit, 100)
  // A run that ends meanwhile may come twice.
  const runs = new Map<string, RunSummary>()
  const best = (): Array<RunSummary> => [...runs.values()].sort(newestFirst).slice(0, limit)
  const most = mostExamined(filter)
  const pageSize = most < Infinity ? 1000 : Math.min(enough, 1000)
  let examined = 0
  for await (const found of ownRuns(link, toQuery(filter), pageSize)) {
    if (++examined > most)
      throw new Error(
        `this filter would have to look at more than ${most} runs. Narrow it by workflow, status or time.`
      )
    const run = summary(found)
    if ((after && newestFirst(after, run) >= 0) || !(await passes(link, filter, found, run))) continue
    if (runs.set(run.key, run).size % enough !== 0) continue
    const { startedAt } = best().at(-1)!
    if (startedAt <= startedFrom) continue
    // The better half stays in, even if it has ended by now. A page that is short would look like the last one.
    for (const newer of await newest(link, { ...filter, startedFrom: startedAt }, after)) runs.set(newer.key, newer)
    break
  }
  return best()
}

/** One page of runs. */
export const list = Effect.fnUntraced(function* (
  link: Link,
  options: ListOptions
): Effect.fn.Return<Array<RunSummary>, StoreError> {
  if (findsNothing(options)) return []
  const filter = toFilter(options, Date.now())
  if (filter.statuses?.length === 0) return []
  if (filter.statuses?.includes("parked") && !filter.statuses.includes("running")) {
    return yield* new StoreError({
      message: "Temporal lists parked runs as running. Runs.describe tells them apart.",
      permanent: true
    })
  }
  const after = options.after === undefined ? undefined : yield* placeOf(link, options.after)
  const startedBefore = after ? Math.min(after.startedAt + 1, filter.startedBefore ?? Infinity) : filter.startedBefore
  const runs = yield* link.call(() => newest(link, { ...filter, startedBefore }, after))
  const last = runs.at(-1)
  if (last) setRecent(link.pageEnds, last.key, last.startedAt, rememberedPages)
  return runs
})

/** Temporal cannot list the types of its runs, or its task queues. Those of the latest runs stand in for them. */
export const namesInUse = (link: Link, field: "workflow" | "taskList"): Effect.Effect<Array<string>, StoreError> =>
  Effect.map(list(link, { limit: 200 }), (runs) => [...new Set(runs.map((run) => run[field]))].sort())
