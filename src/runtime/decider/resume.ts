// A resume voids a run's events from its fatal failure on. What had succeeded in them is kept.
import * as Result from "effect/Result"
import type { RetryPolicy } from "../../policy/internal/policy.ts"
import { type Entry, type Event, type EventOf, type Outcome, positioned } from "./history.ts"
import { problemOf } from "./outcome.ts"
import { Steps } from "./Steps.ts"

/** A history as the body sees it. */
export interface InEffect {
  readonly entries: Array<Entry>
  /** What each resume has voided, oldest first. */
  readonly voided: Array<Array<Entry>>
}

/** Leaves out what resumes have voided. */
export const inEffect = (history: ReadonlyArray<Event>): InEffect => {
  const result: InEffect = { entries: [], voided: [] }
  for (const entry of positioned(history)) {
    const [, event] = entry
    if (event._tag === "Resumed") {
      result.voided.push(result.entries.splice(result.entries.findLastIndex(([position]) => position < event.from) + 1))
    }
    result.entries.push(entry)
  }
  return result
}

/** The steps that are open after some entries. */
export const stepsAfter = (entries: ReadonlyArray<Entry>): Steps => {
  const steps = new Steps()
  for (const [position, event] of entries) steps.apply(position, event)
  return steps
}

/** The failure of a step that ended a run: the last that its outcome quotes, or else the last of all. */
export const fatalFailure = (entries: ReadonlyArray<Entry>, outcome: Outcome): Entry | undefined => {
  const said = problemOf("", outcome) ?? ""
  const ids = new Map<number, string>()
  const failures: Array<{ readonly entry: Entry; readonly words: string }> = []
  const abandoned = new Set<number>()
  for (const entry of entries.slice(entries.findLastIndex(([, event]) => event._tag === "Resumed") + 1)) {
    const [, event] = entry
    if (event._tag === "ChildRequested") ids.set(event.step, event.id)
    if (!("step" in event)) continue
    if (event._tag.endsWith("CancelRequested") || "compensation" in event) abandoned.add(event.step)
    if (abandoned.has(event.step)) continue
    if (event._tag === "ActivityFailed") {
      const { cause } = event.attempt
      failures.push({
        entry,
        words: cause._tag === "Failed" && cause.error !== undefined ? cause.message : event.message
      })
    } else if (event._tag === "ChildEnded" && event.outcome._tag !== "Succeeded") {
      failures.push({ entry, words: problemOf(ids.get(event.step) ?? "", event.outcome)! })
    } else if (event._tag === "ChildRefused") failures.push({ entry, words: ids.get(event.step) ?? "" })
  }
  return (failures.findLast(({ words }) => said.includes(words.slice(0, 200))) ?? failures.at(-1))?.entry
}

/** Where a failed run can go on from, and the child that has to be resumed first, if it failed by one. */
export interface ResumePoint {
  readonly from: number
  readonly child: string | undefined
}

/** Finds where to resume a failed run, or says why that is not safe. */
export const resumePoint = (
  history: ReadonlyArray<Event>,
  outcome: Outcome,
  repeatAtMostOnce: boolean
): Result.Result<ResumePoint, string> => {
  const { entries } = inEffect(history)
  const fatal =
    outcome._tag === "Aborted" && outcome.reason._tag === "HistoryTooLong" ? undefined : fatalFailure(entries, outcome)
  if (fatal === undefined) return Result.fail("it did not fail by a step, so there is none to try again.")
  const [from, failure] = fatal
  const steps = stepsAfter(entries.filter(([position]) => position < from))
  const later = entries.flatMap(([position, event]) => (position < from ? [] : event))
  if (steps.cancelRequested || later.some(({ _tag }) => _tag === "CancelRequested")) {
    return Result.fail("it was being cancelled.")
  }
  const unsure = new Map([...steps.activities].map(([step, { scheduled }]) => [step, scheduled]))
  for (const event of later) {
    if ("compensation" in event) {
      const name = event._tag === "ActivityScheduled" ? event.activity : event.workflow
      return Result.fail(`compensation has undone earlier steps, with "${name}". Start a new run.`)
    }
    if (event._tag === "ActivityScheduled") unsure.set(event.step, event)
    if (event._tag === "ActivitySucceeded") unsure.delete(event.step)
    if (event._tag !== "ActivityFailed") continue
    const { cause, startedAt } = event.attempt
    if (startedAt === undefined || (cause._tag === "Failed" && cause.noEffect)) unsure.delete(event.step)
  }
  const risky = repeatAtMostOnce ? undefined : [...unsure.values()].find((scheduled) => scheduled.atMostOnce)
  if (risky !== undefined) {
    return Result.fail(
      `"${risky.activity}" is atMostOnce and may have taken effect. If it has not, set repeatAtMostOnce.`
    )
  }
  const child = failure._tag === "ChildEnded" ? steps.children.get(failure.step)?.requested.id : undefined
  return Result.succeed({ from, child })
}

/** The events that take up again what was open at the fatal failure, and then those that happen a second time. */
export const reopening = (
  steps: Steps,
  voided: ReadonlyArray<Entry>,
  policy: RetryPolicy | undefined,
  at: number
): Array<Event> => {
  const events = voided.map(([, event]) => event)
  const byStep = Map.groupBy(events, (event) => ("step" in event ? event.step : 0))
  const activities = Array.from(steps.activities.keys(), (step): Event => {
    const own = byStep.get(step) ?? []
    const attempts = own.flatMap((event) =>
      event._tag === "AttemptFailed" || event._tag === "ActivityFailed" ? event.attempt : []
    )
    const checkpoint = own.flatMap((event) => ("checkpoint" in event ? [event.checkpoint] : [])).at(-1)
    return {
      _tag: "ActivityReopened",
      at,
      step,
      attempts,
      ...(checkpoint !== undefined && { checkpoint }),
      ...(policy && { policy })
    }
  })
  const children = Array.from(steps.children.keys(), (step): Event => {
    const restart = byStep.get(step)?.some(({ _tag }) => _tag === "ChildCancelRequested") ?? false
    return { _tag: "ChildReopened", at, step, restart }
  })
  const again = events.filter(
    (event) =>
      event._tag === "SignalReceived" || (event._tag === "ActivitySucceeded" && steps.activities.has(event.step))
  )
  return [...activities, ...children, ...again.map((event) => ({ ...event, at }))]
}

/** A call that was made within voided events. */
export interface VoidedCall {
  readonly call: number
  readonly scheduled: EventOf<"ActivityScheduled">
  success: EventOf<"ActivitySucceeded"> | undefined
}

/** The calls in voided events that the body has not made again. If it does, they keep their keys and their results. */
export const voidedCalls = ({ entries, voided }: InEffect): Array<VoidedCall> => {
  const calls = new Map<number, VoidedCall>()
  for (const stretch of voided) {
    const byStep = new Map<number, VoidedCall>()
    for (const [position, event] of stretch) {
      if (event._tag === "ActivitySucceeded" && byStep.has(event.step)) byStep.get(event.step)!.success = event
      if (event._tag !== "ActivityScheduled") continue
      const found = { call: event.call ?? position, scheduled: event, success: undefined }
      calls.set(found.call, found)
      byStep.set(event.step, found)
    }
  }
  if (calls.size > 0) for (const [, event] of entries) if ("call" in event) calls.delete(event.call!)
  return [...calls.values()]
}
