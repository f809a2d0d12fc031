import * as Effect from "effect/Effect"
import { standBack } from "../../decider/unreadable.ts"
import { keyIdOf, lacksKey } from "../../model/sealed.ts"
import { Recovery } from "../client/Recovery.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { Store, type TaskRow } from "../store/Store.ts"
import { Self } from "./Self.ts"
import { Wakeups } from "./Wakeups.ts"

const needs = Effect.all({
  recovery: Recovery,
  self: Self.Service,
  store: Store,
  time: StoreTime,
  wakeups: Wakeups
})

/** Leaves tasks to other workers when this worker cannot read them. */
export class LeftToOthers {
  static readonly make = Effect.map(needs, (parts) => new LeftToOthers(parts))
  readonly #parts: Effect.Success<typeof needs>
  /** By activity: the time until which this worker claims none of its tasks. */
  readonly #until = new Map<string, number>()
  /** The missing encryption keys that have been logged. */
  readonly #lackedKeys = new Set<string>()

  constructor(parts: Effect.Success<typeof needs>) {
    this.#parts = parts
  }

  /** The activities whose tasks the worker claims at present. */
  get claimable(): ReadonlyArray<string> {
    const { time, wakeups } = this.#parts
    const { handles } = this.#parts.self
    if (this.#until.size === 0) return handles.activities
    const now = time.now()
    for (const [activity, until] of this.#until) {
      if (until > now) wakeups.poll.at(until)
      else this.#until.delete(activity)
    }
    return handles.activities.filter((activity) => !this.#until.has(activity))
  }

  /** Leaves an activity's tasks to other workers for `standBack` milliseconds. */
  add(activity: string): void {
    const { time, wakeups } = this.#parts
    const until = time.now() + standBack
    this.#until.set(activity, until)
    wakeups.poll.at(until)
  }

  /** Finds a live worker that has the encryption key of a task. The task is handed to it, so the run is not parked. */
  heirOf(task: TaskRow): Effect.Effect<string | undefined> {
    const { recovery, self, store } = this.#parts
    if (store.encryption === undefined || task.pin !== null || !lacksKey(task.spec)) return Effect.undefined
    const key = keyIdOf(task.spec)
    return Effect.tap(recovery.retryForever(store.encryption.heirOfTask(task)), (heir) => {
      if (heir === undefined || this.#lackedKeys.has(key)) return Effect.void
      this.#lackedKeys.add(key)
      return Effect.logWarning(
        `Worker "${self.identity}" lacks the key "${key}", so it hands tasks to those that have it.`
      )
    })
  }
}
