import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

/**
 * The first wait, in milliseconds, for a commit that cannot be observed, and the factor by which each further wait
 * grows.
 */
const [shortestWait, growth] = [10, 1.25]

/** Repeats a pass at an interval, and sooner on request. */
export class Polling {
  readonly #woken = Latch.makeUnsafe()
  #wait = Infinity

  /** Requests a pass at once, or after the pass that is under way. */
  now(): void {
    this.#woken.openUnsafe()
  }

  /**
   * Requests passes at short intervals, which grow back to the usual interval. Frequent calls cause no extra passes.
   */
  soon(): void {
    if (this.#wait > 2 * shortestWait) this.now()
    this.#wait = shortestWait / growth
  }

  /** Makes passes for ever, at most `interval` milliseconds apart. */
  run(interval: number, pass: Effect.Effect<unknown>): Effect.Effect<never> {
    const wait = Effect.suspend(() =>
      Effect.timeoutOption(this.#woken.await, Math.ceil(Math.min((this.#wait *= growth), interval)))
    )
    return Effect.forever(Effect.all([this.#woken.close, pass, wait]))
  }
}
