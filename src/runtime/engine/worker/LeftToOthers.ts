import * as Effect from "effect/Effect"
import { standBack } from "../../decider/unreadable.ts"
import { keyOf, lacksKey } from "../../model/sealed.ts"
import { Recovery } from "../client/Recovery.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { Store, type TaskRow } from "../store/Store.ts"
import { Fibers } from "./Fibers.ts"
import { Self } from "./Self.ts"
import { Wakeups } from "./Wakeups.ts"

const needs = Effect.all({
  fibers: Fibers.Service,
  recovery: Recovery,
  self: Self.Service,
  store: Store,
  time: StoreTime,
  wakeups: Wakeups
})

/** The activities whose tasks a worker leaves to other workers, because it could not read one of them. */
export class LeftToOthers {
  static readonly make = Effect.map(needs, (parts) => new LeftToOthers(parts))
  readonly #parts: Effect.Success<typeof needs>
  /** Until when each is left. */
  readonly #until = new Map<string, number>()
  /** Those that are left for as long as another worker has a key, with that key. */
  readonly #lackedKeys = new Map<string, string>()

  constructor(parts: Effect.Success<typeof needs>) {
    this.#parts = parts
  }

  /** The activities whose tasks the worker claims now. */
  get claimable(): ReadonlyArray<string> {
    const { time, wakeups } = this.#parts
    const { handles } = this.#parts.self
    if (this.#until.size === 0) return handles.activities
    const now = time.now()
    for (const [activity, until] of this.#until) {
      const key = this.#lackedKeys.get(activity)
      if (until > now) wakeups.poll.at(until)
      else if (key === undefined) this.#until.delete(activity)
      else this.#parts.fibers.fork(Effect.asVoid(this.#leaveIfServed(activity, key)))
    }
    return handles.activities.filter((activity) => !this.#until.has(activity))
  }

  /** Leaves an activity's tasks to others for a moment. */
  add(activity: string): void {
    const { time, wakeups } = this.#parts
    const until = time.now() + standBack
    this.#until.set(activity, until)
    wakeups.poll.at(until)
  }

  /**
   * Says whether a live worker has the key that a task needs, and can read all that this one can. The task's activity is then
   * left to that worker for as long as it lives, so the task needs neither a wait nor a parked run.
   */
  leaveToKeyHolder({ activity, pin, spec }: TaskRow): Effect.Effect<boolean> {
    return pin === null && lacksKey(spec) ? this.#leaveIfServed(activity, keyOf(spec)) : Effect.succeed(false)
  }

  #leaveIfServed(activity: string, key: string): Effect.Effect<boolean> {
    const { recovery, store } = this.#parts
    const { identity, settings } = this.#parts.self
    if (store.keys === undefined) return Effect.succeed(false)
    this.add(activity)
    return Effect.tap(recovery.retryForever(store.keys.hasStandIn(settings.taskList, activity, key)), (isServed) => {
      const wasLeft = this.#lackedKeys.delete(activity)
      if (!isServed) return Effect.void
      this.#lackedKeys.set(activity, key)
      this.add(activity)
      return wasLeft
        ? Effect.void
        : Effect.logWarning(
            `Worker "${identity}" lacks the key "${key}", so it leaves "${activity}" to those that have it.`
          )
    })
  }
}
