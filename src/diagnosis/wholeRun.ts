// The findings about a run as a whole, and not about one of its steps.
import { formatMillis } from "../internal/duration.ts"
import { asSentence, quoted } from "../internal/text.ts"
import type { RunSummary } from "../runtime/contract/views.ts"
import { problemOf } from "../runtime/decider/outcome.ts"
import type { Finding } from "../runtime/findings/Finding.ts"
import type { Outcome } from "../runtime/model/history.ts"
import { timeoutGrace } from "../runtime/model/runTimeout.ts"
import type { Reason } from "../runtime/model/WorkflowError.ts"
import { brief } from "./narrate.ts"
import { type Use, uses } from "./timeline.ts"

const useInWords: Record<Use, readonly [spentOn: string, remedy: string]> = {
  attempt: ["in attempts", "make its activities quicker"],
  queue: ["in the queue", "add workers or raise their concurrency"],
  backoff: ["in backoff", "lower delay or maxAttempts"],
  child: ["waiting for children", "look at its children"],
  signal: ["waiting for signals", "bound that wait with Effect.timeout"],
  timer: ["on timers", "shorten its sleeps"]
}

/** The finding for a run that its code cannot carry on. */
export const parked = (reason: string, hasTakenSteps: boolean): Finding => ({
  cause: "RUN_PARKED",
  evidence: reason,
  fix:
    "Deploy code that mends this and matches its history, or terminate it. Put a change to its steps behind Workflow.patched, and check it with TestEngine.replay." +
    " If a signal does not fit its Schema, drop that signal with Runs.discardSignal or pulse discard-signal instead." +
    (hasTakenSteps ? "" : " If it was started with a wrong payload, terminate it and start another.")
})

/** The finding for a run that was parked when its timeout passed. */
export const wasParked = (reason: string): Finding => ({
  cause: "RUN_PARKED",
  evidence: `It was parked when its timeout passed. ${reason}`,
  fix: "The run has ended, and cannot be resumed. Mend that cause, and start a new run."
})

/** The finding for a run whose timeout has passed, and whose finalizers are still at work. */
export const timingOut: Finding = {
  cause: "WORKFLOW_TIMED_OUT",
  evidence: `The run has reached its timeout, and is being cancelled. It is terminated unless its finalizers finish within ${formatMillis(timeoutGrace)} of the timeout, or of the end of a pause that holds them back.`,
  fix: "Clear the way for what it waits for. Runs.retryNow skips a backoff."
}

/** The finding for a run that has ended by its timeout. `unfinished` names the steps that were open at its end. */
export const timedOut = (
  { terminatedAfter, timeout }: Extract<Reason, { _tag: "TimedOut" }>,
  spent: Record<Use, number>,
  unfinished: ReadonlyArray<string>
): Finding => {
  const parts = uses.filter((use) => spent[use] > 0).sort((a, b) => spent[b] - spent[a])
  const where = parts.map((use) => `${formatMillis(spent[use])} ${useInWords[use][0]}`).join(", ")
  const waits = unfinished.length > 0 ? ` while it waited for ${quoted([...new Set(unfinished)], 5)}` : ""
  return {
    cause: "WORKFLOW_TIMED_OUT",
    evidence: `The run reached its timeout of ${formatMillis(timeout)}${where === "" ? " before its first step" : `, having spent ${where}`}.${terminatedAfter ? ` Its finalizers had not finished ${formatMillis(terminatedAfter)} later, so it was terminated${waits}.` : ""}`,
    fix: `${terminatedAfter ? "Look in its history for steps that are not undone, and undo them by hand. " : ""}Raise the workflow's timeout${parts[0] === undefined ? "" : `, or ${useInWords[parts[0]][1]}`}.`
  }
}

/** Finds the calls that were open when a run was terminated. History has no outcome for them, and no clean-up ran. */
export const cutOff = (activities: ReadonlyArray<string>): Array<Finding> =>
  activities.length === 0
    ? []
    : [
        {
          cause: "CALLS_CUT_OFF",
          evidence: `The run was terminated while it waited for ${quoted([...new Set(activities)], 5)}, which may have taken effect.`,
          fix: "Find out what was done before you repeat the work. A transfer may have left a partial file, an incomplete upload, or a delivered file with no onTransfer record."
        }
      ]

/** Finds that most of the time of a run went into waiting for retries. */
export const mostlyBackoff = (backoff: number, total: number): Array<Finding> =>
  backoff < 1000 || 2 * backoff <= total
    ? []
    : [
        {
          cause: "BACKOFF_DOMINATES",
          evidence: `The run spent ${formatMillis(backoff)} of its ${formatMillis(total)} waiting to retry.`,
          fix: "Lower delay or maxAttempts if it should end sooner. Runs.retryNow skips a wait."
        }
      ]

const fixOf = (outcome: Outcome): string => {
  if (outcome._tag === "Failed" && outcome.declared)
    return "The workflow declares this error, so it may be the right answer. If it is not, mend what led to it and start a new run."
  switch (outcome._tag === "Aborted" && outcome.reason._tag) {
    case "CompensationFailed":
      return "What that step did may still stand. Undo it by hand, and give the undo a more patient retry policy."
    case "Failed":
      return "Look at the stack in its outcome. Declare the error in the workflow's error Schema, or catch it in the body."
    default:
      return "Mend the cause or catch the error in the body, and start a new run."
  }
}

/**
 * The finding for a run whose failure no step accounts for. The body may have given up on an activity, as by an
 * `Effect.timeout`.
 */
export const failed = ({ id, lastFailure }: RunSummary, outcome: Outcome): Finding => {
  const problem =
    outcome._tag === "Failed"
      ? `The body failed with ${outcome.declared ? `its own error ${brief(outcome.error, 1000)}` : `an error that it did not catch: ${outcome.message}`}`
      : problemOf(id, outcome)!
  const attempt = lastFailure && `The latest attempt of "${lastFailure.activity}" had failed with ${lastFailure.code}.`
  return {
    cause: "WORKFLOW_FAILED",
    evidence: attempt ? `${asSentence(problem)} ${attempt}` : problem,
    fix: fixOf(outcome)
  }
}
