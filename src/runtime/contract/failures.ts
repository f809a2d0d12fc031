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

/** For how long a run that has failed counts among those of a failing activity. */
export const failureWindow = 24 * 60 * 60 * 1000

/** Some runs with one status, whose latest failures have the same activity and code. */
export interface FailureCount extends Failure {
  readonly status: Status
  readonly count: number
}

/** One run as a count, if it is running or has failed since a time. */
export const countOne = (status: Status, failure: Failure, failedSince: number): Array<FailureCount> =>
  status === "running" || (status === "failed" && failure.at >= failedSince) ? [{ ...failure, status, count: 1 }] : []

/** Adds counts up. The activity with the most runs that are retrying comes first, and then the latest to fail. */
export const toFailingActivities = (counts: ReadonlyArray<FailureCount>): Array<FailingActivity> =>
  Array.from(Map.groupBy(counts, ({ activity, code }) => `${activity}\n${code}`).values(), (own) => {
    const total = (of: Status): number => sumAll(own.map(({ count, status }) => (status === of ? count : 0)))
    return {
      activity: own[0]!.activity,
      code: own[0]!.code,
      retrying: total("running"),
      failed: total("failed"),
      since: own.reduce((first, { since }) => Math.min(first, since), Infinity),
      at: own.reduce((last, { at }) => Math.max(last, at), -Infinity)
    }
  }).sort((a, b) => b.retrying - a.retrying || b.at - a.at)
