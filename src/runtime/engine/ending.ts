import type { Outcome } from "../decider/history.ts"
import type { Message } from "../decider/messages.ts"
import type { Reason } from "../errors/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import type { Ending, EndRun, Letter } from "../store/writes.ts"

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

/** Tells a run's parent, if it has one, how it has ended. */
export const lettersHome = ({ key, parent }: RunRow, outcome: Outcome, at: number): Array<Letter> =>
  parent === null
    ? []
    : [
        {
          key: parent.key,
          message: JSON.stringify({ _tag: "ChildEnded", at, task: parent.task, key, outcome } satisfies Message)
        }
      ]

/** The write that ends a run from outside. Its body is not run again, so none of its finalizers are. */
export const abort = (run: RunRow, outcome: Outcome, at: number): EndRun => ({
  _tag: "EndRun",
  key: run.key,
  at,
  ending: toEnding(outcome),
  letters: lettersHome(run, outcome, at)
})
