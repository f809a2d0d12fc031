// An attempt as its code sees it, and the facts that are recorded when it ends, so that diagnosis need not guess.
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Labels } from "./labels.ts"

/** Options of one heartbeat. */
export interface HeartbeatOptions {
  /** Return only once the checkpoint is stored. An attempt that has been taken over is interrupted instead. */
  readonly flush?: boolean | undefined
}

/** The run that an attempt works for. */
export interface AttemptRun {
  readonly id: string
  /** For a job, the name of its activity. */
  readonly workflow: string
  /** As they were when the attempt was queued. */
  readonly labels: Labels
}

/** One try at an activity, as its code sees it. */
export interface Attempt<Checkpoint = unknown> {
  /** Counts from 1. */
  readonly number: number
  /** The newest checkpoint of an earlier attempt. */
  readonly checkpoint: Option.Option<Checkpoint>
  /** The same on every attempt of one call, and different between calls unless they choose the same. */
  readonly idempotencyKey: string
  /** `undefined` with no engine. An inner call has that of the attempt which made it. */
  readonly run?: AttemptRun | undefined
  /**
   * Shows progress, and may leave a checkpoint for the next attempt. It is cheap: call it as often as you like. The
   * checkpoint's objects and collections are copied, so a later change to them is not part of it. A heartbeat with no
   * checkpoint keeps the last one.
   */
  readonly heartbeat: (checkpoint?: Checkpoint, options?: HeartbeatOptions) => Effect.Effect<void>
}

/** The attempt that the current fiber belongs to. */
export class CurrentAttempt extends Context.Service<CurrentAttempt, Attempt>()("effect-pulse/CurrentAttempt") {}

/** A task list at one moment, as it looked to one activity or workflow that waited on it. */
export const QueueFacts = Schema.Struct({
  taskList: Schema.String,
  kind: Schema.Literals(["activity", "workflow"]),
  name: Schema.String,
  workers: Schema.Int,
  /** How many of the workers had the handler. `slots`, `pollers` and `ratePerSecond` are the totals of those. */
  capable: Schema.Int,
  slots: Schema.Int,
  slotsInUse: Schema.Int,
  pollers: Schema.Int,
  ratePerSecond: Schema.optionalKey(Schema.Finite),
  /** Without the attempts that a pause holds back. */
  backlog: Schema.Int,
  /** Present if a pause held it back: since when, and for which activity unless it was of the whole list. */
  pause: Schema.optionalKey(Schema.Struct({ since: Schema.Finite, activity: Schema.optionalKey(Schema.String) })),
  /** Present if work of a higher priority was waiting too: its own priority, and how much was ahead of it. */
  starved: Schema.optionalKey(Schema.Struct({ priority: Schema.Int, ahead: Schema.Int })),
  arrivalsPerMinute: Schema.Int,
  completionsPerMinute: Schema.Int,
  /**
   * Names that may have been meant: the handlers that the workers did have, or if there was no worker, the lists that
   * had one.
   */
  instead: Schema.Array(Schema.String)
})
export type QueueFacts = typeof QueueFacts.Type

/** What was seen of an attempt. Times and durations are in milliseconds. */
export const Observed = Schema.Struct({
  /** How many heartbeats it sent, if any. */
  beats: Schema.optionalKey(Schema.Int),
  lastBeatAt: Schema.optionalKey(Schema.Finite),
  /** The longest time for which its process's event loop was blocked. */
  stall: Schema.optionalKey(Schema.Finite),
  /** When its worker was last seen. Present if another worker had to end it. */
  workerSeenAt: Schema.optionalKey(Schema.Finite),
  /**
   * Present if its worker died with something that had outlived another: how many of its attempts are suspected of
   * killing it, or 0 if this is not one of them.
   */
  suspects: Schema.optionalKey(Schema.Int),
  /** Set if a retry would repeat a POST or a PATCH that may have taken effect: the call itself, or an inner one. */
  unrepeatable: Schema.optionalKey(Schema.Boolean),
  /** Set if its worker has seen it write to a feed. */
  fed: Schema.optionalKey(Schema.Boolean),
  /** Present if it timed out before a worker took it. */
  queue: Schema.optionalKey(QueueFacts)
})
export type Observed = typeof Observed.Type

/** A shorter delay of the event loop is not worth recording. */
export const shortestStall = 100

/** Stands for the names of handlers on an engine that does not know them. */
export const anyHandler = "*"
