import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import { isSameData } from "../../internal/roundTrip.ts"
import { hideSecrets, type Path } from "../../internal/secrets.ts"
import { atPath, oneLine } from "../../internal/text.ts"
import type { Event } from "../model/history.ts"
import type { RunOf } from "../model/job.ts"
import type { Command } from "./commands.ts"

const recordedAs = {
  ActivityScheduled: "ScheduleActivity",
  ActivityCancelRequested: "CancelActivity",
  TimerStarted: "StartTimer",
  TimerCancelled: "CancelTimer",
  ChildRequested: "StartChild",
  ChildCancelRequested: "CancelChild",
  SignalRequested: "SendSignal"
} as const

/** An event that records what the body asked for. */
export type CommandEvent = Extract<Event, { readonly _tag: keyof typeof recordedAs }>

/** Whether an event records what the body asked for, as opposed to what happened to it. */
export const recordsCommand = (event: Event): event is CommandEvent => event._tag in recordedAs

const childName = ({ job, workflow }: RunOf): string => `${job ? "job" : "child"} "${workflow}"`

/** The activity, child or signal that a command or an event names, and its value. */
export const subjectOf = (step: Command | Event): readonly [what: string, value: Schema.Json] | undefined => {
  switch (step._tag) {
    case "ScheduleActivity":
    case "ActivityScheduled":
      return [`activity "${step.activity}"`, step.payload]
    case "StartChild":
      return [childName(step.request), step.request.payload]
    case "ChildRequested":
      return [childName(step), step.payload]
    case "SendSignal":
      return [`signal "${step.request.signal}" to "${step.request.to}"`, step.request.value]
    case "SignalRequested":
      return [`signal "${step.signal}" to "${step.to}"`, step.value]
  }
}

/** Whether a command and an event name the same activity, child or signal, with equivalent values. */
export const asksForSame = (event: Event, command: Command): boolean => {
  const [recorded, asked] = [subjectOf(event), subjectOf(command)]
  const matches = "request" in command ? command.request.matches : "matches" in command && command.matches
  return recorded?.[0] === asked?.[0] && (!matches || matches(recorded![1]))
}

/**
 * Whether code still asks for what history recorded. Payloads count, because one activity serves many calls: all GETs
 * of a REST client share a name. Options and a timer's length do not count, so a deploy may change them for runs in
 * flight.
 */
export const matches = (event: CommandEvent, command: Command | undefined): boolean =>
  command?._tag === recordedAs[event._tag] && command.step === event.step && asksForSame(event, command)

const quote = (value: Schema.Json): string => ` with ${oneLine(JSON.stringify(hideSecrets(value)), 300)}`

/** Describes a step and its value, for a message. */
export const describeStep = (step: Command | Event | undefined): string => describe(step, quote)

/** Describes a step without its value, which may hold a secret that the body has taken out of a `Redacted`. */
export const nameStep = (step: Command | Event | undefined): string => describe(step, () => "")

const describe = (step: Command | Event | undefined, show: (value: Schema.Json) => string): string => {
  if (step === undefined) return "no further step yet"
  const subject = subjectOf(step)
  if (subject !== undefined && "step" in step) return `${subject[0]}${show(subject[1])} as step ${step.step}`
  switch (step._tag) {
    case "StartTimer":
    case "TimerStarted":
      return `a timer as step ${step.step}`
    case "CancelActivity":
    case "CancelTimer":
    case "CancelChild":
    case "ActivityCancelRequested":
    case "TimerCancelled":
    case "ChildCancelRequested":
      return `the cancellation of step ${step.step}`
    case "Finish":
    case "RunEnded":
      return "the end of the run"
    case "Continue":
      return "continueAsNew"
    default:
      return "no further step yet"
  }
}

/** The path of the first part in which two values differ. */
const firstDifference = (a: unknown, b: unknown): Path => {
  if (!Predicate.isObjectKeyword(a) || !Predicate.isObjectKeyword(b)) return []
  const key = Object.keys({ ...a, ...b }).find((each) => !isSameData(Reflect.get(a, each), Reflect.get(b, each)))
  return key === undefined ? [] : [key, ...firstDifference(Reflect.get(a, key), Reflect.get(b, key))]
}

/**
 * The reason for parking a run whose code no longer matches its history. This text appears in logs and in the output of
 * a deploy.
 */
export const mismatch = (position: number, event: Event, command: Command | undefined, hasSecrets: boolean): string => {
  const [show, recorded, asked] = [
    hasSecrets ? nameStep : describeStep,
    subjectOf(event),
    command && subjectOf(command)
  ]
  const instead =
    hasSecrets && recorded && asked && show(event) === show(command)
      ? `another value${atPath(firstDifference(hideSecrets(recorded[1]), hideSecrets(asked[1])))}`
      : show(command)
  return (
    `The code no longer matches the run's history at event ${position}. History has ${show(event)}, but the code ` +
    `asks for ${instead}. Deploy code that matches, and the run carries on.`
  )
}
