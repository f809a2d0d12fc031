// The filters of calls that change many runs. A filter that selected too many runs would do harm, so an invalid filter
// is a defect.
import { checkOptionNames, type OptionNames } from "../../internal/options.ts"
import { failedStatuses } from "./failures.ts"
import type { CountOptions, Status } from "./views.ts"

/** Which runs a bulk repair looks at. */
export type Filter = Omit<CountOptions, "status">

/**
 * Which runs to cancel or terminate. The filter needs a condition other than `status: "running"`, and no condition may
 * be `undefined`.
 */
export interface EndFilter extends Omit<Filter, "endedSince" | "dismissed" | "ownCode"> {
  /** Both statuses match if this is left out. */
  readonly status?: "running" | "parked"
}

/** Which failures to dismiss. */
export interface DismissFilter extends Omit<Filter, "dismissed"> {
  /** Both statuses match if this is left out. */
  readonly status?: "failed" | "timedOut"
}

const ofAnyRun = {
  workflow: true,
  idPrefix: true,
  idContains: true,
  taskList: true,
  waitingOn: true,
  activity: true,
  code: true,
  failedSince: true,
  labels: true,
  since: true,
  until: true
} as const

const endNames: OptionNames<EndFilter> = { status: true, ...ofAnyRun }
const dismissNames: OptionNames<DismissFilter> = { ...endNames, ownCode: true, endedSince: true }

/** The names in a `Filter`. */
export const filterNames: OptionNames<Filter> = { ...ofAnyRun, ownCode: true, endedSince: true, dismissed: true }

/** A condition whose value is missing by mistake would match every run. */
const checkValues = (owner: string, filter: object, missing: ReadonlyArray<unknown>): void => {
  for (const [name, value] of Object.entries(filter))
    if (missing.includes(value)) throw new RangeError(`${owner} has an empty ${name}. Give a value, or leave it out.`)
}

/** Throws a `RangeError` on an invalid filter of `resumeAll` or `retryNowAll`. */
export const checkRepairFilter = (filter: Filter): void => {
  const owner = "The filter of a bulk repair"
  checkOptionNames(owner, filter, filterNames)
  checkValues(owner, filter, [null, ""])
}

/**
 * Turns the filter of an irreversible change into listing options. The filter may choose one of the allowed statuses.
 */
const toListing = (owner: string, filter: EndFilter | DismissFilter, statuses: ReadonlyArray<Status>): CountOptions => {
  checkValues(owner, filter, [undefined, null, ""])
  if (filter.status !== undefined && !statuses.includes(filter.status))
    throw new RangeError(`${owner} takes only the status ${statuses.join(" or ")}.`)
  return { ...filter, status: filter.status ?? statuses }
}

/** The runs that `cancelAll` or `terminateAll` ends. Throws a `RangeError` unless the filter leaves some runs out. */
export const toEndListing = (verb: string, filter: EndFilter = {}): CountOptions => {
  const owner = `The filter of ${verb}`
  checkOptionNames(owner, filter, endNames)
  const [listing, { labels = {}, status, ...rest }] = [toListing(owner, filter, ["running", "parked"]), filter]
  if (status === "parked" || Object.keys({ ...rest, ...labels }).length > 0) return listing
  throw new RangeError(`${owner} would end every run. Give it a workflow or labels, or until if you mean all.`)
}

/** The runs that `dismissAll` dismisses. Throws a `RangeError` on an invalid filter. */
export const toDismissListing = (filter: DismissFilter): CountOptions => {
  const owner = "The filter of dismissAll"
  checkOptionNames(owner, filter, dismissNames)
  return { ...toListing(owner, filter, failedStatuses), dismissed: false }
}
