// A parent learns at once that its child is terminated, and may end while an attempt of that child still runs.
import * as Temporal from "@temporalio/workflow"
import { debouncedKey } from "../protocol/debounce.ts"
import { leftAttemptsActivity, type TerminatedChild } from "../protocol/lineProtocol.ts"
import { askOwnWorker } from "./NativeKeys.ts"
import type { CommandBudget } from "./CommandBudget.ts"

/**
 * Makes this run's lines and its follow-up wait for a terminated child's attempts. Only a reset makes the activity
 * fail.
 */
export const noteLeftAttempts = async (budget: CommandBudget, child: TerminatedChild): Promise<void> => {
  const notBefore = (): number | undefined => Temporal.workflowInfo().memo?.[debouncedKey] as number | undefined
  if (child.lines.length === 0 && notBefore() === undefined) return
  const ask = () => askOwnWorker<number>(budget, leftAttemptsActivity, child)
  const stopsBy = await Temporal.CancellationScope.nonCancellable(ask).catch(() => 0)
  if (stopsBy > (notBefore() ?? Infinity)) Temporal.upsertMemo({ [debouncedKey]: stopsBy })
}
