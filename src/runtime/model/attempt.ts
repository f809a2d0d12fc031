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
  /** The run's labels when the attempt was queued. */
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
  /** `undefined` with no engine. An inner call has the run of the attempt that made the call. */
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

/** The state of a task list at one moment, as it concerned one activity or workflow that waited there. */
export const QueueFacts = Schema.Struct({
  taskList: Schema.String,
  kind: Schema.Literals(["activity", "workflow"]),
  name: Schema.String,
  workers: Schema.Int,
  /**
   * How many of the workers had the handler. `slots`, `pollers` and `ratePerSecond` are the totals of these workers.
   */
  capable: Schema.Int,
  slots: Schema.Int,
  slotsInUse: Schema.Int,
  pollers: Schema.Int,
  ratePerSecond: Schema.optionalKey(Schema.Finite),
  /** The size of the backlog, without the attempts that a pause holds back. */
  backlog: Schema.Int,
  /**
   * Present if a pause held the work back: since when, and for which activity unless the whole task list was paused.
   */
  pause: Schema.optionalKey(Schema.Struct({ since: Schema.Finite, activity: Schema.optionalKey(Schema.String) })),
  /**
   * Present if work of a higher priority was waiting too: this work's own priority, and how much work was ahead of it.
   */
  starved: Schema.optionalKey(Schema.Struct({ priority: Schema.Int, ahead: Schema.Int })),
  arrivalsPerMinute: Schema.Int,
  completionsPerMinute: Schema.Int,
  /**
   * Names that may have been meant: the handlers that the workers did have, or if there was no worker, the task lists
   * that had workers.
   */
  instead: Schema.Array(Schema.String)
})
export type QueueFacts = typeof QueueFacts.Type

/** The facts that were observed about an attempt. Times and durations are in milliseconds. */
export const Observed = Schema.Struct({
  /** How many heartbeats the attempt sent, if any. */
  beats: Schema.optionalKey(Schema.Int),
  lastBeatAt: Schema.optionalKey(Schema.Finite),
  /** The longest time for which the event loop of the attempt's process was blocked. */
  stall: Schema.optionalKey(Schema.Finite),
  /** When the attempt's worker was last seen. Present if another worker had to end the attempt. */
  workerSeenAt: Schema.optionalKey(Schema.Finite),
  /**
   * Present if the attempt's worker died while it ran work that had lost a worker before. The value is how many of the
   * worker's attempts are suspected of crashing it, or 0 if this attempt is not a suspect.
   */
  suspects: Schema.optionalKey(Schema.Int),
  /** Set if a retry would repeat a POST or a PATCH that may have taken effect: the call itself, or an inner call. */
  unrepeatable: Schema.optionalKey(Schema.Boolean),
  /** Set if the attempt's worker has seen it write to a feed. */
  fed: Schema.optionalKey(Schema.Boolean),
  /** Present if the attempt timed out before a worker took it. */
  queue: Schema.optionalKey(QueueFacts)
})
export type Observed = typeof Observed.Type

/** A shorter delay of the event loop is not worth recording. */
export const shortestStall = 100

/** Stands for the names of handlers on an engine that does not know them. */
export const anyHandler = "*"
