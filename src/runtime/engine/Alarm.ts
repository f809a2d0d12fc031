import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

/** Wakes a loop at the earliest time that anyone has asked for. While nobody has, it holds no timer. */
export class Alarm {
  readonly #clock: Clock.Clock
  readonly #moved = Latch.makeUnsafe()
  #at = -Infinity

  /** It starts out ringing. */
  constructor(clock: Clock.Clock) {
    this.#clock = clock
  }

  /** Rings at a time, or now. `null` is never. */
  ring(at: number | null = -Infinity): void {
    if (at === null || at >= this.#at) return
    this.#at = at
    this.#moved.openUnsafe()
  }

  /** Each ring lets one waiting fiber through. */
  readonly wait: Effect.Effect<void> = Effect.suspend(() => {
    const left = this.#at - this.#clock.currentTimeMillisUnsafe()
    if (left <= 0) {
      this.#at = Infinity
      return Effect.void
    }
    this.#moved.closeUnsafe()
    const moved = left === Infinity ? this.#moved.await : Effect.timeoutOption(this.#moved.await, Math.ceil(left))
    // The yield lets whoever rang finish first, so that one wake-up serves all its rings.
    return Effect.andThen(moved, Effect.andThen(Effect.yieldNow, this.wait))
  })
}
