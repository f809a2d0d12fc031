import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Semaphore from "effect/Semaphore"
import { covers } from "../../contract/pauses.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { InnerPauses } from "../../supervisor/innerPauses.ts"
import { isInForce } from "../store/pauses.ts"
import { Store } from "../store/Store.ts"
import { Self } from "./Self.ts"
import { Wakeups } from "./Wakeups.ts"

const needs = Effect.all({ self: Self.Service, store: Store, wakeups: Wakeups })

/**
 * The pauses of a worker's task list. The worker reads them as it gains its lease, at a notice, and after each renewal.
 */
export class Pauses {
  static readonly Service = Context.Service<Pauses>("effect-pulse/worker/Pauses")
  static readonly layer = Layer.effect(
    Pauses.Service,
    Effect.map(needs, (parts) => new Pauses(parts))
  )
  ids: ReadonlyArray<string> = []
  /** The worker's activities that are paused. */
  activities: ReadonlyArray<string> = []
  readonly inner: InnerPauses
  /** Reads the pauses again. Reads go one at a time, so that an older answer never replaces a newer one. */
  readonly read: Effect.Effect<void, StoreError>
  #reads = 0
  /** By activity: the number of the latest read that found it paused. */
  readonly #lastPaused = new Map<string, number>()

  constructor({ self: { handles, settings }, store, wakeups }: Effect.Success<typeof needs>) {
    const { taskList } = settings
    /** The activities that are paused by name, each with a latch that opens when its pause ends. */
    const named = new Map<string, Latch.Latch>()
    this.inner = {
      allows: (activity) => !named.has(activity),
      isPaused: (activity) => Effect.sync(() => named.has(activity)),
      awaitChange: (activity) => Effect.suspend(() => named.get(activity)?.await ?? Effect.void)
    }
    const read = Effect.map(Effect.suspend(store.pauses), (all) => {
      const pauses = all.filter((pause) => isInForce(pause) && pause.taskList === taskList)
      if (this.ids.some((id) => !pauses.some((pause) => pause.id === id))) wakeups.poll.now()
      this.ids = pauses.map(({ id }) => id).sort()
      this.activities = handles.activities.filter((name) => pauses.some((pause) => covers(pause, taskList, name)))
      this.#reads++
      for (const name of this.activities) this.#lastPaused.set(name, this.#reads)
      const own = this.activities.filter((name) => pauses.some(({ activity }) => activity === name))
      for (const name of own) if (!named.has(name)) named.set(name, Latch.makeUnsafe())
      for (const [name, latch] of named) if (!own.includes(name) && named.delete(name)) latch.openUnsafe()
    })
    this.read = Semaphore.makeUnsafe(1).withPermit(read)
  }

  covers(activity: string): boolean {
    return this.activities.includes(activity)
  }

  /** Returns a function that says whether an activity has been found paused since this call, even if it no longer is. */
  sinceNow(): (activity: string) => boolean {
    const reads = this.#reads
    return (activity) => (this.#lastPaused.get(activity) ?? 0) > reads
  }
}
