import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Services } from "../client/services.ts"
import type { Lease } from "./Lease.ts"

/**
 * Counts a worker's calls that have lost a worker before. Such a call starts only once the worker's record says that it
 * runs one. If the worker then dies, that record excuses the jobs that had no task yet, so they lose no retry.
 */
export class LostCalls {
  readonly #lease: Lease
  #count = 0
  #isAnnounced = Latch.makeUnsafe()

  constructor(lease: Lease) {
    this.#lease = lease
  }

  /** Counts one more call. The returned Effect waits until the call may start. */
  add(): Effect.Effect<unknown, never, Services> {
    if (this.#count++ > 0) return this.#isAnnounced.await
    this.#isAnnounced = Latch.makeUnsafe()
    this.#lease.runsLostCall = true
    return Effect.andThen(this.#lease.announce(), this.#isAnnounced.open)
  }

  remove(): void {
    this.#lease.runsLostCall = --this.#count > 0
  }
}
