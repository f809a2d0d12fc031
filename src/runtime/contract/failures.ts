// How every engine shows and counts the failures of its runs.
import { sumAll } from "effect/Number"
import { textField } from "../../internal/errors.ts"
import { hideSecrets } from "../../internal/secrets.ts"
import { oneLine } from "../../internal/text.ts"
import type { Failure } from "../model/failure.ts"
import type { Outcome } from "../model/history.ts"
import type { FailingActivity, FailingWorkflow, RunSummary, Status } from "./views.ts"

/** A run that has ended with one of these statuses needs attention until it is resumed, replaced or dismissed. */
export const failedStatuses: ReadonlyArray<Status> = ["failed", "timedOut"]

/** Only runs with these statuses show a failure. A run that is ended from outside may still have a stored failure. */
export const failingStatuses: ReadonlyArray<Status> = ["running", "parked", ...failedStatuses]

/**
 * The value of `activity` in the failure of a run that no activity has made fail or time out. No real name is empty.
 */
export const noActivity = ""

/** The `ownCode` of a run with this outcome. It is stored in clear, as the code of an attempt is. */
export const ownCodeOf = (outcome: Exclude<Outcome, { _tag: "Succeeded" }>): string => {
  if (outcome._tag === "Failed") return oneLine(textField(hideSecrets(outcome.error), "_tag") ?? "", 100) || "FAILED"
  const { _tag } = outcome.reason
  return _tag === "Failed" ? "DEFECT" : _tag.replace(/\B[A-Z]/g, "_$&").toUpperCase()
}

/** The `lastFailure` or the `ownCode` of a run with this status. */
export const withLastFailure = (
  status: Status,
  failure: Failure | undefined
): Pick<RunSummary, "lastFailure" | "ownCode"> => {
  if (failure === undefined || !failingStatuses.includes(status)) return {}
  const { activity, at, code } = failure
  return activity === noActivity ? { ownCode: code } : { lastFailure: { activity, code, at } }
}

/** Runs with these statuses are counted as failing, unless they are dismissed. */
export const countedStatuses: ReadonlyArray<Status> = ["running", ...failedStatuses]

/** A count of the runs with one status whose latest failures have the same activity and code. */
export interface FailureCount extends Failure {
  readonly status: Status
  readonly count: number
  /** The workflow of these runs, if no activity has caused their failure. */
  readonly workflow?: string | undefined
}

const totalOf = (counts: ReadonlyArray<FailureCount>, of: Status): number =>
  sumAll(counts.map(({ count, status }) => (status === of ? count : 0)))

const addUp = (counts: ReadonlyArray<FailureCount>): Omit<FailingWorkflow, "workflow" | "ownCode"> => ({
  failed: totalOf(counts, "failed"),
  timedOut: totalOf(counts, "timedOut"),
  since: counts.reduce((first, { since }) => Math.min(first, since), Infinity),
  at: counts.reduce((last, { at }) => Math.max(last, at), -Infinity)
})

/**
 * Adds up the failures by activity and code. The group with the most retrying runs comes first, and then the latest to
 * fail.
 */
export const toFailingActivities = (counts: ReadonlyArray<FailureCount>): Array<FailingActivity> => {
  const wanted = counts.filter(({ activity }) => activity !== noActivity)
  return Array.from(Map.groupBy(wanted, ({ activity, code }) => `${activity}\n${code}`).values(), (own) => ({
    activity: own[0]!.activity,
    code: own[0]!.code,
    retrying: totalOf(own, "running"),
    ...addUp(own)
  })).sort((a, b) => b.retrying - a.retrying || b.at - a.at)
}

/** Adds up the failures that no activity has caused, by workflow and code. The latest to fail comes first. */
export const toFailingWorkflows = (counts: ReadonlyArray<FailureCount>): Array<FailingWorkflow> => {
  const wanted = counts.filter(({ activity }) => activity === noActivity)
  return Array.from(Map.groupBy(wanted, ({ code, workflow }) => `${workflow}\n${code}`).values(), (own) => ({
    workflow: own[0]!.workflow!,
    ownCode: own[0]!.code,
    ...addUp(own)
  })).sort((a, b) => b.at - a.at)
}
