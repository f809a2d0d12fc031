// A filter as a query of Temporal's visibility store. The query may give more runs than the filter matches, and never
// fewer.
import type { RunFilter } from "../../runtime/contract/filter.ts"
import type { Status } from "../../runtime/contract/views.ts"
import { labelsKey, toKeywords } from "../protocol/labels.ts"
import { jobQueueOf } from "../protocol/protocol.ts"
import { problemsKey } from "./summary.ts"

const nativeStatuses: Record<Status, string | Array<string>> = {
  running: "Running",
  parked: "Running",
  succeeded: "Completed",
  failed: "Failed",
  cancelled: "Canceled",
  timedOut: ["TimedOut", "Failed"],
  terminated: "Terminated"
}

/** Whether a text can be compared for equality. Temporal's databases differ in how they read quotes. */
export const isQuotable = (text: string): boolean => !/['"\\]/.test(text)

/** A text that `isQuotable`, in a query. */
export const literal = (text: string): string => `'${text}'`

/** A time in a query. */
export const time = (millis: number): string => literal(new Date(millis).toISOString())

/** The start of a text, up to its first special character. The databases differ in how they read wildcards too. */
const safePrefix = (text = ""): string => /^[\w:@. -]*/.exec(text)![0]

/** A `RunFilter`, with what only Temporal needs. */
export interface Search extends Omit<RunFilter, "limit"> {
  readonly endedBefore?: number | undefined
  /** Temporal's runs that have continued as new since this time count as running. */
  readonly runningAt?: number | undefined
  /** In a search for parked runs and not for running runs: the keys of the runs that workers have seen parked. */
  readonly seenParked?: ReadonlyArray<string> | undefined
}

const statusClause = ({ runningAt, statuses }: Search): string => {
  const native = (statuses?.map((status) => nativeStatuses[status]) ?? Object.values(nativeStatuses)).flat()
  const clause = `ExecutionStatus IN (${[...new Set(native)].map(literal).join(", ")})`
  return runningAt === undefined || !native.includes("Running")
    ? clause
    : `(${clause} OR (ExecutionStatus = 'ContinuedAsNew' AND CloseTime >= ${time(runningAt)}))`
}

const parkedClause = (seen: ReadonlyArray<string>): string =>
  `(${[
    "ExecutionStatus != 'Running'",
    `${problemsKey.name} IS NOT NULL`,
    ...(seen.length > 0 ? [`RunId IN (${seen.map(literal).join(", ")})`] : [])
  ].join(" OR ")})`

/** The query of a search. */
export const toQuery = (search: Search): string => {
  const {
    endedBefore,
    endedFrom,
    idPrefix,
    labels = {},
    startedBefore,
    startedFrom,
    taskList,
    waiting,
    workflow
  } = search
  return [
    statusClause(search),
    search.seenParked && parkedClause(search.seenParked),
    // A job's type begins with its name.
    safePrefix(workflow) && `WorkflowType STARTS_WITH ${literal(safePrefix(workflow))}`,
    taskList && isQuotable(taskList) && `TaskQueue IN (${[taskList, jobQueueOf(taskList)].map(literal).join(", ")})`,
    waiting && "ExecutionStatus = 'Running'",
    safePrefix(idPrefix) && `WorkflowId STARTS_WITH ${literal(safePrefix(idPrefix))}`,
    ...toKeywords(labels).map((keyword) => `${labelsKey.name} = ${literal(keyword)}`),
    startedFrom !== undefined && `StartTime >= ${time(startedFrom)}`,
    startedBefore !== undefined && `StartTime < ${time(startedBefore)}`,
    endedFrom !== undefined && `CloseTime >= ${time(endedFrom)}`,
    endedBefore !== undefined && `CloseTime < ${time(endedBefore)}`
  ]
    .filter(Boolean)
    .join(" AND ")
}
