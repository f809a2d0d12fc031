// An outcome of format 1 does not name the step that its run failed by, which a resume and diagnosis both need.
import { field } from "../../../internal/errors.ts"
import { isSameData } from "../../../internal/roundTrip.ts"
import { type Event, isOpeningEvent, type Outcome, type PositionedEvent } from "../history.ts"

/** Whether an outcome holds the very error that a step ended with. */
const hasErrorOf = (outcome: Outcome, event: Event): boolean => {
  if (outcome._tag !== "Failed") return false
  if (event._tag === "ChildEnded")
    return event.outcome._tag === "Failed" && isSameData(event.outcome.error, outcome.error)
  if (event._tag !== "ActivityFailed") return false
  const attempts = field(outcome.error, "attempts")
  return (
    isSameData(field(event.attempt.cause, "error"), outcome.error) ||
    (Array.isArray(attempts) && isSameData(attempts.at(-1), event.attempt))
  )
}

const isProgress = (event: Event): boolean =>
  isOpeningEvent(event)
    ? !event.compensation
    : event._tag === "TimerStarted" || event._tag === "SignalReceived" || event._tag === "SignalsAwaited"

/** Of the `failures` that reached a body, the one that ended its run, if history leaves no doubt. */
export const inferFatalFailure = (
  events: ReadonlyArray<PositionedEvent>,
  failures: ReadonlyArray<PositionedEvent>,
  outcome: Outcome
): PositionedEvent | undefined => {
  // A body may create a declared error that equals a step's error. It can only pass a built-in error on.
  const isBuiltIn = outcome._tag === "Failed" && !outcome.declared
  const passedOn = isBuiltIn ? failures.findLast(([, event]) => hasErrorOf(outcome, event)) : undefined
  const last = failures.at(-1)
  if (passedOn !== undefined || last === undefined) return passedOn
  const later = events.flatMap(([position, event]) => (position > last[0] && isProgress(event) ? event : []))
  const isCleanUp = (event: Event): boolean => isOpeningEvent(event) && event.finalizer === true
  return later.length === 0 || (later.every(isCleanUp) && hasErrorOf(outcome, last[1])) ? last : undefined
}
