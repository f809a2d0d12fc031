import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import { copyData } from "../../internal/copy.ts"
import { monotonicMillis } from "../../internal/duration.ts"
import { uniqueId } from "../../internal/ids.ts"
import { checkOptionNames, type OptionNames } from "../../internal/options.ts"
import { isSameData } from "../../internal/roundTrip.ts"
import type { AttemptTiming, Reason } from "../model/ActivityError.ts"
import {
  type Attempt,
  type AttemptRun,
  CurrentAttempt,
  type HeartbeatOptions,
  type Observed,
  shortestStall
} from "../model/attempt.ts"
import type { Fed, InnerRecord, TakenKeys } from "../model/checkpoint.ts"
import type { Progress } from "../model/messages.ts"
import type { FeedWriter } from "./FeedWriter.ts"
import { InnerKeys } from "./InnerKeys.ts"
import { Writes } from "./Writes.ts"

/** Receives an attempt's heartbeats: the store's writer, or the attempt that made the call. */
export interface BeatListener {
  beat(): void
  readonly flush?: Effect.Effect<void>
  /** The feed values that the attempt's step has now, if it has any. */
  readonly fed?: Fed | undefined
  /** Where the attempt's feed values go, if anywhere. An attempt that is over can write no more. */
  feedWriter(): FeedWriter | "over" | undefined
}

/** The files on one worker that are delivered but whose `onTransfer` keeps failing, each with the id of its run. */
export type Unreported = Set<{ readonly run: string }>

/** The two keys of a call. They are equal unless the call has chosen its own idempotency key. */
export interface CallKeys {
  readonly idempotencyKey: string
  /** The same on every attempt, and never shared with another call. */
  readonly callKey: string
}

/**
 * The keys of a call in this process. `end` is told whether the call finished. If not, the next equal call gets the
 * keys.
 */
export interface LocalKeys extends CallKeys {
  readonly end?: (hasFinished: boolean) => void
  /** Set if the call has taken its keys over from an equal call that did not finish. */
  readonly isRepeat?: boolean
}

const heartbeatOptionNames: OptionNames<HeartbeatOptions> = { flush: true }

/** A running attempt, with the state that its supervisor keeps. */
export class LiveAttempt implements Attempt {
  readonly number: number
  /** The newest checkpoint of an earlier attempt. */
  earlierCheckpoint: Option.Option<unknown>
  readonly atMostOnce: boolean
  readonly clock: Clock.Clock
  /** When `scheduleToClose` passes, on the monotonic clock. */
  readonly closeAt: number
  readonly #call: CallKeys
  readonly #dueAt: number
  #startedAt: number | undefined
  #innerKeys: InnerKeys | undefined
  #writes: Writes | undefined
  #hasResumed = false
  /** The copy of `earlierCheckpoint` that the handler has been given, and may change. */
  #given: Option.Option<unknown> = Option.none()
  /** The keys that inner calls had taken at `earlierCheckpoint`. */
  earlierKeys: TakenKeys | undefined
  /**
   * The work of inner calls that a retry must not repeat, oldest first. Each attempt passes the records on to the next.
   */
  records: Map<string, InnerRecord> | undefined
  /**
   * Set for an inner call that has an `InnerRecord`. It receives each checkpoint, and stores it at once if `flush` is
   * set.
   */
  onCheckpoint: ((checkpoint: unknown, flush: boolean) => Effect.Effect<void>) | undefined
  /** Whether the call is a POST or a PATCH that is not safe to repeat. */
  nonIdempotent = false
  /** Whether the call has given its own `idempotencyKey`. */
  hasOwnKey = false
  /** The fiber that runs the handler, once the attempt has started. */
  fiber: Fiber.Fiber<unknown, unknown> | undefined
  /** Ends the supervisor's latest wait for this attempt. It is undefined before the first wait. */
  wake: (() => void) | undefined
  /** Set once the attempt has been told to stop from outside, as by a cancellation. */
  isStopped = false
  /** Set if the attempt did not stop in time after being interrupted. */
  isAbandoned = false
  /** The newest checkpoint that this attempt sent. */
  sent: unknown
  /** The feed values that the newest checkpoint covers. That checkpoint may come from an earlier attempt. */
  fedAtCheckpoint: Fed | undefined
  beats = 0
  /** When the attempt started and when it last beat, on the monotonic clock. The start counts as the first beat. */
  beganAt = 0
  lastBeatAt = 0
  /** Whether the attempt has made an inner call. */
  hasCalled = false
  /** Whether the attempt has written to a feed of its run. */
  hasFed = false
  /**
   * The reason behind each error of an inner call, so that an error which the handler passes on keeps its
   * classification.
   */
  innerReasons: WeakMap<object, Reason> | undefined
  listener: BeatListener | undefined
  run: AttemptRun | undefined
  /** The worker's set of unreported files, if the worker keeps such a set. */
  unreported: Unreported | undefined
  /** The name of the limit that the attempt runs under. */
  limit: string | undefined
  /** Whether a worker had started an earlier attempt and handed it over. A handover does not raise `number`. */
  wasHandedOver = false
  /** Set if an earlier attempt may have acted under the call's key. No attempt acted before this time. */
  firstTriedAt: number | undefined
  /** The heartbeat timeout in milliseconds, if there is one. */
  heartbeatTimeout: number | undefined
  /** Set while the attempt waits for its caller. That wait does not count against its heartbeat timeout. */
  isHeldUp = false
  /** The longest time for which the event loop was seen to be blocked. */
  stall = 0
  /** The inner calls that wait for a pause to end, when that wait began, and the milliseconds of earlier such waits. */
  #paused: { readonly calls: Set<{ readonly activity: string }>; since: number; before: number } | undefined

  constructor(
    options: Pick<LiveAttempt, "clock" | "number" | "checkpoint" | "atMostOnce" | "limit" | "closeAt"> & {
      readonly call: CallKeys
    }
  ) {
    this.number = options.number
    this.earlierCheckpoint = options.checkpoint
    this.atMostOnce = options.atMostOnce
    this.clock = options.clock
    this.closeAt = options.closeAt
    this.limit = options.limit
    this.#call = options.call
    this.#dueAt = options.clock.currentTimeMillisUnsafe()
  }

  /**
   * A handler that never reads its checkpoint starts over. So the keys of inner calls continue from the checkpoint only
   * once it is read.
   */
  get checkpoint(): Option.Option<unknown> {
    const hasMovedOn = this.sent !== undefined && this.#innerKeys !== undefined
    if (!this.#hasResumed && !hasMovedOn && this.earlierKeys !== undefined)
      this.#innerKeys = new InnerKeys(this.earlierKeys)
    this.#hasResumed = true
    if (Option.isNone(this.#given)) this.#given = Option.map(this.earlierCheckpoint, copyData)
    return this.#given
  }

  /** Drops every checkpoint so far, so that the work starts over. */
  forgetCheckpoints(): void {
    this.earlierCheckpoint = this.#given = Option.none()
    this.sent = undefined
  }

  get writes(): Writes {
    return (this.#writes ??= new Writes(this.outer?.writes))
  }

  /** Whether a retry would repeat a POST or a PATCH that may have taken effect. */
  get isUnrepeatable(): boolean {
    return this.#writes?.mayHaveActed ?? false
  }

  /**
   * Notes that a `nonIdempotent` request is about to be sent. For an inner call the fact is stored first, in case this
   * worker then dies.
   */
  beforeWrite(): Effect.Effect<void> {
    if (!this.nonIdempotent) return Effect.void
    return Effect.suspend(() => {
      this.writes.send()
      const outermost = outerAttempts(this).at(-1)
      return outermost?.listener ? outermost.heartbeat(undefined, { flush: true }) : Effect.void
    })
  }

  /** Notes that the handler has succeeded. */
  succeed(): void {
    this.#writes?.succeed()
  }

  start(): void {
    this.#startedAt = this.clock.currentTimeMillisUnsafe()
    this.beganAt = this.lastBeatAt = monotonicMillis(this.clock)
  }

  /** Notes that an inner call waits for a pause to end, and returns the function to call when the wait is over. */
  waitForPause(activity: string): () => void {
    const [paused, call] = [(this.#paused ??= { calls: new Set(), since: 0, before: 0 }), { activity }]
    if (paused.calls.size === 0) paused.since = monotonicMillis(this.clock)
    paused.calls.add(call)
    return () => {
      paused.calls.delete(call)
      if (paused.calls.size > 0) return
      paused.before += Math.ceil(monotonicMillis(this.clock) - paused.since)
      this.beat()
      this.wake?.()
    }
  }

  /** How long inner calls have waited for pauses, and the activity that a call waits for now. */
  get paused(): Progress["paused"] {
    if (this.#paused === undefined) return undefined
    const [call] = this.#paused.calls
    return { before: this.#paused.before, ...call }
  }

  /** Makes the supervisor interrupt the attempt. */
  stop(): void {
    this.isStopped = true
    this.wake?.()
  }

  /** The attempt's times, if it ends now. */
  get timing(): AttemptTiming {
    const endedAt = this.clock.currentTimeMillisUnsafe()
    return this.#startedAt === undefined
      ? { number: this.number, dueAt: this.#dueAt, endedAt }
      : { number: this.number, dueAt: this.#dueAt, startedAt: this.#startedAt, endedAt }
  }

  /** Whether the attempt has ended or been abandoned. Its heartbeats are then ignored. */
  get #isOver(): boolean {
    return this.isAbandoned || this.fiber?.pollUnsafe() !== undefined
  }

  /**
   * Adopts the attempt of an inner call. Its heartbeats then count for this attempt too, and it runs under this
   * attempt's limit.
   */
  adopt(inner: LiveAttempt, activity: string): void {
    this.hasCalled = true
    if (inner.atMostOnce && !this.atMostOnce)
      throw new Error(`Activity "${activity}" is atMostOnce, so the activity that calls it must be atMostOnce too.`)
    inner.listener = this
    inner.run = this.run
    inner.limit = this.limit ?? inner.limit
  }

  /** For an inner call, the attempt that made the call. */
  get outer(): LiveAttempt | undefined {
    return this.listener instanceof LiveAttempt ? this.listener : undefined
  }

  get idempotencyKey(): string {
    return this.#call.idempotencyKey
  }

  get callKey(): string {
    return this.#call.callKey
  }

  /** The checkpoint for the next attempt. */
  get latest(): Option.Option<unknown> {
    return this.sent === undefined ? this.earlierCheckpoint : Option.some(this.sent)
  }

  /** The keys that inner calls had taken at the checkpoint `latest`. */
  get latestKeys(): TakenKeys | undefined {
    return this.sent === undefined ? this.earlierKeys : this.#innerKeys?.taken
  }

  /** When the attempt last beat, on the wall clock. */
  get lastBeatTime(): number {
    return Math.round(this.clock.currentTimeMillisUnsafe() - (monotonicMillis(this.clock) - this.lastBeatAt))
  }

  /** The facts that are recorded when the attempt ends. */
  get observed(): Observed {
    return {
      ...(this.beats > 0 && { beats: this.beats, lastBeatAt: this.lastBeatTime }),
      ...(this.stall >= shortestStall && { stall: Math.round(this.stall) }),
      ...(this.isUnrepeatable && { unrepeatable: true }),
      ...(this.hasFed && { fed: true })
    }
  }

  readonly heartbeat = (given?: unknown, options?: HeartbeatOptions): Effect.Effect<void> =>
    Effect.withFiber((fiber) => {
      checkOptionNames("A heartbeat", options, heartbeatOptionNames)
      if (this.#isOver) return options?.flush ? Effect.interrupt : Effect.void
      // The checkpoint is copied because it is encoded later. By then the handler may have changed it to describe
      // unfinished work.
      const checkpoint = copyData(given)
      const mustFlush = checkpoint !== undefined && this.#noteCheckpoint(checkpoint, fiber)
      this.beat()
      if (checkpoint !== undefined && this.onCheckpoint) return this.onCheckpoint(checkpoint, options?.flush ?? false)
      return ((options?.flush || mustFlush) && this.listener?.flush) || Effect.void
    })

  /**
   * Notes a checkpoint, and returns whether it must be stored at once. An unchanged checkpoint covers no further inner
   * call or feed value.
   */
  #noteCheckpoint(checkpoint: unknown, fiber: Fiber.Fiber<unknown, unknown>): boolean {
    const before = this.sent === undefined ? Option.getOrUndefined(this.earlierCheckpoint) : this.sent
    this.sent = checkpoint
    // The same instance of a class may have been changed in place.
    const isSame = (): boolean => (checkpoint === before ? typeof before !== "object" : isSameData(checkpoint, before))
    if (!(this.hasCalled || this.hasFed) || isSame()) return false
    // A handler that never reads its checkpoint writes all its feed values again.
    if (this.#hasResumed) this.fedAtCheckpoint = this.listener?.fed
    if (!this.hasCalled) return false
    this.#writes?.checkpoint()
    return this.#innerKeys?.checkpoint(fiber) ?? false
  }

  beat(): void {
    if (this.#isOver) return
    this.beats++
    this.lastBeatAt = monotonicMillis(this.clock)
    this.listener?.beat()
  }

  feedWriter(): FeedWriter | "over" | undefined {
    const writer = this.#isOver ? "over" : this.listener?.feedWriter()
    this.hasFed ||= writer !== undefined
    return writer
  }

  /** The keys of a call that a fiber makes inside this attempt. */
  innerKeys(fingerprint: string, fiber: Fiber.Fiber<unknown, unknown>): LocalKeys {
    const keys = (this.#innerKeys ??= new InnerKeys())
    const taken = keys.take(fingerprint, fiber)
    const suffix = `-${fingerprint}-${taken.ordinal}`
    return {
      idempotencyKey: this.idempotencyKey + suffix,
      callKey: this.callKey + suffix,
      isRepeat: taken.isRepeat === true,
      end: (hasFinished) => keys.end(taken, hasFinished)
    }
  }
}

/** New keys for a call that is not an inner call. */
export const newKeys = (context: Context.Context<never>): CallKeys => {
  const callKey = uniqueId(context)
  return { idempotencyKey: callKey, callKey }
}

/** The attempts that a call is made inside of, innermost first. */
export const outerAttempts = ({ outer }: LiveAttempt): Array<LiveAttempt> =>
  outer ? [outer, ...outerAttempts(outer)] : []

/** The attempt that a fiber belongs to, if it is inside one. */
export const attemptIn = (context: Context.Context<never>): LiveAttempt | undefined =>
  Context.getOrUndefined(context, CurrentAttempt) as LiveAttempt | undefined
