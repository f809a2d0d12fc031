import * as Schema from "effect/Schema"
import { formatMillis } from "../../internal/duration.ts"
import { asSentence } from "../../internal/text.ts"
import { Category } from "../../policy/category.ts"
import * as Rules from "../../policy/rules.ts"
import { explain, type Facts, Verdict, waysToRepeat } from "../../policy/verdict.ts"
import { Observed } from "./attempt.ts"

const timeout = Schema.Finite

/**
 * Set if the attempt was not retried because a POST or a PATCH may have taken effect. The code is then
 * `OUTCOME_UNKNOWN`.
 */
const outcomeUnknown = Schema.optionalKey(Schema.Boolean)

/** Why an attempt failed. Durations are in milliseconds. */
export const Reason = Schema.Union([
  /** `taskList` is empty for a call with no engine, which waits only for its limit. */
  Schema.TaggedStruct("ScheduleToStartTimeout", { timeout, taskList: Schema.String }),
  Schema.TaggedStruct("StartToCloseTimeout", { timeout, outcomeUnknown }),
  Schema.TaggedStruct("ScheduleToCloseTimeout", { timeout }),
  Schema.TaggedStruct("HeartbeatTimeout", {
    timeout,
    outcomeUnknown,
    beats: Schema.Int,
    /** The start of the last checkpoint, as text. */
    checkpoint: Schema.optionalKey(Schema.String)
  }),
  Schema.TaggedStruct("WorkerLost", { worker: Schema.String, outcomeUnknown }),
  Schema.TaggedStruct("PayloadTooLarge", {
    what: Schema.Literals(["payload", "result", "error", "checkpoint"]),
    size: Schema.Int,
    /** Set if counting stopped at `size`. */
    isEstimate: Schema.optionalKey(Schema.Boolean),
    limit: Schema.Int
  }),
  Schema.TaggedStruct("Failed", {
    category: Category,
    code: Schema.String,
    /** Only in failures that format 2 has stored. See `asFormat2Read`. */
    unknownCode: Schema.optionalKey(Schema.String),
    message: Schema.String,
    retryAfter: Schema.optionalKey(Schema.Finite),
    noEffect: Schema.optionalKey(Schema.Boolean),
    /** Present if the failure was a defect. */
    stack: Schema.optionalKey(Schema.String),
    /** A declared error, encoded by the activity's Schema. */
    error: Schema.optionalKey(Schema.Json)
  })
])
export type Reason = typeof Reason.Type

/**
 * When and where an attempt ran. An attempt that no worker took has no `startedAt`, and a local attempt has no
 * `worker`.
 */
export const AttemptTiming = Schema.Struct({
  number: Schema.Int,
  worker: Schema.optionalKey(Schema.String),
  dueAt: Schema.Finite,
  startedAt: Schema.optionalKey(Schema.Finite),
  endedAt: Schema.Finite,
  ...Observed.fields
})
export type AttemptTiming = typeof AttemptTiming.Type

/** An attempt that failed, with its timing, its cause and the verdict on retrying it. */
export const FailedAttempt = Schema.Struct({ ...AttemptTiming.fields, cause: Reason, verdict: Verdict })
export type FailedAttempt = typeof FailedAttempt.Type

/** The category and code of a reason, and whether a policy may retry it. */
export const factsOf = (reason: Reason): Facts => {
  if ("outcomeUnknown" in reason) return { category: "TIMEOUT", code: Rules.outcomeUnknown }
  switch (reason._tag) {
    case "ScheduleToStartTimeout":
      return { category: "TIMEOUT", code: "SCHEDULE_TO_START_TIMEOUT", final: true }
    case "StartToCloseTimeout":
      return { category: "TIMEOUT", code: "START_TO_CLOSE_TIMEOUT" }
    case "ScheduleToCloseTimeout":
      return { category: "TIMEOUT", code: "SCHEDULE_TO_CLOSE_TIMEOUT", final: true }
    case "HeartbeatTimeout":
      return { category: "TIMEOUT", code: "HEARTBEAT_TIMEOUT" }
    case "WorkerLost":
      return { category: "TIMEOUT", code: "WORKER_LOST" }
    case "PayloadTooLarge":
      return { category: "VALIDATION", code: "PAYLOAD_TOO_LARGE", final: true }
    case "Failed":
      return { ...reason, final: reason.stack !== undefined }
  }
}

const whatHappened = (reason: Reason, when: string): string => {
  switch (reason._tag) {
    case "ScheduleToStartTimeout": {
      const awaited = reason.taskList === "" ? "its limit" : `a worker on task list "${reason.taskList}"`
      return `waited ${formatMillis(reason.timeout)} for ${awaited}${when}.`
    }
    case "StartToCloseTimeout":
      return `did not finish within ${formatMillis(reason.timeout)}${when}.`
    case "ScheduleToCloseTimeout":
      return `used up the ${formatMillis(reason.timeout)} that it had for all attempts${when}.`
    case "HeartbeatTimeout": {
      const checkpoint = reason.checkpoint === undefined ? "" : ` (last checkpoint: ${reason.checkpoint})`
      return `sent no heartbeat for ${formatMillis(reason.timeout)}${when}${checkpoint}.`
    }
    case "WorkerLost":
      return `lost its worker "${reason.worker}"${when}.`
    case "PayloadTooLarge":
      return `has a ${reason.what} of ${reason.isEstimate ? "at least " : ""}${reason.size} bytes, above the limit of ${reason.limit}.`
    case "Failed":
      return `failed${when} with ${reason.code} (${reason.category}): ${asSentence(reason.message)}`
  }
}

const advice: Record<Reason["_tag"], string> = {
  ScheduleToStartTimeout: "Start a worker that has its handler on that list, or raise timeouts.scheduleToStart.",
  StartToCloseTimeout: "Raise timeouts.startToClose if it needs longer.",
  ScheduleToCloseTimeout: "Raise timeouts.scheduleToClose if it needs longer.",
  HeartbeatTimeout: "If it was not stuck, call attempt.heartbeat more often, or raise timeouts.heartbeat.",
  WorkerLost: "Check why that worker stopped.",
  PayloadTooLarge: "Keep bulk data in a file or a database, and pass a reference to it.",
  Failed: ""
}

/** A failed attempt in words: what happened, whether a retry follows, and what to do if none does. */
export const describeAttempt = (activity: string, attempt: FailedAttempt, remedy?: string): string => {
  const { cause, number, verdict } = attempt
  const of = !verdict.retry && verdict.because === "NoRetriesLeft" ? ` of ${number}` : ""
  const happened = `Activity "${activity}" ${whatHappened(cause, ` on attempt ${number}${of}`)}`
  if (!verdict.retry && verdict.because === "OutcomeUnknown") {
    const ways = happened.includes(waysToRepeat) ? "" : ` ${waysToRepeat}`
    return `${happened} ${explain(verdict, factsOf(cause))}${ways}`
  }
  return `${happened} ${explain(verdict, factsOf(cause))} ${verdict.retry ? "" : (remedy ?? advice[cause._tag])}`.trimEnd()
}

/** An activity ended without a result or an error of its own. */
export class ActivityError extends Schema.TaggedError<ActivityError>()("ActivityError", {
  activity: Schema.String,
  /** Why the last attempt failed, or why there was no attempt. */
  reason: Reason,
  /**
   * Every attempt, oldest first. If a Schedule has allowed more than 100, only the first and the latest ten are kept.
   * The `number` of the last attempt is always the total count.
   */
  attempts: Schema.Array(FailedAttempt),
  /** What happened, its likely cause and the fix. History keeps it, so a replay sees the same words. */
  message: Schema.String
}) {
  /** Only for the compiler, which tells the types in `marks.ts` apart by it. */
  declare readonly "~unmarked"?: true

  /** The category of `reason`. An outer activity retries by it. */
  get category(): Category {
    return factsOf(this.reason).category
  }

  /** The code of `reason`, such as `HEARTBEAT_TIMEOUT`. */
  get code(): string {
    return factsOf(this.reason).code
  }
}

/** The error of a call that failed before its first attempt, or whose attempts are not kept. */
export const unattempted = (activity: string, reason: Reason): ActivityError => {
  const message =
    `Activity "${activity}" ${whatHappened(reason, "")} ${"outcomeUnknown" in reason ? `It may have taken effect. ${waysToRepeat}` : advice[reason._tag]}`.trimEnd()
  return new ActivityError({ activity, reason, attempts: [], message })
}
