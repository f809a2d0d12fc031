import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

/** The first wait in milliseconds for a commit that cannot be observed, and by how much each further wait grows. */
const [shortestWait, growth] = [10, 1.25]

/** Repeats a pass at an interval, and sooner when it is told to. */
export class Polling {
  readonly #woken = Latch.makeUnsafe()
  #wait = Infinity

  /** Has a pass made at once, or after the one that is under way. */
  now(): void {
    this.#woken.openUnsafe()
  }

  /** Has passes made at short intervals, which grow to the usual one. Calls that keep coming cause no more passes than that. */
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
