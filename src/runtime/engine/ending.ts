import type { Outcome } from "../decider/history.ts"
import { aborted } from "../decider/outcome.ts"
import type { Reason } from "../errors/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import type { Ending, EndRun } from "../store/writes.ts"

const abortedAs: Partial<Record<Reason["_tag"], Ending["status"]>> = {
  Cancelled: "cancelled",
  Terminated: "terminated",
  TimedOut: "timedOut"
}

/** An outcome as a store keeps it. */
export const toEnding = (outcome: Outcome): Ending => ({
  status:
    outcome._tag === "Succeeded"
      ? "succeeded"
      : (outcome._tag === "Aborted" && abortedAs[outcome.reason._tag]) || "failed",
  outcome: JSON.stringify(outcome)
})

/** The write that ends a run from outside. Its body is not run again, so none of its finalizers are. */
export const abort = (run: RunRow, reason: Reason, at: number): EndRun => ({
  _tag: "EndRun",
  key: run.key,
  at,
  ending: toEnding(aborted(reason))
})

/** The write that ends a run whose deadline has passed. */
export const timeOut = (run: RunRow, at: number): EndRun =>
  abort(run, { _tag: "TimedOut", timeout: (run.deadline ?? at) - run.startedAt }, at)
