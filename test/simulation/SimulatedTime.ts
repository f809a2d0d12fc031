// A clock and a scheduler that do nothing by themselves. The simulation's loop runs their tasks and fires their timers,
// so no step waits for the event loop, and real time decides nothing.
import { Duration, Effect, Scheduler } from "effect"
import { TimeQueue } from "../../src/internal/TimeQueue.ts"

export class SimulatedTime {
  now = 0
  #tasks = []
  #timers = new TimeQueue()

  scheduler = new Scheduler.MixedScheduler("async", (task) => {
    const entry = { task }
    this.#tasks.push(entry)
    return () => (entry.task = undefined)
  })

  /** Calls a function after some milliseconds, and gives another that cancels the call. */
  after(millis, action) {
    const timer = { action }
    if (millis < Infinity) this.#timers.set(timer, this.now + millis)
    return () => this.#timers.set(timer, null)
  }

  /** A Clock. Each of its timers wakes its fiber through `deliver`, which may hold that back. */
  clock(deliver = (wake) => wake()) {
    const millis = () => this.now
    const nanos = () => BigInt(Math.round(this.now * 1_000_000))
    const sleep = (length) =>
      Effect.callback((resume) => Effect.sync(this.after(length, () => deliver(() => resume(Effect.void)))))
    return {
      currentTimeMillisUnsafe: millis,
      currentTimeMillis: Effect.sync(millis),
      currentTimeNanosUnsafe: nanos,
      currentTimeNanos: Effect.sync(nanos),
      monotonicTimeNanosUnsafe: nanos,
      monotonicTimeNanos: Effect.sync(nanos),
      sleep: (duration) => (Duration.toMillis(duration) > 0 ? sleep(Duration.toMillis(duration)) : Effect.yieldNow)
    }
  }

  /** Runs every fiber until it waits. */
  settle() {
    while (this.#tasks.length > 0) for (const entry of this.#tasks.splice(0)) entry.task?.()
  }

  /** Moves to the next timer, and fires it. */
  jump() {
    const { at, item } = this.#timers.first
    this.#timers.set(item, null)
    this.now = at
    item.action()
  }
}
