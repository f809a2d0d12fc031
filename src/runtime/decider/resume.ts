// A resume voids a run's events from its fatal failure on. The results of calls that took effect in those events are
// kept.
import {
  type Event,
  type EventOf,
  isOpeningEvent,
  positioned,
  type PositionedEvent,
  type SignalMessage
} from "../model/history.ts"
import type { Call, Calls } from "./calls.ts"
import type { Command } from "./commands.ts"
import { asksForSame } from "./matching.ts"
import { Steps } from "./Steps.ts"

/** A history as the body sees it. */
export interface InEffect {
  readonly events: Array<PositionedEvent>
  /** What each resume has voided, oldest first. */
  readonly voided: Array<Array<PositionedEvent>>
}

/** Leaves out what resumes have voided. */
export const inEffect = (history: ReadonlyArray<Event>): InEffect => {
  const result: InEffect = { events: [], voided: [] }
  for (const each of positioned(history)) {
    const [, event] = each
    if (event._tag === "Resumed") {
      result.voided.push(result.events.splice(result.events.findLastIndex(([position]) => position < event.from) + 1))
    }
    result.events.push(each)
  }
  return result
}

/** The steps that are open after some events. */
export const stepsAfter = (events: ReadonlyArray<PositionedEvent>): Steps => {
  const steps = new Steps()
  for (const [position, event] of events) steps.apply(position, event)
  return steps
}

/** The events that end a step at once, with the end that its call had before the resume. */
export const repeatEnd = ({ key }: Call, end: Event, step: number, at: number): Array<Event> => [
  ...(end._tag === "ChildEnded" ? [{ _tag: "ChildStarted", at, step, key: key! } as const] : []),
  { ...end, at, step } as Event
]

const activityReopened = (step: number, own: ReadonlyArray<Event>, resumed: EventOf<"Resumed">, at: number): Event => {
  const attempts = own.flatMap((event) =>
    event._tag === "AttemptFailed" || event._tag === "ActivityFailed"
      ? event.attempt
      : event._tag === "ActivityReopened"
        ? event.attempts
        : []
  )
  const checkpoint = own.flatMap((event) => ("checkpoint" in event ? [event.checkpoint] : [])).at(-1)
  return {
    _tag: "ActivityReopened",
    at,
    step,
    attempts,
    ...(checkpoint !== undefined && { checkpoint }),
    ...(resumed.policy && { policy: resumed.policy })
  }
}

/** The keys of the requests that a body has answered, also in events that are voided. */
export const answeredIn = (history: ReadonlyArray<Event>): Set<string> =>
  new Set(history.flatMap((event) => (event._tag === "RequestAnswered" && !event.withdrawn ? event.key : [])))

/** The requests that a resume would bring to the body, although their callers have been told that the run had ended. */
export const toWithdraw = (
  untaken: ReadonlyArray<SignalMessage>,
  voided: ReadonlyArray<PositionedEvent>,
  answered: ReadonlySet<string>
): Array<SignalMessage> =>
  [...untaken, ...voided.flatMap(([, event]) => (event._tag === "SignalReceived" ? event : []))].filter(
    (message) => message.request && !answered.has(message.key)
  )

/**
 * The events that reopen the steps which were open at the fatal failure, followed by the signals and kept ends that the
 * body must get a second time.
 */
export const reopening = (
  steps: Steps,
  calls: Calls,
  resumed: EventOf<"Resumed">,
  voided: ReadonlyArray<PositionedEvent>,
  answered: ReadonlySet<string>,
  at: number
): Array<Event> => {
  const byStep = Map.groupBy(
    voided.map(([, event]) => event),
    (event) => ("step" in event ? event.step : 0)
  )
  const reopened: Array<Event> = []
  const again = voided.flatMap(([position, event]) =>
    event._tag === "SignalReceived" && (!event.request || answered.has(event.key))
      ? { position, events: [{ ...event, at } as Event] }
      : []
  )
  const open = [
    ...Array.from(steps.activities, ([step, { call }]) => [step, call] as const),
    ...Array.from(steps.outboundByTask, ([call, { requested }]) => [requested.step, call] as const)
  ]
  for (const [step, id] of open) {
    const call = calls.byId.get(id)!
    const kept = calls.keptEnd(call, resumed.from)
    const activity = steps.activities.get(step)
    if (kept) again.push({ position: kept[0], events: repeatEnd(call, kept[1], step, at) })
    else if (activity?.cancelRequested) again.push({ position: 0, events: [{ _tag: "ActivityCancelled", at, step }] })
    else if (activity) reopened.push(activityReopened(step, byStep.get(step) ?? [], resumed, at))
    else if (steps.children.has(step))
      reopened.push({ _tag: "ChildReopened", at, step, ...(call.key && { key: call.key }) })
  }
  return [...reopened, ...again.sort((a, b) => a.position - b.position).flatMap(({ events }) => events)]
}

/**
 * The calls in voided events that the body has not made again. A call that the body makes again keeps its key, its
 * result and its child run.
 */
export const voidedCalls = (calls: Calls, events: ReadonlyArray<PositionedEvent>): Array<Call> => {
  const made = new Set(events.flatMap(([position, event]) => (isOpeningEvent(event) ? (event.call ?? position) : [])))
  return [...calls.byId.values()].filter(({ id }) => !made.has(id))
}

/**
 * Whether a command repeats a call from before the resume. An idempotency key or a child's id counts if the body gives
 * one.
 */
export const isSameCall = ({ opening }: Call, command: Command): boolean => {
  if (command._tag === "ScheduleActivity" && opening._tag === "ActivityScheduled") {
    const [key, before] = [command.settings.idempotencyKey, opening.idempotencyKey]
    if (key !== undefined && before !== undefined) return key === before && command.activity === opening.activity
  }
  const hasSameId =
    command._tag !== "StartChild" || ("id" in opening && (command.request.id ?? opening.id) === opening.id)
  return hasSameId && asksForSame(opening, command)
}
