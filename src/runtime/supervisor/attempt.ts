import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { uniqueId } from "../definition/ids.ts"
import type { Reason } from "../errors/ActivityError.ts"
import { type Observed, shortestStall } from "../errors/observed.ts"

/** Options of one heartbeat. */
export interface HeartbeatOptions {
  /** Return only once the checkpoint is stored. An attempt that has been taken over is interrupted instead. */
  readonly flush?: boolean | undefined
}

/** One try at an activity, as its code sees it. */
export interface Attempt<Checkpoint = unknown> {
  /** Counts from 1. */
  readonly number: number
  /** The newest checkpoint of an earlier attempt. */
  readonly checkpoint: Option.Option<Checkpoint>
  /** The same on every attempt of one call, and different between calls unless they choose the same. */
  readonly idempotencyKey: string
  /** Shows progress, and may leave a checkpoint for the next attempt. It is cheap: call it as often as you like. */
  readonly heartbeat: (checkpoint?: Checkpoint, options?: HeartbeatOptions) => Effect.Effect<void>
}

/** Where an attempt's heartbeats go beyond its own supervisor. */
export interface BeatListener {
  beat(): void
  readonly flush?: Effect.Effect<void>
}

/** Milliseconds on a clock that never jumps. */
export const monotonicMillis = (clock: Clock.Clock): number => Number(clock.monotonicTimeNanosUnsafe()) / 1e6

/** The keys of a call. They are equal unless it has chosen its idempotency key. */
export interface CallKeys {
  readonly idempotencyKey: string
  /** The same on every attempt, and never shared with another call. */
  readonly callKey: string
}

/** An attempt, with what its supervisor keeps about it. */
export class LiveAttempt implements Attempt {
  readonly number: number
  readonly checkpoint: Option.Option<unknown>
  readonly atMostOnce: boolean
  readonly #clock: Clock.Clock
  readonly #call: CallKeys
  #nestedKeys: Map<string, number> | undefined
  /** The newest checkpoint that this attempt sent. */
  sent: unknown
  beats = 0
  /** On the monotonic clock. The attempt's start counts as the first beat. */
  lastBeatAt: number
  /** Whether it has called an activity. */
  hasCalled = false
  /** Why those calls failed, by their errors, so that an error which passes through it keeps its classification. */
  innerReasons: WeakMap<object, Reason> | undefined
  /** Once it has ended or been abandoned, its heartbeats count for nothing. */
  over = false
  listener: BeatListener | undefined
  /** The name of the limit that it runs under. */
  limit: string | undefined
  /** Whether a worker had started an earlier attempt and handed it back, which leaves `number` as it was. */
  wasHandedOver = false
  /** The longest time for which the event loop was seen to be blocked. */
  stall = 0

  constructor(options: {
    readonly clock: Clock.Clock
    readonly number: number
    readonly checkpoint: Option.Option<unknown>
    readonly atMostOnce: boolean
    readonly call: CallKeys
  }) {
    this.#clock = options.clock
    this.#call = options.call
    this.number = options.number
    this.checkpoint = options.checkpoint
    this.atMostOnce = options.atMostOnce
    this.lastBeatAt = monotonicMillis(options.clock)
  }

  get idempotencyKey(): string {
    return this.#call.idempotencyKey
  }

  get callKey(): string {
    return this.#call.callKey
  }

  /** The checkpoint for the next attempt. */
  get latest(): Option.Option<unknown> {
    return this.sent === undefined ? this.checkpoint : Option.some(this.sent)
  }

  /** When it last beat, on the wall clock. */
  get lastBeatTime(): number {
    return Math.round(this.#clock.currentTimeMillisUnsafe() - (monotonicMillis(this.#clock) - this.lastBeatAt))
  }

  /** What is recorded about it when it ends. */
  get observed(): Observed {
    return {
      ...(this.beats > 0 && { beats: this.beats, lastBeatAt: this.lastBeatTime }),
      ...(this.stall >= shortestStall && { stall: Math.round(this.stall) })
    }
  }

  readonly heartbeat = (checkpoint?: unknown, options?: HeartbeatOptions): Effect.Effect<void> =>
    Effect.suspend(() => {
      if (this.over) return options?.flush ? Effect.interrupt : Effect.void
      if (checkpoint !== undefined) this.sent = checkpoint
      this.beat()
      return (options?.flush && this.listener?.flush) || Effect.void
    })

  beat(): void {
    if (this.over) return
    this.beats++
    this.lastBeatAt = monotonicMillis(this.#clock)
    this.listener?.beat()
  }

  /** The keys of a call made inside this attempt. Calls with equal fingerprints are counted. */
  nestedKeys(fingerprint: string): CallKeys {
    const count = ((this.#nestedKeys ??= new Map()).get(fingerprint) ?? 0) + 1
    this.#nestedKeys.set(fingerprint, count)
    const suffix = `-${fingerprint}-${count}`
    return { idempotencyKey: this.idempotencyKey + suffix, callKey: this.callKey + suffix }
  }
}

/** The keys of a call that is made inside no other. */
export const newKeys = (context: Context.Context<never>): CallKeys => {
  const callKey = uniqueId(context)
  return { idempotencyKey: callKey, callKey }
}

/** A key for what one call owns, such as a temporary file. Calls that share an idempotency key do not share this. */
export const callKeyOf = <Checkpoint>(attempt: Attempt<Checkpoint>): string =>
  (attempt as unknown as LiveAttempt).callKey

/** The attempt that the current fiber belongs to. */
export class CurrentAttempt extends Context.Service<CurrentAttempt, LiveAttempt>()("effect-pulse/CurrentAttempt") {}
