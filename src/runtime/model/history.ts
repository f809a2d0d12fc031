// What is stored about a run. Every later release must read these shapes: add optional keys, and change none.
import * as Schema from "effect/Schema"
import { RetryPolicy } from "../../policy/policy.ts"
import { ResolvedTimeouts } from "../../policy/timeouts.ts"
import { AttemptTiming, FailedAttempt } from "./ActivityError.ts"
import { Observed } from "./attempt.ts"
import { Failure } from "./failure.ts"
import { InOrder } from "./inOrder.ts"
import { JobSettings } from "./job.ts"
import { ResolvedLimit } from "./limit.ts"
import { Precedence } from "./precedence.ts"
import { Retention } from "./retention.ts"
import { Reason as RunReason } from "./WorkflowError.ts"
import { Labels } from "./labels.ts"
import { StoredStart } from "./StoredStart.ts"

const at = Schema.Finite
const step = Schema.Int
const checkpoint = Schema.optionalKey(Schema.Json)
const text = Schema.optionalKey(Schema.String)
const millis = Schema.optionalKey(Schema.Finite)
const flag = Schema.optionalKey(Schema.Boolean)

/** Set if the run is a job. Its `workflow` is then the name of its activity. */
const job = Schema.optionalKey(JobSettings)

const labels = Schema.optionalKey(Labels)

/** The fields of `InLines`. */
const lines = { inOrder: Schema.optionalKey(InOrder), linesAbove: Schema.optionalKey(Schema.Array(Schema.String)) }

/** The format whose rules the body follows, as `rulesOf` gives them. */
const format = Schema.optionalKey(Schema.Int)

/** What the events that begin an activity, a child or the sending of a signal have in common. */
const opening = {
  at,
  step,
  /** Set if the step compensates for an earlier step. */
  compensation: flag,
  /** Set if the body asked for the step while it was uninterruptible, as it is in a finalizer. */
  finalizer: flag,
  /** Set if the step only removes what a failed step has left behind, such as a partial file. */
  cleanup: flag,
  /** Set if a resumed body asks for the step again: the position of the event that first recorded it. */
  call: Schema.optionalKey(Schema.Int)
}

/** The most events that a run may have. */
export const eventLimit = 50_000

/** Whether a history with this many events and bytes should be replaced by `continueAsNew`. */
export const isLongHistory = (events: number, bytes: number): boolean => events >= 10_000 || bytes >= 10 * 2 ** 20

/** The step that failed the run, or `null` if no step did. Format 1 does not record it. */
const failedStep = Schema.optionalKey(Schema.NullOr(step))

/** Set if the failed step is an activity, or a child that an activity has failed. */
const failure = Schema.optionalKey(Failure)

/** The signals that a run had acknowledged and its body never took: how many there are of each name. */
export const Unread = Schema.Array(Schema.Struct({ signal: Schema.String, count: Schema.Int }))
export type Unread = typeof Unread.Type

const unread = Schema.optionalKey(Unread)

/** How a run ended. Values and errors are encoded by their Schemas. */
export const Outcome = Schema.Union([
  Schema.TaggedStruct("Succeeded", { value: Schema.Json, unread }),
  /** The body failed with an error that the workflow declares, or with a built-in error. */
  Schema.TaggedStruct("Failed", {
    declared: Schema.Boolean,
    error: Schema.Json,
    message: Schema.String,
    step: failedStep,
    failure,
    unread
  }),
  Schema.TaggedStruct("Aborted", {
    reason: RunReason,
    step: failedStep,
    failure,
    unread,
    /**
     * For a run that timed out: the attempts that it was waiting for, by task. An entry with no task means that no
     * worker had its workflow, or had a slot for it.
     */
    waiting: Schema.optionalKey(
      Schema.Array(Schema.Struct({ task: Schema.optionalKey(Schema.Int), startedAt: millis, ...Observed.fields }))
    ),
    /** If the run timed out while it was parked: why it was parked. */
    parked: text
  })
])
export type Outcome = typeof Outcome.Type

/** Where a run's spans belong. */
export const Trace = Schema.Struct({ traceId: Schema.String, spanId: Schema.String, sampled: Schema.Boolean })
export type Trace = typeof Trace.Type

/** The name of a signal, or with `request` the name of an update. */
export const Address = Schema.Struct({ signal: Schema.String, request: flag })
export type Address = typeof Address.Type

/** A signal or a request with its value. A run ignores a second message with the same address and `key`. */
export const SignalMessage = Schema.Struct({
  ...Address.fields,
  value: Schema.Json,
  key: Schema.String,
  /** Set if the sender gave no key, and so cannot send the same message again. */
  keyless: flag,
  /** Set by `startOrSignal`: the run to start for the signal, if the receiving run ends without taking it. */
  start: Schema.optionalKey(StoredStart)
})
export type SignalMessage = typeof SignalMessage.Type

/** A call that may have acted without the body getting its result. An equal call takes over its key. */
export const UnfinishedCall = Schema.Struct({
  activity: Schema.String,
  digest: Schema.String,
  callKey: Schema.String,
  firstTriedAt: Schema.optionalKey(Schema.Finite)
})
export type UnfinishedCall = typeof UnfinishedCall.Type

/** Why a body is cancelled: a note, or the outcome that its run's timeout gives it. */
export const Cancellation = Schema.Struct({ note: text, timedOut: Schema.optionalKey(Outcome) })
export type Cancellation = typeof Cancellation.Type

/** The signals that no fiber will take, because their last receiver has failed with this message. */
export const Abandoned = Schema.Array(Schema.Struct({ ...Address.fields, message: Schema.String }))
export type Abandoned = typeof Abandoned.Type

/** Begins the name of the marker that records a signal which did not fit its Schema, and was discarded. */
export const droppedPrefix = "dropped the signal "

/** Begins the name of the marker that records a value which was refused because storing would have changed it. */
export const refusedPrefix = "refused a value after step "

/** Begins the name of the marker that records when `Workflow.shouldContinueAsNew` first said yes. */
export const longPrefix = "found its history long at look "

/** Begins the name of the marker that records where a body paused for signals that its inbox had kept back. */
export const fetchPrefix = "fetched the "

/** What to do when a run with the id exists. */
export const IfExists = Schema.Literals(["attach", "fail", "restartIfFailed", "restartIfEnded"])
export type IfExists = typeof IfExists.Type

/**
 * One event in a run's history. A `step` is an activity, a timer, a child or the sending of a signal, numbered in the
 * order that the body asked.
 */
export const Event = Schema.Union([
  Schema.TaggedStruct("RunStarted", {
    at,
    format,
    workflow: Schema.String,
    job,
    labels,
    ...Precedence.fields,
    ...lines,
    payload: Schema.Json,
    timeout: millis,
    /** Set for a delayed start: the time at which the body begins. */
    startAt: millis,
    /** The id of the parent run. */
    parent: text,
    /** As in the parent's `ChildRequested`. */
    executed: flag,
    trace: Schema.optionalKey(Trace),
    /**
     * Set if `startOrSignal` has given this run the id of an ended run. The signal keys of earlier runs with that id
     * then stay used.
     */
    follows: flag,
    /** On Temporal: the latest signals of the previous run with this id, as `signalId` names them. */
    keys: Schema.optionalKey(Schema.Array(Schema.String))
  }),
  Schema.TaggedStruct("ActivityScheduled", {
    ...opening,
    activity: Schema.String,
    ...Precedence.fields,
    payload: Schema.Json,
    taskList: Schema.String,
    timeouts: ResolvedTimeouts,
    /** `RetryPolicy.default` if it is absent. */
    policy: Schema.optionalKey(RetryPolicy),
    autoHeartbeat: flag,
    atMostOnce: flag,
    /** Set for a POST or a PATCH that is not repeated once it may have taken effect. */
    nonIdempotent: flag,
    limit: Schema.optionalKey(ResolvedLimit),
    /** Set if the call chose its own key. */
    idempotencyKey: text,
    /** Set if the call repeats an equal call that did not finish: the key of that earlier call. */
    callKey: text,
    /** Set if the call has the key of an earlier call that may have acted. That call was not tried before this time. */
    firstTriedAt: millis,
    /** The only worker that may run the call, or `true` if later steps must run on the worker that runs this call. */
    pin: Schema.optionalKey(Schema.Union([Schema.String, Schema.Literal(true)]))
  }),
  /** An attempt failed, and a retry follows. */
  Schema.TaggedStruct("AttemptFailed", { at, step, attempt: FailedAttempt, checkpoint }),
  /**
   * A worker handed an attempt over, or died when another attempt may have been at fault. The attempt starts again
   * under the same number. A `quarantined` attempt starts again only when an operator says so.
   */
  Schema.TaggedStruct("AttemptHandedOver", {
    at,
    step,
    attempt: AttemptTiming,
    checkpoint,
    quarantined: flag,
    /** Why the worker could not decrypt or decode the task. The run is parked until another worker can. */
    unreadable: text,
    /**
     * The worker that gets the next task for as long as it lives, because it has the encryption key that the last
     * worker lacked.
     */
    heir: text,
    /** How long an unreadable attempt waits for its next try. 30 seconds if it is absent. */
    wait: millis
  }),
  Schema.TaggedStruct("BackoffSkipped", { at, step }),
  Schema.TaggedStruct("ActivitySucceeded", { at, step, attempt: AttemptTiming, value: Schema.Json, pin: text }),
  /** The last attempt failed. */
  Schema.TaggedStruct("ActivityFailed", { at, step, attempt: FailedAttempt, checkpoint, message: Schema.String }),
  Schema.TaggedStruct("ActivityCancelRequested", { at, step }),
  Schema.TaggedStruct("ActivityCancelled", { at, step, startedAt: millis, checkpoint, unrepeatable: flag }),
  /** A resume gives the activity new retries. `attempts` are its voided attempts, which stay in its errors. */
  Schema.TaggedStruct("ActivityReopened", {
    at,
    step,
    attempts: Schema.Array(FailedAttempt),
    checkpoint,
    policy: Schema.optionalKey(RetryPolicy)
  }),

  Schema.TaggedStruct("TimerStarted", { at, step, fireAt: at }),
  Schema.TaggedStruct("TimerFired", { at, step }),
  Schema.TaggedStruct("TimerCancelled", { at, step }),

  Schema.TaggedStruct("ChildRequested", {
    ...opening,
    workflow: Schema.String,
    job,
    labels,
    ...Precedence.fields,
    ...lines,
    retention: Schema.optionalKey(Retention),
    id: Schema.String,
    payload: Schema.Json,
    taskList: Schema.String,
    ifExists: IfExists,
    timeout: millis,
    delay: millis,
    detached: flag,
    /** Set for a detached child that the body runs with `execute`. It is resumed by the rules of an attached child. */
    executed: flag,
    /** Set if the child had been started before a resume: the key of its run. It is then never started again. */
    key: text
  }),
  Schema.TaggedStruct("ChildStarted", { at, step, key: Schema.String }),
  Schema.TaggedStruct("ChildRefused", { at, step, reason: RunReason }),
  Schema.TaggedStruct("ChildCancelRequested", { at, step }),
  Schema.TaggedStruct("ChildEnded", { at, step, outcome: Outcome }),
  /** A resumed run waits for the child again. With a `key` the child has been started, and is never started again. */
  Schema.TaggedStruct("ChildReopened", { at, step, key: text }),

  Schema.TaggedStruct("SignalRequested", {
    ...opening,
    to: Schema.String,
    signal: Schema.String,
    value: Schema.Json,
    key: text
  }),
  Schema.TaggedStruct("SignalSent", { at, step, refusal: Schema.optionalKey(RunReason) }),
  Schema.TaggedStruct("SignalReceived", { at, ...SignalMessage.fields }),
  /** The signals and the updates that the body waits for from now on. Replay does not depend on it. */
  Schema.TaggedStruct("SignalsAwaited", {
    at,
    signals: Schema.Array(Schema.String),
    updates: Schema.optionalKey(Schema.Array(Schema.String)),
    /** The channels whose Schemas have a `Redacted`. */
    secrets: Schema.optionalKey(Schema.Array(Schema.String)),
    abandoned: Schema.optionalKey(Abandoned)
  }),
  /** The body has answered a request. The answer is kept beside history, and a replay must give one with the same `digest`. */
  Schema.TaggedStruct("RequestAnswered", {
    at,
    ...Address.fields,
    key: Schema.String,
    refused: flag,
    /**
     * Set if a resume has withdrawn the request from the body, because its caller has been told that the run had ended.
     */
    withdrawn: flag,
    digest: text
  }),

  Schema.TaggedStruct("Patched", { at, name: Schema.String }),
  Schema.TaggedStruct("CancelRequested", { at, ...Cancellation.fields }),
  /** Voids the events from position `from` up to here. They stay on record, with the `outcome` that they led to.
   * Timers have stood still for `paused` milliseconds. */
  Schema.TaggedStruct("Resumed", {
    at,
    from: Schema.Int,
    paused: Schema.Finite,
    outcome: Outcome,
    policy: Schema.optionalKey(RetryPolicy)
  }),
  /** The body starts afresh. The events between `RunStarted` and this one, whose `position` it gives, are dropped. */
  Schema.TaggedStruct("ContinuedAsNew", {
    at,
    format,
    position: Schema.Int,
    payload: Schema.Json,
    labels,
    /** The signals that the body had not taken yet. */
    signals: Schema.Array(SignalMessage),
    /** The latest of the signals that no store has an entry for, as `signalId` names them. */
    keys: Schema.Array(Schema.String),
    /** On Temporal: the latest of the signals whose keys were generated. */
    keyless: Schema.optionalKey(Schema.Array(Schema.String)),
    unfinished: Schema.optionalKey(Schema.Array(UnfinishedCall)),
    /** When the run was last resumed. Its timeout counts from then. */
    resumedAt: millis
  }),
  /** Kept with the run and not in its stored history, because anyone may end a run and only its owner appends. */
  Schema.TaggedStruct("RunEnded", { at, outcome: Outcome })
])
export type Event = typeof Event.Type

/** The event with this tag. */
export type EventOf<Tag extends Event["_tag"]> = Extract<Event, { readonly _tag: Tag }>

/** An event that begins an activity, a child or the sending of a signal. */
export type OpeningEvent = EventOf<"ActivityScheduled" | "ChildRequested" | "SignalRequested">

/** Whether an event begins an activity, a child or the sending of a signal. */
export const isOpeningEvent = (event: Event): event is OpeningEvent =>
  event._tag === "ActivityScheduled" || event._tag === "ChildRequested" || event._tag === "SignalRequested"

/** An event with its position in history. */
export type PositionedEvent = readonly [position: number, event: Event]

/** Numbers the events that have been read from position `from` on. */
export const positioned = (events: ReadonlyArray<Event>, from = 0): Array<PositionedEvent> =>
  events.map((event) => {
    if (event._tag === "ContinuedAsNew") from = event.position
    return [from++, event]
  })
