import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { monotonicMillis } from "../../../internal/duration.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { Store } from "../store/Store.ts"

/** A clock that moves by more than this against the monotonic one has been set, or its machine has slept. */
export const smallestStep = 250

/** How long a measurement of the store's clock is trusted. */
const trustedFor = 5000

/**
 * The store's time, as this process knows it: its own wall clock, less the skew that it has measured. A step of that
 * wall clock changes the skew, and not the time.
 */
export class StoreTime {
  readonly clock: Clock.Clock
  /** When either clock was last seen to step, on the monotonic clock. */
  steppedAt = -Infinity
  readonly #local: Clock.Clock
  /** Absent if the local clock is the one that counts: the store is in this process, or a test moves the time. */
  readonly #store: Store | undefined
  #skew = 0
  /** How far the wall clock is ahead of the monotonic one. */
  #lead: number
  #isMeasured = false
  #trustedUntil = -Infinity
  #measuring: Fiber.Fiber<void, StoreError> | undefined

  constructor(store: Store, local: Clock.Clock) {
    this.#local = local
    this.#store = store.shared && !("stateUnsafe" in local) ? store : undefined
    this.#lead = local.currentTimeMillisUnsafe() - monotonicMillis(local)
    const millis = (): number => this.#wall() - this.#skew
    const nanos = (): bigint => BigInt(millis()) * 1_000_000n
    this.clock = this.#store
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
  }

  /** How far this process's wall clock is ahead of the store's, in milliseconds. */
  get skew(): number {
    if (this.#store) this.#wall()
    return this.#skew
  }

  /** Whether the skew has to be measured before the time is relied on. */
  get isStale(): boolean {
    if (this.#store === undefined) return false
    this.#wall()
    return monotonicMillis(this.#local) >= this.#trustedUntil
  }

  /** Measures the skew. Those who ask at the same time share one read. */
  readonly measure: Effect.Effect<void, StoreError> = Effect.withFiber(({ context }) => {
    if (this.#store === undefined) return Effect.void
    if (this.#measuring === undefined || this.#measuring.pollUnsafe() !== undefined)
      this.#measuring = Effect.runForkWith(context)(this.#read(this.#store))
    return Fiber.join(this.#measuring)
  })

  /** The store has read its clock at some moment of the round trip. The skew changes by the least that fits that. */
  #read(store: Store): Effect.Effect<void, StoreError> {
    const before = this.clock.currentTimeMillisUnsafe()
    const { steppedAt } = this
    return Effect.map(store.now(), (time) => {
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

  /** Reads the wall clock, and takes any step of it into the skew. Only the store can say whether time has passed. */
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
