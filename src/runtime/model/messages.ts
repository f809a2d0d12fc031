// What travels between a run and the rest. It is stored, so as in history: add optional keys, and change none.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { messageOf } from "../../internal/text.ts"
import { ResolvedTimeouts } from "../../policy/timeouts.ts"
import { Reason } from "./ActivityError.ts"
import { Observed } from "./attempt.ts"
import { Event, Outcome, SignalMessage, Trace } from "./history.ts"
import type { Reason as RunReason } from "./WorkflowError.ts"
import { WorkflowError } from "./WorkflowError.ts"

const at = Schema.Finite
const text = Schema.optionalKey(Schema.String)
const flag = Schema.optionalKey(Schema.Boolean)
const checkpoint = Schema.optionalKey(Schema.Json)

/** The position in history of the event that called for an attempt, a child or a signal. */
const task = Schema.Int

/** The end of a task, told to its run. */
export const Report = Schema.TaggedStruct("Report", {
  at,
  task,
  worker: text,
  /** What a later task must be pinned to, to run on the same worker. */
  pin: text,
  startedAt: Schema.optionalKey(at),
  checkpoint,
  observed: Schema.optionalKey(Observed),
  end: Schema.Union([
    Schema.TaggedStruct("Succeeded", { value: Schema.Json }),
    Schema.TaggedStruct("Failed", { cause: Reason }),
    /** It was cancelled or handed over. Its run knows which. */
    Schema.TaggedStruct("Interrupted", {})
  ])
})
export type Report = typeof Report.Type

/** Waits in a run's inbox until its owner turns it into history. */
export const Message = Schema.Union([
  Report,
  Schema.TaggedStruct("Cancel", { at, note: text }),
  Schema.TaggedStruct("RetryNow", { at }),
  Schema.TaggedStruct("Signal", { at, ...SignalMessage.fields }),
  Schema.TaggedStruct("ChildEnded", { at, task, key: Schema.String, outcome: Outcome })
])
export type Message = typeof Message.Type

/** A message, or the answer to an errand. An answer is not stored, because an errand is repeated until it has one. */
export type RunInput =
  | Message
  | { readonly _tag: "TimerFired"; readonly at: number; readonly step: number }
  | { readonly _tag: "ChildStarted"; readonly at: number; readonly task: number; readonly key: string }
  | { readonly _tag: "SignalSent"; readonly at: number; readonly task: number }
  | { readonly _tag: "Refused"; readonly at: number; readonly task: number; readonly reason: RunReason }

/** All that a worker needs to run one attempt. */
export const TaskSpec = Schema.Struct({
  runId: Schema.String,
  /** The same for all attempts of a call, and different for each call of a run. */
  call: Schema.Int,
  /** Present if the call gave its own. */
  idempotencyKey: text,
  number: Schema.Int,
  payload: Schema.Json,
  timeouts: ResolvedTimeouts,
  autoHeartbeat: flag,
  atMostOnce: flag,
  /** An earlier attempt was started and handed back. */
  handedOver: flag,
  /** The name of its limit. */
  limit: text,
  /** When `scheduleToClose` passes. */
  closeAt: Schema.optionalKey(at),
  checkpoint,
  trace: Schema.optionalKey(Trace)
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

/** Decodes what is stored about a run. */
export const decoding = <A>(id: string, decode: () => A): Effect.Effect<A, WorkflowError> =>
  Effect.try({
    try: decode,
    catch: (error) =>
      new WorkflowError({
        id,
        reason: { _tag: "Invalid", message: `what is stored cannot be read: ${messageOf(error)}` }
      })
  })
