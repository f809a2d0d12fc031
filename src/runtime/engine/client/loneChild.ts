// When an attached child may be resumed on its own.
import type { Outcome } from "../../model/history.ts"
import { fileRunOf } from "../../model/ownRuns.ts"
import type { RunRow } from "../store/Store.ts"

/**
 * Why a child must not go on without its parent, if that is so. A parent that has gone on may have done something in the
 * child's place, and no history shows that. So the operator rules it out with `fromStep`, as for a step's fallback.
 */
export const whyNotAlone = (
  childId: string,
  parent: RunRow | undefined,
  outcome: Outcome,
  fromStep: number | undefined
): string | undefined => {
  if (parent === undefined) return "it is a child whose parent has been purged. Start a new run."
  const { id, status } = parent
  if (status === "failed") return `it is a child. Resume its parent, "${id}".`
  if (fileRunOf(parent) === childId && parent.endedAt === null)
    return `its file is still being put away by "${id}". Resume it once that run has ended.`
  if (status !== "succeeded" && parent.endedAt !== null)
    return `it is a child of "${id}", whose status is ${status}. Resume the failed run above that, if there is one, or start a new run.`
  if (fromStep !== undefined) return undefined
  const step = "step" in outcome && typeof outcome.step === "number" ? outcome.step : "the failed step's number"
  return `its parent "${id}" has gone on without it, and will not get its result. If nothing has taken its place there, set fromStep to ${step}.`
}
