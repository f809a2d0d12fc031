import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { monotonicMillis } from "../../../internal/duration.ts"
import { StoreTime } from "../client/StoreTime.ts"
import type { Wakeup } from "../client/Wakeup.ts"
import type { Rank } from "../store/queues.ts"
import type { Backlog, TaskRow } from "../store/Store.ts"
import { Self } from "./Self.ts"
import { Wakeups } from "./Wakeups.ts"

/** The more urgent of two backlogs, or their combination if they have the same priority. */
const merge = (a: Backlog | null, b: Backlog | null): Backlog | null => {
  if (a === null || b === null) return a ?? b
  const { fairness, priority } = a.priority <= b.priority ? a : b
  const hasSeveralKeys = a.priority === b.priority && a.fairness !== b.fairness
  return { priority, fairness: hasSeveralKeys ? null : fairness, hasWorkflows: a.hasWorkflows || b.hasWorkflows }
}

const needs = Effect.all({ self: Self.Service, time: StoreTime, wakeups: Wakeups })

/** Limits a worker's attempts. Each start takes a slot, and a token from a bucket that fills at `ratePerSecond`. */
export class Slots {
  static readonly Service = Context.Service<Slots>("effect-pulse/worker/Slots")
  static readonly layer = Layer.effect(
    Slots.Service,
    Effect.map(needs, (parts) => new Slots(parts))
  )
  readonly #clock: Clock.Clock
  readonly #wakeup: Wakeup
  readonly #perMilli: number
  /** The bucket's size. Timers are coarse, so at a high rate it holds the tokens of ten milliseconds. */
  readonly #capacity: number
  #free: number
  #tokens: number
  #filledAt: number
  #wanted = false
  #backlog: Backlog | null = null
  /** The work that notices have announced since the latest claim began. That claim may have missed it. */
  #announced: Backlog | null = null

  constructor({ self, time: { clock }, wakeups }: Effect.Success<typeof needs>) {
    const { concurrency, ratePerSecond } = self.settings
    this.#clock = clock
    this.#wakeup = wakeups.poll
    this.#free = concurrency
    this.#perMilli = ratePerSecond / 1000
    this.#tokens = this.#capacity = Math.max(1, ratePerSecond / 100)
    this.#filledAt = monotonicMillis(clock)
  }

  get free(): number {
    return this.#free
  }

  /** The most urgent work that may be waiting in the store for a slot. */
  get backlog(): Backlog | null {
    return this.#backlog
  }

  /**
   * Whether work of this rank may start without queueing. A run that is `inSlice` also overtakes work of its own rank.
   */
  isAhead({ fairness, priority }: Rank, inSlice: boolean): boolean {
    const backlog = this.#backlog
    if (backlog === null || priority < backlog.priority) return true
    return inSlice && priority === backlog.priority && fairness === backlog.fairness
  }

  /** Takes up to `most` slots, and returns how many it took. */
  take(most: number): number {
    const taken = Math.min(most, this.#free, Math.floor(this.#fill() + 1e-9))
    this.#free -= taken
    this.#tokens -= taken
    return taken
  }

  /**
   * Holds slots for urgent new tasks with a limit while they are being stored, so that less urgent work does not take
   * the slots first. Returns how many it took.
   */
  keepFor(tasks: ReadonlyArray<TaskRow>, now: number): number {
    const backlog = this.#backlog
    if (backlog === null) return 0
    const urgent = tasks.filter(
      ({ dueAt, limit, priority }) => limit !== null && dueAt <= now && priority < backlog.priority
    )
    return this.take(urgent.length)
  }

  /** Frees the slot of an attempt that has ended. */
  release(count = 1): void {
    this.#free += count
    if (this.#wanted) this.wakeWhenFree()
  }

  /** Gives back slots in which nothing started, with their tokens. */
  refund(count: number): void {
    this.#tokens += count
    this.release(count)
  }

  /**
   * Notes that a task waits in the store. Without a free slot a poll is useless, but new attempts must not overtake the
   * task.
   */
  onQueued({ fairness, priority }: Rank): void {
    if (this.#free === 0) {
      this.#announced = merge(this.#announced, { priority, fairness, hasWorkflows: false })
      this.#backlog = merge(this.#backlog, this.#announced)
    }
    this.wakeWhenFree()
  }

  beginClaim(): void {
    this.#announced = null
  }

  /** Notes the work that a claim has left in the store for lack of slots. */
  endClaim(left: Backlog | null): void {
    this.#backlog = merge(left, this.#announced)
  }

  /** Wakes a poller when an attempt next ends. */
  wakeOnRelease(): void {
    this.#wanted = true
  }

  /** Wakes a poller as soon as `take` would give a slot. */
  wakeWhenFree(): void {
    this.#wanted = this.#free === 0
    if (this.#wanted) return
    const wait = Math.max(0, 1 - 1e-9 - this.#fill()) / this.#perMilli
    this.#wakeup.at(this.#clock.currentTimeMillisUnsafe() + Math.ceil(wait))
  }

  #fill(): number {
    if (this.#capacity === Infinity) return Infinity
    const now = monotonicMillis(this.#clock)
    this.#tokens = Math.min(this.#capacity, this.#tokens + (now - this.#filledAt) * this.#perMilli)
    this.#filledAt = now
    return this.#tokens
  }
}
