// How every engine shows and counts the failures of its runs.
import { sumAll } from "effect/Number"
import type { Failure } from "../model/failure.ts"
import type { FailingActivity, RunSummary, Status } from "./views.ts"

/** Only runs with these have a `lastFailure`. Whatever ends a run from outside may leave its stored one behind. */
export const failingStatuses: ReadonlyArray<Status> = ["running", "parked", "failed"]

/** The `lastFailure` of a run with this status. */
export const withLastFailure = (status: Status, failure: Failure | undefined): Pick<RunSummary, "lastFailure"> =>
  failure === undefined || !failingStatuses.includes(status)
    ? {}
    : { lastFailure: { activity: failure.activity, code: failure.code, at: failure.at } }

/** For how long a run that has failed keeps its activity among the failing ones. */
export const failureWindow = 24 * 60 * 60 * 1000

/** Some runs with one status, whose latest failures have the same activity and code. */
export interface FailureCount extends Omit<Failure, "since"> {
  readonly status: Status
  readonly count: number
  /** The earliest among those that are running, or that failed after the time asked about. */
  readonly since: number | null
}

/** One run as a count. */
export const countOne = (status: Status, failure: Failure, after: number): FailureCount => ({
  ...failure,
  status,
  count: 1,
  since: status === "running" || failure.at > after ? failure.since : null
})

/** Adds counts up. The activity with the most runs that are retrying comes first, and then the latest to fail. */
export const toFailingActivities = (counts: ReadonlyArray<FailureCount>): Array<FailingActivity> => {
  const wanted = counts.filter(({ status }) => status === "running" || status === "failed")
  return Array.from(Map.groupBy(wanted, ({ activity, code }) => `${activity}\n${code}`).values(), (own) => {
    const total = (of: Status): number => sumAll(own.map(({ count, status }) => (status === of ? count : 0)))
    return {
      activity: own[0]!.activity,
      code: own[0]!.code,
      retrying: total("running"),
      failed: total("failed"),
      since: own.reduce((first, { since }) => Math.min(first, since ?? Infinity), Infinity),
      at: own.reduce((last, { at }) => Math.max(last, at), -Infinity)
    }
  })
    .filter(({ since }) => since < Infinity)
    .sort((a, b) => b.retrying - a.retrying || b.at - a.at)
}
