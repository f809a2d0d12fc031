// A resume voids a run's events from its fatal failure on. What had succeeded in them is kept.
import type { RetryPolicy } from "../../policy/internal/policy.ts"
import { type Entry, type Event, type EventOf, isRequest, positioned, type Request } from "./history.ts"
import { subjectOf } from "./matching.ts"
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
  const children = Array.from(steps.children.keys(), (step): Event => ({ _tag: "ChildReopened", at, step }))
  const again = events.filter(
    (event) =>
      event._tag === "SignalReceived" || (event._tag === "ActivitySucceeded" && steps.activities.has(event.step))
  )
  return [...activities, ...children, ...again.map((event) => ({ ...event, at }))]
}

/** A call that was made within voided events. */
export interface VoidedCall {
  readonly call: number
  readonly request: Request
  success: EventOf<"ActivitySucceeded"> | undefined
}

/** The calls in voided events that the body has not made again. If it does, they keep their keys, results and runs. */
export const voidedCalls = ({ entries, voided }: InEffect): Array<VoidedCall> => {
  const calls = new Map<number, VoidedCall>()
  for (const stretch of voided) {
    const byStep = new Map<number, VoidedCall>()
    for (const [position, event] of stretch) {
      if (event._tag === "ActivitySucceeded" && byStep.has(event.step)) byStep.get(event.step)!.success = event
      if (!isRequest(event)) continue
      const found = { call: event.call ?? position, request: event, success: undefined }
      calls.set(found.call, found)
      byStep.set(event.step, found)
    }
  }
  if (calls.size > 0) for (const [, event] of entries) if ("call" in event) calls.delete(event.call!)
  return [...calls.values()]
}

/** Whether the body asks again for what it had asked. A child's id counts only if the body gives one. */
export const isSameCall = (voided: Request, event: Request, childId: string | undefined): boolean =>
  JSON.stringify(subjectOf(voided)) === JSON.stringify(subjectOf(event)) &&
  (childId === undefined || ("id" in voided && voided.id === childId))
