import * as DateTime from "effect/DateTime"
import * as Option from "effect/Option"
import { checkCount, nameProblem } from "../../internal/checks.ts"
import { idsFrom } from "../../internal/ids.ts"
import type { Failure } from "../model/failure.ts"
import { labelsProblem, withLabels } from "../model/labels.ts"
import { failedStatuses, failingStatuses, noActivity } from "./failures.ts"
import { type ListOptions, type Status, statuses } from "./views.ts"

/** Narrows a listing, which is ordered by `key`, newest first. */
export interface RunFilter extends Pick<
  ListOptions,
  "workflow" | "idPrefix" | "idContains" | "taskList" | "labels" | "activity" | "code" | "ownCode" | "dismissed"
> {
  readonly statuses?: ReadonlyArray<Status> | undefined
  /** Only the runs that have unclaimed work on this task list, due by this time. */
  readonly waiting?: { readonly taskList: string; readonly dueBy: number } | undefined
  readonly startedFrom?: number | undefined
  readonly startedBefore?: number | undefined
  readonly failedSince?: number | undefined
  readonly endedFrom?: number | undefined
  readonly endedBy?: number | undefined
  /** Leaves out the runs that their own retention keeps at this time. */
  readonly unkeptAt?: number | undefined
  readonly keyFrom?: string | undefined
  readonly keyBelow?: string | undefined
  readonly limit: number
}

const toMillis = (option: string, time: DateTime.DateTime.Input | undefined): number | undefined =>
  time === undefined
    ? undefined
    : DateTime.toEpochMillis(
        Option.getOrThrowWith(
          DateTime.make(time),
          () => new RangeError(`${option} must be a point in time, but is ${String(time)}.`)
        )
      )

const checkStatus = (status: Status): Status => {
  if (statuses.includes(status)) return status
  throw new RangeError(`status must be one of ${statuses.join(", ")}, but is ${JSON.stringify(status)}.`)
}

/**
 * A run's key holds the time at which the key was made, at most this many milliseconds before the run starts. So the
 * key index also serves time filters.
 */
const keyLead = 60_000

type FailureFilter = Pick<ListOptions, "activity" | "code" | "failedSince" | "ownCode">

const asksForLastFailure = ({ activity, code, failedSince }: FailureFilter): boolean =>
  activity !== undefined || code !== undefined || failedSince !== undefined

/** Whether a filter asks for a `lastFailure` or an `ownCode`. */
export const asksForFailure = (filter: FailureFilter): boolean =>
  asksForLastFailure(filter) || filter.ownCode !== undefined

/** Whether a failure with this activity and code matches a filter that asks for a failure. */
export const takesFailure = (filter: FailureFilter, { activity, code }: Pick<Failure, "activity" | "code">): boolean =>
  activity === noActivity
    ? filter.ownCode === code && !asksForLastFailure(filter)
    : filter.ownCode === undefined && (filter.activity ?? activity) === activity && (filter.code ?? code) === code

const statusesOf = (options: ListOptions): ReadonlyArray<Status> | undefined => {
  const given = options.status === undefined ? undefined : [options.status].flat().map(checkStatus)
  const possible = options.dismissed ? failedStatuses : asksForFailure(options) ? failingStatuses : undefined
  return possible?.filter((status) => given?.includes(status) ?? true) ?? given
}

/** Throws a `RangeError` that names an invalid option. */
export const toFilter = (options: ListOptions, now: number): RunFilter => {
  const [since, until] = [toMillis("since", options.since), toMillis("until", options.until)]
  if (options.after !== undefined && !/^[\da-f-]{36}$/.test(options.after)) {
    throw new RangeError("after must be the key of a listed run, and not its id.")
  }
  if (typeof (options.dismissed ?? false) !== "boolean") throw new RangeError("dismissed must be true or false.")
  const [keyBelow] = [options.after, until === undefined ? undefined : idsFrom(until + 1)].sort()
  return {
    statuses: statusesOf(options),
    workflow: options.workflow,
    idPrefix: options.idPrefix,
    idContains: options.idContains,
    taskList: options.taskList,
    waiting: options.waitingOn === undefined ? undefined : { taskList: options.waitingOn, dueBy: now },
    activity: options.activity,
    code: options.code,
    failedSince: toMillis("failedSince", options.failedSince),
    ownCode: options.ownCode,
    dismissed: options.dismissed ?? undefined,
    endedFrom: toMillis("endedSince", options.endedSince),
    ...withLabels(options.labels),
    startedFrom: since,
    startedBefore: until,
    keyFrom: since === undefined ? undefined : idsFrom(since - keyLead),
    keyBelow,
    limit: checkCount("limit", options.limit ?? 100, 10_000)
  }
}

/** Whether a filter has a name that no run can have. A database may refuse to search for such text. Throws a `RangeError` on a label that is no string. */
export const findsNothing = ({
  idContains,
  idPrefix,
  labels = {},
  taskList,
  waitingOn,
  workflow
}: ListOptions): boolean => {
  // A tenant label that is missing by mistake must not list the runs of all tenants.
  for (const [name, value] of Object.entries(labels))
    if (typeof value !== "string")
      throw new RangeError(`the label "${name}" must be a string, but is ${String(value)}.`)
  return (
    [workflow, idPrefix, idContains, taskList, waitingOn].some((text) => text && nameProblem(text)) ||
    labelsProblem(labels) !== undefined
  )
}

/**
 * Merges several pages into one page of a listing. A run that has changed between the reads may be in two of the pages.
 */
export const newestOf = <Run extends { readonly key: string }>(
  pages: ReadonlyArray<ReadonlyArray<Run>>,
  limit: number
): Array<Run> =>
  [...new Map(pages.flat().map((run) => [run.key, run])).values()]
    .sort((a, b) => (a.key < b.key ? 1 : -1))
    .slice(0, limit)
