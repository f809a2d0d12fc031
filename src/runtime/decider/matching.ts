import { oneLine } from "../errors/text.ts"
import type { Command } from "./Decider.ts"
import type { Event } from "./history.ts"

const recordedAs = {
  ActivityScheduled: "ScheduleActivity",
  ActivityCancelRequested: "CancelActivity",
  TimerStarted: "StartTimer",
  TimerCancelled: "CancelTimer"
} as const

type CommandEvent = Extract<Event, { readonly _tag: keyof typeof recordedAs }>

/** Whether an event records what the body asked for, as opposed to what happened to it. */
export const recordsCommand = (event: Event): event is CommandEvent => event._tag in recordedAs

/**
 * Whether code still asks for what history recorded. Payloads count, because one activity serves many calls: all GETs
 * of a REST client share a name. Options and a timer's length do not, so they can be tuned under running work.
 */
export const matches = (event: CommandEvent, command: Command | undefined): boolean =>
  command?._tag === recordedAs[event._tag] &&
  command.step === event.step &&
  (event._tag !== "ActivityScheduled" ||
    (command._tag === "ScheduleActivity" &&
      command.activity === event.activity &&
      JSON.stringify(command.payload) === JSON.stringify(event.payload)))

const inWords = (step: Command | Event | undefined): string => {
  switch (step?._tag) {
    case "ScheduleActivity":
    case "ActivityScheduled":
      return `activity "${step.activity}" with ${oneLine(JSON.stringify(step.payload), 300)} as step ${step.step}`
    case "StartTimer":
    case "TimerStarted":
      return `a timer as step ${step.step}`
    case "CancelActivity":
    case "CancelTimer":
    case "ActivityCancelRequested":
    case "TimerCancelled":
      return `the cancellation of step ${step.step}`
    case "Finish":
      return "the end of the run"
    default:
      return "no further step yet"
  }
}

/** Says where code and history part. */
export const mismatch = (position: number, event: Event, command: Command | undefined): string =>
  `The code no longer matches the run's history at event ${position}. History has ${inWords(event)}, but the code ` +
  `asks for ${inWords(command)}. Deploy code that matches, and the run carries on.`
