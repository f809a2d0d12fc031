// What is stored about a run. Every later release must read these shapes: add optional keys, and change none.
import * as Schema from "effect/Schema"
import { RetryPolicy } from "../../policy/internal/policy.ts"
import { ResolvedTimeouts } from "../../policy/internal/timeouts.ts"
import { AttemptTiming, FailedAttempt, Reason } from "../errors/ActivityError.ts"
import * as WorkflowError from "../errors/WorkflowError.ts"

const at = Schema.Finite
const step = Schema.Int
const checkpoint = Schema.optionalKey(Schema.Json)
const note = Schema.optionalKey(Schema.String)

/** The most events that a run may have. */
export const eventLimit = 50_000

/** How a run ended. Values and errors are encoded by their Schemas. */
export const Outcome = Schema.Union([
  Schema.TaggedStruct("Succeeded", { value: Schema.Json }),
  /** An error that the workflow declared, or a built-in one that it let pass. */
  Schema.TaggedStruct("Failed", { declared: Schema.Boolean, error: Schema.Json, message: Schema.String }),
  Schema.TaggedStruct("Aborted", { reason: WorkflowError.Reason })
])
export type Outcome = typeof Outcome.Type

/** One entry in a run's history. A `step` is an activity or a timer, numbered in the order that the body asked. */
export const Event = Schema.Union([
  Schema.TaggedStruct("RunStarted", { at, workflow: Schema.String, payload: Schema.Json }),
  Schema.TaggedStruct("ActivityScheduled", {
    at,
    step,
    activity: Schema.String,
    payload: Schema.Json,
    taskList: Schema.String,
    timeouts: ResolvedTimeouts,
    policy: RetryPolicy,
    autoHeartbeat: Schema.Boolean,
    atMostOnce: Schema.Boolean
  }),
  /** An attempt failed, and a retry follows. */
  Schema.TaggedStruct("AttemptFailed", { at, step, attempt: FailedAttempt, checkpoint }),
  /** A worker gave an attempt back. It starts again under the same number. */
  Schema.TaggedStruct("AttemptHandedOver", { at, step, attempt: AttemptTiming, checkpoint }),
  Schema.TaggedStruct("ActivitySucceeded", { at, step, attempt: AttemptTiming, value: Schema.Json }),
  /** The last attempt failed. */
  Schema.TaggedStruct("ActivityFailed", { at, step, attempt: FailedAttempt, checkpoint }),
  Schema.TaggedStruct("ActivityCancelRequested", { at, step }),
  Schema.TaggedStruct("ActivityCancelled", { at, step, checkpoint }),
  Schema.TaggedStruct("TimerStarted", { at, step, fireAt: at }),
  Schema.TaggedStruct("TimerFired", { at, step }),
  Schema.TaggedStruct("TimerCancelled", { at, step }),
  Schema.TaggedStruct("CancelRequested", { at, note }),
  /** Kept with the run and not in its stored history, because anyone may end a run and only its owner appends. */
  Schema.TaggedStruct("RunEnded", { at, outcome: Outcome })
])
export type Event = typeof Event.Type

/** The event with this tag. */
export type EventOf<Tag extends Event["_tag"]> = Extract<Event, { readonly _tag: Tag }>

/** The end of a task, told to its run. */
export const Report = Schema.TaggedStruct("Report", {
  at,
  task: Schema.Int,
  worker: Schema.optionalKey(Schema.String),
  startedAt: Schema.optionalKey(at),
  checkpoint,
  end: Schema.Union([
    Schema.TaggedStruct("Succeeded", { value: Schema.Json }),
    Schema.TaggedStruct("Failed", { cause: Reason }),
    /** It was cancelled or handed over. Its run knows which. */
    Schema.TaggedStruct("Interrupted", {})
  ])
})
export type Report = typeof Report.Type

/** Waits in a run's inbox until its owner turns it into history. */
export const Message = Schema.Union([Report, Schema.TaggedStruct("Cancel", { at, note })])
export type Message = typeof Message.Type

/** All that a worker needs to run one attempt. */
export const TaskSpec = Schema.Struct({
  runId: Schema.String,
  step,
  number: Schema.Int,
  payload: Schema.Json,
  timeouts: ResolvedTimeouts,
  autoHeartbeat: Schema.Boolean,
  atMostOnce: Schema.Boolean,
  /** When `scheduleToClose` passes. */
  closeAt: Schema.optionalKey(at),
  checkpoint
})
export type TaskSpec = typeof TaskSpec.Type

/** The stored heartbeats of a running attempt. */
export const Progress = Schema.Struct({ at, beats: Schema.Int, checkpoint })
export type Progress = typeof Progress.Type

const reader = <S extends Schema.Codec<unknown, unknown>>(schema: S): ((text: string) => S["Type"]) =>
  Schema.decodeUnknownSync(Schema.fromJsonString(schema))

/** Each reads stored JSON text, and throws a `SchemaError` if it cannot. */
export const read = {
  event: reader(Event),
  outcome: reader(Outcome),
  message: reader(Message),
  taskSpec: reader(TaskSpec),
  progress: reader(Progress)
}
