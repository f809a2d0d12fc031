import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import { monotonicMillis } from "../../../internal/duration.ts"
import { uniqueId } from "../../../internal/ids.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { Store } from "../store/Store.ts"

/** If the wall clock jumps by more than this against the monotonic clock, it has been set or its machine has slept. */
export const smallestStep = 250

/** How long a measurement of the store's clock is trusted. */
const trustedFor = 5000

/**
 * The store's time as this process knows it: the local wall clock minus the measured skew. A jump of the wall clock
 * changes the skew, and not this time.
 */
export class MeasuredTime {
  readonly clock: Clock.Clock
  /** The monotonic time at which the local clock or the store's clock last jumped. */
  steppedAt = -Infinity
  readonly #local: Clock.Clock
  /** Absent if the store has no clock of its own. */
  readonly #storeNow: Store["now"]
  readonly #context: Context.Context<never>
  #keys = 0
  #skew = 0
  /** How far the wall clock is ahead of the monotonic clock. */
  #lead: number
  #isMeasured = false
  #trustedUntil = -Infinity
  #measuring: Fiber.Fiber<void, StoreError> | undefined

  constructor(store: Store, context: Context.Context<never>) {
    const local = (this.#local = Context.get(context, Clock.Clock))
    this.#storeNow = store.now
    this.#lead = local.currentTimeMillisUnsafe() - monotonicMillis(local)
    const millis = (): number => this.#wall() - this.#skew
    const nanos = (): bigint => BigInt(millis()) * 1_000_000n
    this.clock = this.#storeNow
      ? {
          currentTimeMillisUnsafe: millis,
          currentTimeMillis: Effect.sync(millis),
          currentTimeNanosUnsafe: nanos,
          currentTimeNanos: Effect.sync(nanos),
          monotonicTimeNanosUnsafe: () => local.monotonicTimeNanosUnsafe(),
          monotonicTimeNanos: local.monotonicTimeNanos,
          sleep: (duration) => local.sleep(duration)
        }
      : local
    this.#context = Context.add(context, Clock.Clock, this.clock)
  }

  now(): number {
    return this.clock.currentTimeMillisUnsafe()
  }

  /** Makes the key of a run or a worker. A key contains the time, and sorts after the previous key. */
  readonly nextKey = (): string => uniqueId(this.#context, this.#keys++)

  /** How far this process's wall clock is ahead of the store's, in milliseconds. */
  get skew(): number {
    if (this.#storeNow) this.#wall()
    return this.#skew
  }

  /** Whether the skew has to be measured before the time is relied on. */
  get isStale(): boolean {
    if (this.#storeNow === undefined) return false
    this.#wall()
    return monotonicMillis(this.#local) >= this.#trustedUntil
  }

  /** Measures the skew. Concurrent callers share one read. */
  readonly measure: Effect.Effect<void, StoreError> = Effect.withFiber(({ context }) => {
    if (this.#storeNow === undefined) return Effect.void
    if (this.#measuring === undefined || this.#measuring.pollUnsafe() !== undefined)
      this.#measuring = Effect.runForkWith(context)(this.#read(this.#storeNow))
    return Fiber.join(this.#measuring)
  })

  /**
   * The store reads its clock at some moment of the round trip. The skew changes by the least amount that agrees with
   * that.
   */
  #read(storeNow: NonNullable<Store["now"]>): Effect.Effect<void, StoreError> {
    const before = this.clock.currentTimeMillisUnsafe()
    const { steppedAt } = this
    return Effect.map(storeNow(), (time) => {
      const after = this.clock.currentTimeMillisUnsafe()
      const error = Math.round(Math.max(0, before - time) + Math.min(0, after - time))
      const now = monotonicMillis(this.#local)
      this.#skew += error
      this.#lead = this.#local.currentTimeMillisUnsafe() - now
      if (this.steppedAt === steppedAt) this.#trustedUntil = now + trustedFor
      if (this.#isMeasured && Math.abs(error) > smallestStep) this.steppedAt = now
      this.#isMeasured = true
    })
  }

  /**
   * Reads the wall clock, and adds any jump to the skew. Only the store can say whether that time has really passed.
   */
  #wall(): number {
    const wall = this.#local.currentTimeMillisUnsafe()
    const now = monotonicMillis(this.#local)
    const step = Math.round(wall - now - this.#lead)
    if (Math.abs(step) > smallestStep) {
      this.#lead += step
      this.#skew += step
      this.#trustedUntil = -Infinity
      this.steppedAt = now
    }
    return wall
  }
}

/** Every time that is stored, or compared with a stored time, comes from this service. */
export class StoreTime extends Context.Service<StoreTime, MeasuredTime>()("effect-pulse/StoreTime") {
  static readonly layer: Layer.Layer<StoreTime, never, Store> = Layer.effect(
    StoreTime,
    Effect.map(Effect.context<Store>(), (context) => new MeasuredTime(Context.get(context, Store), context))
  )
}
