import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

/**
 * Orders the cancellations and terminations that are under way together, as in a bulk call. A parent that heard of its
 * child's end before its own end would treat it as a failure, and run its fallback.
 */
export class ParentsFirst {
  readonly #underWay = new Map<string, Latch.Latch>()

  /** Runs a change to the run with this key. Changes to the run's children wait until it is done. */
  during<A, E, R>(key: string | undefined, change: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    if (key === undefined) return change
    return Effect.acquireUseRelease(
      Effect.sync(() => this.#underWay.set(key, Latch.makeUnsafe()).get(key)!),
      () => change,
      (done) => Effect.suspend(() => (this.#underWay.get(key) === done && this.#underWay.delete(key), done.open))
    )
  }

  /** Waits until no change to the parent with this key is under way. */
  awaitParent(key: string | undefined): Effect.Effect<void> {
    return (key === undefined ? undefined : this.#underWay.get(key)?.await) ?? Effect.void
  }
}
