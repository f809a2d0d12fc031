// Finds the step whose failure has ended a run.
import { inferFatalFailure } from "../model/formats/format1Outcomes.ts"
import { type Entry, isRequest, type Outcome } from "../model/history.ts"
import { isCancelRequest, isEnd, isFailure } from "./calls.ts"

/** The failures that reached a body. A body does not see the failures of steps that it has cancelled. */
export const failuresIn = (entries: ReadonlyArray<Entry>): Array<Entry> => {
  const unseen = new Set<number>()
  return entries.filter(([, event]) => {
    if (isCancelRequest(event) || (isRequest(event) && event.compensation)) unseen.add(event.step)
    return isEnd(event) && isFailure(event) && !unseen.has(event.step)
  })
}

/** The failure of the step with this number. */
export const failureOf = (entries: ReadonlyArray<Entry>, step: number | null): Entry | undefined =>
  entries.findLast(([, event]) => isEnd(event) && isFailure(event) && event.step === step)

/** Whether an outcome records the step that failed its run. `null` records that no step did. */
export const namesStep = (outcome: Outcome): outcome is Outcome & { readonly step: number | null } => "step" in outcome

/** The step failure that ended a run, if there is one and it is certain. */
export const fatalFailure = (entries: ReadonlyArray<Entry>, outcome: Outcome): Entry | undefined =>
  namesStep(outcome) ? failureOf(entries, outcome.step) : inferFatalFailure(entries, failuresIn(entries), outcome)
