// Where a run can go on from, and when that is not safe.
import * as Result from "effect/Result"
import { type Entry, type Event, isRequest, type Outcome } from "./history.ts"
import { subjectOf } from "./matching.ts"
import { problemOf } from "./outcome.ts"
import { inEffect, stepsAfter } from "./resume.ts"
import type { OpenChild, Steps } from "./Steps.ts"

/** The risks that whoever resumes a run has ruled out. */
export interface Consent {
  /** Says that an `atMostOnce` step has not taken effect, and so may run again. */
  readonly repeatAtMostOnce?: boolean | undefined
  /** Says that the steps which finalizers have run since the failure undid nothing that the run still needs. */
  readonly ignoreFinalizers?: boolean | undefined
}

/**
 * The failure of a step that ended a run: the last that its outcome quotes. A body may also have turned it into an error
 * of its own, so the last of all counts too, unless the body got on after it.
 */
export const fatalFailure = (entries: ReadonlyArray<Entry>, outcome: Outcome): Entry | undefined => {
  const said = problemOf("", outcome) ?? ""
  const ids = new Map(entries.flatMap(([, event]) => (event._tag === "ChildRequested" ? [[event.step, event.id]] : [])))
  const failures: Array<{ readonly entry: Entry; readonly words: string; isHandled?: true }> = []
  const aside = new Set<number>()
  for (const entry of entries.slice(entries.findLastIndex(([, event]) => event._tag === "Resumed") + 1)) {
    const [, event] = entry
    if (!("step" in event)) continue
    if (event._tag.endsWith("CancelRequested") || "compensation" in event) aside.add(event.step)
    if (aside.has(event.step)) continue
    if (event._tag === "ActivityFailed") {
      const { cause } = event.attempt
      failures.push({
        entry,
        words: cause._tag === "Failed" && cause.error !== undefined ? cause.message : event.message
      })
    } else if (event._tag === "ChildEnded" && event.outcome._tag !== "Succeeded") {
      failures.push({ entry, words: problemOf(ids.get(event.step)!, event.outcome)! })
    } else if (event._tag === "ChildRefused") failures.push({ entry, words: ids.get(event.step)! })
    else if (isRequest(event) && !event.finalizer && failures.length > 0) failures.at(-1)!.isHandled = true
  }
  const quoted = failures.findLast(({ words }) => said.includes(words.slice(0, 200)))
  return (quoted ?? (failures.at(-1)?.isHandled ? undefined : failures.at(-1)))?.entry
}

/** Why the events after a failure must not be taken back, if that is so. */
const objection = (steps: Steps, later: ReadonlyArray<Event>, consent: Consent): string | undefined => {
  const requests = later.filter(isRequest)
  const undo = requests.find(({ compensation }) => compensation)
  if (undo) return `compensation has undone earlier steps, with ${subjectOf(undo)![0]}. Start a new run.`
  const finalizer = consent.ignoreFinalizers ? undefined : requests.find((request) => request.finalizer)
  if (finalizer) return `a finalizer has run ${subjectOf(finalizer)![0]}. If that undid nothing, set ignoreFinalizers.`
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
  return risky && `"${risky.activity}" is atMostOnce and may have taken effect. If it has not, set repeatAtMostOnce.`
}

/** The first event that a resume voids, and the children that the run needs from there on. */
export interface ResumePoint {
  readonly from: Entry
  readonly children: ReadonlyArray<OpenChild>
}

/** A failed run goes on from its fatal failure, and a child that was cancelled from its cancellation. */
export const resumePoint = (
  history: ReadonlyArray<Event>,
  outcome: Outcome,
  isChild: boolean,
  consent: Consent
): Result.Result<ResumePoint, string> => {
  const { entries } = inEffect(history)
  if (outcome._tag === "Aborted" && outcome.reason._tag === "HistoryTooLong") return Result.fail("its history is full.")
  const cancellation = entries.find(([, { _tag }]) => _tag === "CancelRequested")
  if (cancellation && !isChild) return Result.fail("it was being cancelled.")
  const fatal = fatalFailure(entries, outcome)
  // A child may have been failing already when its cancellation came.
  const from =
    cancellation && !(fatal && fatal[0] < cancellation[0] && outcome._tag === "Failed") ? cancellation : fatal
  if (from === undefined) return Result.fail("it did not fail by a step, so there is none to try again.")
  const index = entries.indexOf(from)
  const steps = stepsAfter(entries.slice(0, index))
  const refusal = objection(
    steps,
    entries.slice(index).map(([, event]) => event),
    consent
  )
  if (refusal !== undefined) return Result.fail(refusal)
  const isNeeded = ({ cancelRequested, requested }: OpenChild): boolean =>
    !cancelRequested && (!requested.detached || ("step" in from[1] && from[1].step === requested.step))
  return Result.succeed({ from, children: [...steps.children.values()].filter(isNeeded) })
}
