// Which step a run has failed by.
import { field } from "../../internal/errors.ts"
import { isSameData } from "../../internal/roundTrip.ts"
import { type Entry, type Event, isRequest, type Outcome } from "../model/history.ts"
import { isCancelRequest, isEnd, isFailure } from "./calls.ts"

/** The failures that reached a body. It does not see those of the steps that it has cancelled. */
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
  isRequest(event)
    ? !event.compensation
    : event._tag === "TimerStarted" || event._tag === "SignalReceived" || event._tag === "SignalsAwaited"

/** For an outcome that names no step, as those of the first release do not: the only one that its history leaves. */
const inferred = (entries: ReadonlyArray<Entry>, outcome: Outcome): Entry | undefined => {
  const failures = failuresIn(entries)
  // A body may make a declared error that equals a step's. A built-in one it can only pass on.
  const isBuiltIn = outcome._tag === "Failed" && !outcome.declared
  const passedOn = isBuiltIn ? failures.findLast(([, event]) => hasErrorOf(outcome, event)) : undefined
  const last = failures.at(-1)
  if (passedOn !== undefined || last === undefined) return passedOn
  const later = entries.flatMap(([position, event]) => (position > last[0] && isProgress(event) ? event : []))
  const isCleanUp = (event: Event): boolean => isRequest(event) && event.finalizer === true
  return later.length === 0 || (later.every(isCleanUp) && hasErrorOf(outcome, last[1])) ? last : undefined
}

/** Whether an outcome says which step its run failed by, or that it was none. */
export const namesStep = (outcome: Outcome): outcome is Outcome & { readonly step: number | null } => "step" in outcome

/** The failure of a step that ended a run, if there is one and no doubt about it. */
export const fatalFailure = (entries: ReadonlyArray<Entry>, outcome: Outcome): Entry | undefined =>
  namesStep(outcome) ? failureOf(entries, outcome.step) : inferred(entries, outcome)
