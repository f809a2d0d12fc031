// When a child that its parent has waited for may be resumed on its own.
import { needing, type Refusal, takesChildAlong } from "../decider/resumePoint.ts"
import type { Event, Outcome } from "../model/history.ts"
import type { RunOf } from "../model/job.ts"
import { fileRunOf } from "../model/ownRuns.ts"
import type { Status } from "./views.ts"

/** What the rules of a resume need to know of a run, on any engine. */
export type RunToResume = RunOf & { readonly id: string; readonly status: Status }

/** An ended run's history. */
export interface EndedHistory {
  readonly events: ReadonlyArray<Event>
  readonly outcome: Outcome
}

/** Whether a run has not ended yet. */
export const isOpen = ({ status }: RunToResume): boolean => status === "running" || status === "parked"

/**
 * Why a child must wait for its parent or be resumed with it, or `undefined` if neither holds. `failure` is the history
 * of a parent that has failed.
 */
export const whyNotAlone = (
  id: string,
  parent: RunToResume,
  failure: EndedHistory | undefined
): Refusal | undefined => {
  if (failure && takesChildAlong(failure.events, failure.outcome, id))
    return { message: `it is a child. Resume its parent, "${parent.id}".`, because: "child" }
  if (fileRunOf(parent) === id && isOpen(parent))
    return { message: `its file is still being put away by "${parent.id}". Resume it once that run has ended.` }
  return undefined
}

/**
 * A parent that has gone on may have done something in its child's place, and no history shows that. So the operator
 * must rule that out for each child, with `withoutParent`.
 */
export const unconfirmedAlone = (parent: RunToResume | undefined): Refusal => {
  const who = parent
    ? `its parent "${parent.id}", whose status is ${parent.status},`
    : "its parent, which has been purged,"
  const why = `${who} has gone on without it, and will not get its result. It is resumed only by its id.`
  return needing("withoutParent", why, "nothing has taken its place there, such as a fallback")
}
