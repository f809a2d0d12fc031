import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { Store } from "../store/Store.ts"
import { inPages } from "./Waiters.ts"

interface Follower {
  readonly key: string
  readonly position: number
  readonly moved: Deferred.Deferred<void, StoreError>
}

/** A step causes no notice, so followed runs are read this often. */
const interval = "100 millis"

/** The fibers in this process that wait for a run's next event. They share each read. */
export class Followers {
  readonly #all = new Set<Follower>()
  readonly #positions: Store["positions"]
  #isReading = false

  constructor(positions: Store["positions"]) {
    this.#positions = positions
  }

  /** Waits until the run has an event at this position, has ended or is gone. */
  await(key: string, position: number): Effect.Effect<void, StoreError> {
    return Effect.withFiber(({ context }) => {
      const follower: Follower = { key, position, moved: Deferred.makeUnsafe() }
      this.#all.add(follower)
      if (!this.#isReading) Effect.runForkWith(context)(this.#readWhileFollowed())
      return Effect.ensuring(
        Deferred.await(follower.moved),
        Effect.sync(() => this.#all.delete(follower))
      )
    })
  }

  #readWhileFollowed(): Effect.Effect<void> {
    this.#isReading = true
    return Effect.gen({ self: this }, function* () {
      for (yield* Effect.sleep(interval); this.#all.size > 0; yield* Effect.sleep(interval))
        yield* inPages([...this.#all], (page) => this.#read(page))
      this.#isReading = false
    })
  }

  #read(page: ReadonlyArray<Follower>): Effect.Effect<void> {
    return Effect.matchCause(this.#positions(page.map(({ key }) => key)), {
      onFailure: (cause) => page.forEach(({ moved }) => Deferred.doneUnsafe(moved, Effect.failCause(cause))),
      onSuccess(positions) {
        for (const { key, moved, position } of page)
          if (positions.get(key) !== position) Deferred.doneUnsafe(moved, Effect.void)
      }
    })
  }
}
