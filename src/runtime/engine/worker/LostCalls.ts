import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Services } from "../client/services.ts"
import type { Lease } from "./Lease.ts"

/**
 * Counts a worker's calls that have lost a worker before. None starts until the worker's record says that it runs such a
 * call. If the worker then dies, that record excuses the jobs that were too young to have a task.
 */
export class LostCalls {
  readonly #lease: Lease
  #count = 0
  #isAnnounced = Latch.makeUnsafe()

  constructor(lease: Lease) {
    this.#lease = lease
  }

  /** Counts one more call, and gives the wait until it may start. */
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
