// The parts of a resume that are pure functions of a run's events and inputs. This also runs in Temporal's sandbox.
import { failureOf } from "../../runtime/decider/fatalFailure.ts"
import { inEffect } from "../../runtime/decider/resume.ts"
import type { OpenActivity } from "../../runtime/decider/Steps.ts"
import {
  type Event,
  type EventOf,
  type Outcome,
  positioned,
  type PositionedEvent
} from "../../runtime/model/history.ts"
import { newCallKey, type RunInput } from "../../runtime/model/messages.ts"
import type { ResumeOrder, ResumePlace } from "./resumeOrder.ts"

/** The `step` by which an order names the first event that a resume voids. */
export const stepOf = ([, event]: PositionedEvent): ResumePlace["step"] => ("step" in event ? event.step : null)

/** The `Resumed` event that an order adds to a history. If the order's step has left no event, nothing is voided. */
export const resumedAt = (
  history: ReadonlyArray<Event>,
  { policy, step }: Pick<ResumeOrder, "step" | "policy">,
  outcome: Outcome,
  at: number
): EventOf<"Resumed"> => {
  const { events } = inEffect(history)
  const first = step === null ? events.find(([, { _tag }]) => _tag === "CancelRequested") : failureOf(events, step)
  const [from, failedAt] = first ? [first[0], first[1].at] : [events.at(-1)![0] + 1, at]
  return { _tag: "Resumed", at, from, paused: Math.max(0, at - failedAt), outcome, ...(policy && { policy }) }
}

/**
 * Makes the keys of a run's calls, given its history up to its latest resume. A key contains the step at which its call
 * was first made. A resumed body uses the numbers of voided steps again, so a key also contains the number of earlier
 * resumes.
 */
export const callKeys = (
  runId: string,
  history: ReadonlyArray<Event>
): ((open: Pick<OpenActivity, "call"> & { readonly scheduled: { readonly step: number } }) => string) => {
  const earlier = new Map<number, string>()
  let [resumes, prefix] = [0, runId]
  for (const [position, event] of positioned(history)) {
    if (event._tag === "Resumed") prefix = newCallKey(runId, ++resumes)
    if (event._tag === "ActivityScheduled") earlier.set(position, newCallKey(prefix, event.step))
  }
  return ({ call, scheduled }) => earlier.get(call) ?? newCallKey(prefix, scheduled.step)
}

/**
 * Sorts inputs by time. Temporal delivers signals before timers, even a signal that was sent after its wait had timed
 * out.
 */
export const byTime = (inputs: ReadonlyArray<RunInput>): Array<RunInput> => inputs.toSorted((a, b) => a.at - b.at)

/** Temporal keeps the order of the inputs of each kind. */
const kindOf = (input: RunInput): string => (input._tag === "Signal" && input.request ? "Request" : input._tag)

/** How many inputs there are of each kind. */
export const countInputs = (inputs: ReadonlyArray<RunInput>): Record<string, number> => {
  const counts: Record<string, number> = {}
  for (const kind of inputs.map(kindOf)) counts[kind] = (counts[kind] ?? 0) + 1
  return counts
}

/**
 * Splits inputs into the first of each kind, up to `counts`, and the others. No attempt has begun since the reset, so
 * all reports are among the first.
 */
export const splitInputs = (
  inputs: ReadonlyArray<RunInput>,
  counts: ResumePlace["inputs"]
): [first: Array<RunInput>, others: Array<RunInput>] => {
  const [left, first, others] = [
    { ...counts, Report: Infinity } as Record<string, number>,
    new Array<RunInput>(),
    new Array<RunInput>()
  ]
  for (const input of inputs) {
    const kind = kindOf(input)
    left[kind] = (left[kind] ?? 0) - 1
    ;(left[kind] >= 0 ? first : others).push(input)
  }
  return [first, others]
}
