import type * as Clock from "effect/Clock"
import { monotonicMillis } from "../../../internal/duration.ts"
import type { WorkerSettings } from "../../contract/workerOptions.ts"
import type { Wakeup } from "../client/Wakeup.ts"

/** Limits a worker's attempts. Starting one takes a slot, and a token from a bucket that fills at `ratePerSecond`. */
export class Slots {
  readonly #clock: Clock.Clock
  readonly #wakeup: Wakeup
  readonly #perMilli: number
  /** Timers are coarse, so a high rate needs room for ten milliseconds' worth. */
  readonly #capacity: number
  #free: number
  #tokens: number
  #filledAt: number
  #wanted = false
  #backlog = false
  /** How often it has been told of a task. */
  #queued = 0

  constructor({ concurrency, ratePerSecond }: WorkerSettings, clock: Clock.Clock, wakeup: Wakeup) {
    this.#clock = clock
    this.#wakeup = wakeup
    this.#free = concurrency
    this.#perMilli = ratePerSecond / 1000
    this.#tokens = this.#capacity = Math.max(1, ratePerSecond / 100)
    this.#filledAt = monotonicMillis(clock)
  }

  /** Whether tasks may be waiting in the store. If so, a new task must queue behind them. */
  get backlog(): boolean {
    return this.#backlog
  }

  /** Takes up to `most` slots, and says how many. */
  take(most: number): number {
    const taken = Math.min(most, this.#free, Math.floor(this.#fill() + 1e-9))
    this.#free -= taken
    this.#tokens -= taken
    return taken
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

  /** A task waits in the store. Without a free slot there is no point in looking, but new tasks must not pass it. */
  onQueued(): void {
    this.#queued++
    if (this.#free === 0) this.#backlog = true
    this.wakeWhenFree()
  }

  /** A claim begins. Call what this gives with whether it has left tasks for lack of slots. */
  onClaim(): (hasLeftTasks: boolean) => void {
    const queued = this.#queued
    return (hasLeftTasks) => void (this.#backlog = hasLeftTasks || (this.#backlog && this.#queued > queued))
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
