// A watchdog's timer. On the real clock it is a plain timeout, which is a fraction of the size of a sleeping fiber.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { shortestStall } from "../errors/observed.ts"
import { monotonicMillis } from "./attempt.ts"

/** Something that sets timers. */
export interface Timers {
  /** Calls back after some milliseconds, unless the function that it gives is called first. */
  set(context: Context.Context<never>, millis: number, ring: () => void): () => void
  /** The longest time for which the event loop has been blocked since a time on the monotonic clock, as far as is known. */
  stallSince(time: number): number
}

const realClock = Context.get(Context.empty(), Clock.Clock)

/** While any timer is set, a pulse measures how late the event loop is. */
class RealTimers implements Timers {
  #pending = 0
  #pulseDueAt: number | undefined
  /** The last few stalls. */
  #stalls: Array<{ readonly millis: number; readonly endedAt: number }> = []

  set(_: Context.Context<never>, millis: number, ring: () => void): () => void {
    let isSet = true
    const clear = (): void => {
      if (isSet) this.#pending--
      isSet = false
      clearTimeout(timer)
    }
    // A longer timeout would fire at once. A watchdog that is woken early goes back to sleep.
    const timer = setTimeout(() => (clear(), ring()), Math.min(millis, 2 ** 31 - 1))
    this.#pending++
    if (this.#pulseDueAt === undefined) this.#pulse()
    return clear
  }

  stallSince(time: number): number {
    const current = monotonicMillis(realClock) - (this.#pulseDueAt ?? Infinity)
    return Math.max(
      0,
      current,
      ...this.#stalls.flatMap(({ endedAt, millis }) => (endedAt > time ? Math.min(millis, endedAt - time) : []))
    )
  }

  #pulse(): void {
    const now = monotonicMillis(realClock)
    const millis = now - (this.#pulseDueAt ?? now)
    if (millis >= shortestStall) this.#stalls = [...this.#stalls.slice(-9), { millis, endedAt: now }]
    this.#pulseDueAt = this.#pending > 0 ? now + shortestStall : undefined
    if (this.#pending > 0) setTimeout(() => this.#pulse(), shortestStall)
  }
}

const real = new RealTimers()

const onOtherClock: Timers = {
  set(context, millis, ring) {
    const fiber = Effect.runForkWith(context)(Context.get(context, Clock.Clock).sleep(Duration.millis(millis)))
    const stopListening = fiber.addObserver(ring)
    return () => {
      stopListening()
      fiber.interruptUnsafe()
    }
  },
  stallSince: () => 0
}

/** The timers of a clock. */
export const timersOf = (clock: Clock.Clock): Timers => (clock === realClock ? real : onOtherClock)
