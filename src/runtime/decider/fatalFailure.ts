// Finds the step whose failure has ended a run.
import { inferFatalFailure } from "../model/formats/format1Outcomes.ts"
import { isOpeningEvent, type Outcome, type PositionedEvent } from "../model/history.ts"
import { isCancelRequest, isEnd, isFailure } from "./calls.ts"

/** The failures that reached a body. A body does not see the failures of steps that it has cancelled. */
export const failuresIn = (events: ReadonlyArray<PositionedEvent>): Array<PositionedEvent> => {
  const unseen = new Set<number>()
  return events.filter(([, event]) => {
    if (isCancelRequest(event) || (isOpeningEvent(event) && event.compensation)) unseen.add(event.step)
    return isEnd(event) && isFailure(event) && !unseen.has(event.step)
  })
}

/** The failure of the step with this number. */
export const failureOf = (events: ReadonlyArray<PositionedEvent>, step: number | null): PositionedEvent | undefined =>
  events.findLast(([, event]) => isEnd(event) && isFailure(event) && event.step === step)

/** Whether an outcome records the step that failed its run. `null` records that no step did. */
export const namesStep = (outcome: Outcome): outcome is Outcome & { readonly step: number | null } => "step" in outcome

/** The step failure that ended a run, if there is one and it is certain. */
export const fatalFailure = (events: ReadonlyArray<PositionedEvent>, outcome: Outcome): PositionedEvent | undefined =>
  namesStep(outcome) ? failureOf(events, outcome.step) : inferFatalFailure(events, failuresIn(events), outcome)
