import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { monotonicMillis } from "../../../internal/duration.ts"
import { smallestStep } from "./StoreTime.ts"

/** Wakes a loop at the earliest time that anyone has asked for. It holds no timer while no time is asked for. */
export class Wakeup {
  readonly #clock: Clock.Clock
  readonly #moved = Latch.makeUnsafe()
  /** A new `Wakeup` is due, so that its loop runs once at the start. */
  #dueAt = -Infinity
  /** How far the clock was ahead of the monotonic clock at the last check. */
  #lead = -Infinity

  constructor(clock: Clock.Clock) {
    this.#clock = clock
  }

  now(): void {
    this.at(-Infinity)
  }

  /** Asks for a wake-up at a time. `null` asks for none. */
  at(time: number | null): void {
    if (time === null || time >= this.#dueAt) return
    this.#dueAt = time
    this.#moved.openUnsafe()
  }

  /** Each wake-up lets one waiting fiber through. */
  readonly wait: Effect.Effect<void> = Effect.suspend(() => {
    const now = this.#clock.currentTimeMillisUnsafe()
    const left = this.#dueAt - now
    const lead = now - monotonicMillis(this.#clock)
    // After the clock is set back, a time that meant "in a second" is far off. So the loop runs now and asks again.
    const wasSetBack = lead < this.#lead - smallestStep
    this.#lead = lead
    if (left <= 0 || wasSetBack) {
      this.#dueAt = Infinity
      return Effect.void
    }
    this.#moved.closeUnsafe()
    const moved = left === Infinity ? this.#moved.await : Effect.timeoutOption(this.#moved.await, Math.ceil(left))
    // Yielding lets the fiber that asked finish first, so that one wake-up serves all its requests.
    return Effect.andThen(moved, Effect.andThen(Effect.yieldNow, this.wait))
  })
}
