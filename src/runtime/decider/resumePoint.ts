// Finds the point from which a failed run can be resumed, and refuses a resume that is not safe.
import * as Result from "effect/Result"
import { type Event, isOpeningEvent, type OpeningEvent, type Outcome, type PositionedEvent } from "../model/history.ts"
import { describeSignal } from "../model/update.ts"
import type { Reason } from "../model/WorkflowError.ts"
import { Calls, type End, isCancelRequest, isSuccess } from "./calls.ts"
import { failureOf, failuresIn, fatalFailure, namesStep } from "./fatalFailure.ts"
import { describeStep, subjectOf } from "./matching.ts"
import { inEffect, stepsAfter } from "./resume.ts"
import type { OpenChild, Steps } from "./Steps.ts"

/** The risks that the operator who resumes a run has ruled out. */
export interface Consent {
  /**
   * Confirms that an `atMostOnce` step, or a POST whose outcome is unknown, has not taken effect, and so may run again.
   */
  readonly repeatAtMostOnce?: boolean | undefined
  /** Confirms that the steps which finalizers have run since the failure undid nothing that the run still needs. */
  readonly ignoreFinalizers?: boolean | undefined
  /** Confirms that the steps which the body has taken since the failure, such as a refund, may stay in effect. */
  readonly keepLaterSteps?: boolean | undefined
  /** Names the failed step to go on from, by its number, and confirms that no later step has taken its place. */
  readonly fromStep?: number | undefined
  /** Confirms that a child may be resumed alone, because its parent has not replaced it, as with a fallback. */
  readonly withoutParent?: boolean | undefined
}

/** Why a run is not resumed. */
export type Refusal = Omit<Extract<Reason, { _tag: "NotResumable" }>, "_tag">

/** A refusal that an option lifts. `unless` is what the operator confirms by setting it. */
export const needing = (needs: keyof Consent, why: string, unless: string, value?: number | string): Refusal => ({
  message: `${why} If ${unless}, set ${needs}${value === undefined ? "" : ` to ${value}`}.`,
  needs
})

/** The refusal for a run whose failure cannot be traced to a step. */
const noFatalStep = (events: ReadonlyArray<PositionedEvent>, outcome: Outcome, takesFromStep: boolean): Refusal => {
  const last = failuresIn(events).at(-1)?.[1]
  const opening = events.find(
    ([, event]) => isOpeningEvent(event) && last && "step" in last && event.step === last.step
  )?.[1]
  if (opening === undefined || !isOpeningEvent(opening))
    return { message: "it did not fail by a step, so there is none to try again." }
  const why = namesStep(outcome)
    ? "it did not fail by a step, but by an error of its own after it had got over"
    : "an earlier release stored it without the step that it failed by, and it went on after"
  const message = `${why} the failure of ${describeStep(opening)}.`
  return takesFromStep
    ? needing("fromStep", message, "no later step has taken that one's place", opening.step)
    : { message }
}

/**
 * Whether a step has ended after it, or one of its inner calls, sent a `nonIdempotent` request that its policy does not
 * repeat.
 */
const mayHaveWritten = (event: Event): boolean => {
  if (event._tag !== "ActivityFailed") return event._tag === "ActivityCancelled" && event.unrepeatable === true
  const { unrepeatable = false, verdict } = event.attempt
  return unrepeatable && !verdict.retry && verdict.because !== "NoRetriesLeft" && verdict.because !== "NoTimeLeft"
}

/** Why the events after a failure must not be voided, if that is so. */
const whyUnsafe = (steps: Steps, later: ReadonlyArray<Event>, consent: Consent): Refusal | undefined => {
  const openings = later.filter(isOpeningEvent)
  const undo = openings.find(({ compensation }) => compensation)
  if (undo)
    return {
      message: `compensation has undone earlier steps, with ${subjectOf(undo)![0]}. Start a new run.`,
      because: "compensated"
    }
  const finalizer = consent.ignoreFinalizers ? undefined : openings.find((opening) => opening.finalizer)
  if (finalizer)
    return needing("ignoreFinalizers", `a finalizer has run ${subjectOf(finalizer)![0]}.`, "that undid nothing")
  const answer = later.filter((event) => event._tag === "RequestAnswered").find(({ withdrawn }) => !withdrawn)
  if (answer && consent.fromStep === undefined)
    return needing(
      "fromStep",
      `since its failure it has answered a ${describeSignal(answer)}, which it would handle again while the caller keeps the first answer.`,
      "that may stand"
    )
  // A timer that has won a race against a step or a signal could lose it after a resume. Both branches would then have
  // run.
  const fired = later.findIndex(({ _tag }) => _tag === "TimerFired")
  const afterTimer = fired === -1 || consent.fromStep !== undefined ? [] : later.slice(fired)
  const instead = afterTimer.find((event) => isOpeningEvent(event) && !event.finalizer)
  if (instead && afterTimer.some((event) => isCancelRequest(event) || event._tag === "SignalsAwaited"))
    return needing(
      "fromStep",
      `since its failure a timer has cut a wait off, and it has gone on with ${describeStep(instead)}.`,
      "that may stand"
    )
  const written = consent.repeatAtMostOnce ? undefined : later.find(mayHaveWritten)
  if (written && "step" in written)
    return needing(
      "repeatAtMostOnce",
      `its step ${written.step} has sent a POST or a PATCH that may have taken effect, and would send it again.`,
      "that is safe"
    )
  const unsure = new Map([...steps.activities].map(([step, { scheduled }]) => [step, scheduled]))
  for (const event of later) {
    if (event._tag === "ActivityScheduled") unsure.set(event.step, event)
    if (event._tag === "ActivitySucceeded" || (event._tag === "ActivityCancelled" && event.startedAt === undefined))
      unsure.delete(event.step)
    if (event._tag !== "ActivityFailed") continue
    const { cause, startedAt } = event.attempt
    if (startedAt === undefined || (cause._tag === "Failed" && cause.noEffect)) unsure.delete(event.step)
  }
  const risky = consent.repeatAtMostOnce ? undefined : [...unsure.values()].find((scheduled) => scheduled.atMostOnce)
  return (
    risky && needing("repeatAtMostOnce", `"${risky.activity}" is atMostOnce and may have taken effect.`, "it has not")
  )
}

/** Whether a step has ended before anything was done for it. */
const neverBegan = (end: End): boolean =>
  end._tag === "ActivityFailed"
    ? end.attempt.number === 1 && end.attempt.startedAt === undefined
    : end._tag === "ChildRefused" || (end._tag === "SignalSent" && !isSuccess(end))

/**
 * The steps that the body asked for after its failure, and that may have acted. Steps of finalizers are checked in
 * `whyUnsafe`.
 */
const laterSteps = (later: ReadonlyArray<PositionedEvent>, calls: Calls): Array<OpeningEvent> =>
  later.flatMap(([position, event]) => {
    if (!isOpeningEvent(event) || event.finalizer || event.cleanup) return []
    const end = calls.byId.get(event.call ?? position)!.end?.[1]
    const wasDropped = end?._tag === "ActivityCancelled" && end.startedAt === undefined
    return end && (wasDropped || neverBegan(end)) ? [] : event
  })

/** The first event that a resume voids, and the started children that must be resumed with the run. */
export interface ResumePoint {
  readonly from: PositionedEvent
  readonly children: ReadonlyArray<Pick<OpenChild, "requested" | "task">>
}

/**
 * The children to resume with a run whose events are voided from position `from`, given the steps that were open there.
 */
const childrenGoingOn = (steps: Steps, calls: Calls, from: number): Array<OpenChild> =>
  [...steps.children.values()].filter(({ cancelRequested, requested, task }) => {
    const call = calls.byId.get(task)!
    const isNeeded = !cancelRequested && (!requested.detached || call.end?.[0] === from)
    return isNeeded && call.key !== undefined && calls.keptEnd(call, from) === undefined
  })

/**
 * Whether a resume of a failed run would also resume this child. That is so if the body has not recovered from the
 * child's failure.
 */
export const takesChildAlong = (history: ReadonlyArray<Event>, outcome: Outcome, childId: string): boolean => {
  const { events } = inEffect(history)
  const from = fatalFailure(events, outcome)
  if (from === undefined) return false
  const steps = stepsAfter(events.slice(0, events.indexOf(from)))
  return childrenGoingOn(steps, new Calls(history), from[0]).some(({ requested }) => requested.id === childId)
}

/** The operator's consent, and the run's role in a resume. */
export interface ResumeQuestion extends Consent {
  /** Whether the run is resumed together with its parent. */
  readonly isChild: boolean
  /**
   * Whether `fromStep` applies to this run. Of the runs that are resumed together only one takes it, because a step's
   * number means nothing in the others.
   */
  readonly takesFromStep: boolean
}

/** A failed run goes on from its fatal failure, and a child that was cancelled from its cancellation. */
export const resumePoint = (
  history: ReadonlyArray<Event>,
  outcome: Outcome,
  { isChild, takesFromStep, ...consent }: ResumeQuestion
): Result.Result<ResumePoint, Refusal> => {
  const { events } = inEffect(history)
  if (outcome._tag === "Aborted" && outcome.reason._tag === "HistoryTooLong")
    return Result.fail({ message: "its history is full." })
  const cancellation = events.find(([, { _tag }]) => _tag === "CancelRequested")
  if (cancellation && !isChild) return Result.fail({ message: "it was being cancelled." })
  const fromStep = takesFromStep ? consent.fromStep : undefined
  const fatal = fromStep === undefined ? fatalFailure(events, outcome) : failureOf(events, fromStep)
  // A child may have been failing already when its cancellation came.
  const from =
    cancellation && !(fatal && fatal[0] < cancellation[0] && outcome._tag === "Failed") ? cancellation : fatal
  if (from === undefined)
    return Result.fail(
      fromStep === undefined
        ? noFatalStep(events, outcome, takesFromStep)
        : { message: `its step ${fromStep} has not failed.` }
    )
  const index = events.indexOf(from)
  const steps = stepsAfter(events.slice(0, index))
  const refusal = whyUnsafe(
    steps,
    events.slice(index).map(([, event]) => event),
    consent
  )
  if (refusal !== undefined) return Result.fail(refusal)
  const calls = new Calls(history)
  const later = consent.keepLaterSteps ? [] : laterSteps(events.slice(index), calls)
  if (later.length > 0) {
    const taken = `${later.slice(0, 3).map(describeStep).join(", ")}${later.length > 3 ? " and more" : ""}`
    const why = `since its failure it has gone on with ${taken}. A resume undoes none of that.`
    return Result.fail(needing("keepLaterSteps", why, "it may stand"))
  }
  return Result.succeed({ from, children: childrenGoingOn(steps, calls, from[0]) })
}
