// A parent learns at once that its child is terminated, and may end while an attempt of that child still runs.
import * as Temporal from "@temporalio/workflow"
import { statusOf } from "../../runtime/decider/outcome.ts"
import type { Outcome } from "../../runtime/model/history.ts"
import { debouncedKey } from "../protocol/debounce.ts"
import { leftAttemptsActivity, lineIdsOf, type Member, type TerminatedChild } from "../protocol/lineProtocol.ts"
import type { WorkflowInput } from "../protocol/protocol.ts"
import { askOwnWorker } from "./NativeKeys.ts"
import type { CommandBudget } from "./CommandBudget.ts"

const notBefore = (): number | undefined => Temporal.workflowInfo().memo?.[debouncedKey] as number | undefined

/** Whether a follow-up waits for the attempts below this run, because the run or an ancestor is debounced. */
export const holdsFollowUp = ({ hasDebouncedAncestor }: WorkflowInput): boolean =>
  hasDebouncedAncestor === true || notBefore() !== undefined

/**
 * If an attached child was terminated, makes the lines and follow-ups that this run holds wait for the child's attempts.
 * It gives nothing if there is nothing to wait for. Only a reset makes the activity fail.
 */
export const noteLeftAttempts = (
  budget: CommandBudget,
  input: WorkflowInput,
  child: Member,
  outcome: Outcome
): Promise<void> | undefined => {
  const lines = lineIdsOf(input)
  if (statusOf(outcome) !== "terminated" || (lines.length === 0 && !holdsFollowUp(input))) return undefined
  return Temporal.CancellationScope.nonCancellable(async () => {
    const question: TerminatedChild = { ...child, lines }
    const stopsBy = await askOwnWorker<number>(budget, leftAttemptsActivity, question).catch(() => 0)
    if (stopsBy > (notBefore() ?? Infinity)) Temporal.upsertMemo({ [debouncedKey]: stopsBy })
    // A follow-up reads only its own run's memo, so a descendant keeps that run open instead.
    if (input.hasDebouncedAncestor && stopsBy > Date.now()) await Temporal.sleep(stopsBy - Date.now())
  })
}
