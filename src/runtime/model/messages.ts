// The messages and tasks that pass between a run and its workers. They are stored: add optional keys, and change none.
import * as Effect from "effect/Effect"
import { flow } from "effect/Function"
import * as Schema from "effect/Schema"
import { messageOf } from "../../internal/text.ts"
import { ResolvedTimeouts } from "../../policy/timeouts.ts"
import { Reason } from "./ActivityError.ts"
import { Observed } from "./attempt.ts"
import { StoredBatch } from "./feed.ts"
import { withAddress, withAddresses } from "./formats/format2Requests.ts"
import { Cancellation, Event, Outcome, SignalMessage, Trace } from "./history.ts"
import { type Reason as RunReason, WorkflowError } from "./WorkflowError.ts"
import { Labels } from "./labels.ts"
import { EncryptionError, refuseSealed, withoutSecrets } from "./sealed.ts"

const at = Schema.Finite
const text = Schema.optionalKey(Schema.String)
const flag = Schema.optionalKey(Schema.Boolean)
const checkpoint = Schema.optionalKey(Schema.Json)

/** The position in history of the event that called for an attempt, a child or a signal. */
const task = Schema.Int

/** Tells a run how one of its attempts has ended. */
export const Report = Schema.TaggedStruct("Report", {
  at,
  task,
  worker: text,
  /** The name of the worker, for pinning later tasks to it. */
  pin: text,
  startedAt: Schema.optionalKey(at),
  checkpoint,
  observed: Schema.optionalKey(Observed),
  end: Schema.Union([
    Schema.TaggedStruct("Succeeded", { value: Schema.Json }),
    Schema.TaggedStruct("Failed", { cause: Reason }),
    /** The attempt was cancelled or handed over. Only its run knows which of the two. */
    Schema.TaggedStruct("Interrupted", {
      /** The reason, if the attempt is handed over because its task cannot be decrypted or decoded. */
      unreadable: text,
      /** The worker that should get the task, because it has the encryption key that this worker lacks. */
      heir: text
    })
  ])
})
export type Report = typeof Report.Type

/** A message waits in a run's inbox until the run's owner turns it into events. */
export const Message = Schema.Union([
  Report,
  Schema.TaggedStruct("Cancel", { at, ...Cancellation.fields }),
  Schema.TaggedStruct("RetryNow", { at }),
  /** Lets the body go on without the signal or request of this reference, which does not fit its Schema. */
  Schema.TaggedStruct("DiscardSignal", { at, reference: Schema.String }),
  Schema.TaggedStruct("Signal", { at, ...SignalMessage.fields }),
  Schema.TaggedStruct("ChildEnded", { at, task, key: Schema.String, outcome: Outcome })
])
export type Message = typeof Message.Type

/**
 * What moves a run on: a message, a timer, or the answer to an outbound request. An answer is not stored, because its
 * request is repeated until it is answered.
 */
export type RunInput =
  | Message
  /** A worker that started `at` this time has loaded a parked run. Its code may read what the last worker could not. */
  | { readonly _tag: "WorkerStarted"; readonly at: number }
  | { readonly _tag: "TimerFired"; readonly at: number; readonly step: number }
  | { readonly _tag: "ChildStarted"; readonly at: number; readonly task: number; readonly key: string }
  | { readonly _tag: "SignalSent"; readonly at: number; readonly task: number }
  | { readonly _tag: "Refused"; readonly at: number; readonly task: number; readonly reason: RunReason }

/** All that a worker needs to run one attempt. */
export const TaskSpec = Schema.Struct({
  runId: Schema.String,
  /** Format 1 leaves it out. */
  workflow: text,
  labels: Schema.optionalKey(Labels),
  /** The same for all attempts of a call, and different for each call of a run. */
  call: Schema.Int,
  /** Set if the call has taken over the key of an earlier call. */
  callKey: text,
  /** Set if the call chose its own key. */
  idempotencyKey: text,
  number: Schema.Int,
  payload: Schema.Json,
  timeouts: ResolvedTimeouts,
  autoHeartbeat: flag,
  atMostOnce: flag,
  nonIdempotent: flag,
  /** Set if the attempt's result, error and checkpoint would be stored in clear, so they must have no `Redacted`. */
  refusesSecrets: flag,
  /** Set if an earlier attempt was started and handed over. */
  handedOver: flag,
  /** Set if an earlier attempt may have acted under the call's key. No attempt acted before this time. */
  firstTriedAt: Schema.optionalKey(at),
  /** An earlier attempt may have written to a feed, whose readers must then hear of this attempt. */
  mayHaveFed: flag,
  /** How many workers in a row have died while they ran this call's attempts. */
  losses: Schema.optionalKey(Schema.Int),
  /** The name of the call's limit. */
  limit: text,
  /** When `scheduleToClose` passes. */
  closeAt: Schema.optionalKey(at),
  checkpoint,
  trace: Schema.optionalKey(Trace)
})
export type TaskSpec = typeof TaskSpec.Type

/**
 * The key of a call that has not taken over another call's key. `id` tells the call from the other calls of its run.
 */
export const newCallKey = (runKey: string, id: number): string => `${runKey}-${id}`

/** The stored heartbeats of a running attempt. */
export const Progress = Schema.Struct({
  at,
  beats: Schema.Int,
  checkpoint,
  unrepeatable: flag,
  /** The paused activity that an inner call waits for now, and the milliseconds of earlier such waits. */
  paused: Schema.optionalKey(Schema.Struct({ activity: Schema.optionalKey(Schema.String), before: Schema.Finite }))
})
export type Progress = typeof Progress.Type

/** The latest value of one of a run's states. */
const StoredState = Schema.Struct({ value: Schema.Json })

const readers = (toJson: (text: string) => string) => {
  const reader = <S extends Schema.Codec<unknown, unknown>>(schema: S): ((text: string) => S["Type"]) => {
    const decode = Schema.decodeUnknownSync(Schema.fromJsonString(schema))
    return (text) => decode(toJson(text))
  }
  return {
    event: flow(reader(Event), withAddresses),
    outcome: reader(Outcome),
    message: flow(reader(Message), (message): Message => (message._tag === "Signal" ? withAddress(message) : message)),
    taskSpec: reader(TaskSpec),
    progress: reader(Progress),
    state: reader(StoredState),
    feedBatch: reader(StoredBatch)
  }
}

/**
 * Readers of stored JSON text. Each throws a `SchemaError` for invalid text, and an `EncryptionError` for text that is
 * still encrypted.
 */
export const read = readers(refuseSealed)

/**
 * Readers for text that is only shown. If the text is still encrypted, each value is replaced by a note that says so.
 */
export const readToShow = readers(withoutSecrets)

/** The error for what a reader has thrown. An `EncryptionError` becomes its `cause`, because another process may have the key. */
export const unreadable = (id: string, error: unknown): WorkflowError =>
  Object.assign(
    new WorkflowError({
      id,
      reason: { _tag: "Invalid", message: `what is stored cannot be read: ${messageOf(error)}` }
    }),
    error instanceof EncryptionError && { cause: error }
  )

/** Runs a reader of stored JSON, and turns its error into a `WorkflowError`. */
export const decoding = <A>(id: string, decode: () => A): Effect.Effect<A, WorkflowError> =>
  Effect.try({ try: decode, catch: (error) => unreadable(id, error) })
