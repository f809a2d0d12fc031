// A watchdog's timer. On the real clock it is a plain timeout, which is a fraction of the size of a sleeping fiber.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { monotonicMillis } from "../../internal/duration.ts"
import { shortestStall } from "../model/attempt.ts"

/** What a timer wakes. A process may hold very many, so this is an object and not a closure. */
export interface Sleeper {
  wake(): void
}

/** Something that sets timers. A sleeper has one at a time, and clears it once, whether or not it has fired. */
export interface Timers<Timer = unknown> {
  set(context: Context.Context<never>, millis: number, sleeper: Sleeper): Timer
  clear(timer: Timer): void
  /** The longest time for which the event loop has been blocked since a time on the monotonic clock, as far as is known. */
  stallSince(time: number): number
}

const realClock = Context.get(Context.empty(), Clock.Clock)

const wake = (sleeper: Sleeper): void => sleeper.wake()

/** While any timer is set, a pulse measures how late the event loop is. */
class RealTimers implements Timers<ReturnType<typeof setTimeout>> {
  #pending = 0
  #pulseDueAt: number | undefined
  /** The last few stalls. */
  #stalls: Array<{ readonly millis: number; readonly endedAt: number }> = []

  set(_: Context.Context<never>, millis: number, sleeper: Sleeper): ReturnType<typeof setTimeout> {
    this.#pending++
    if (this.#pulseDueAt === undefined) this.#pulse()
    // A longer timeout would fire at once. A watchdog that is woken early goes back to sleep.
    return setTimeout(wake, Math.min(millis, 2 ** 31 - 1), sleeper)
  }

  clear(timer: ReturnType<typeof setTimeout>): void {
    this.#pending--
    clearTimeout(timer)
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

const onOtherClock: Timers<() => void> = {
  set(context, millis, sleeper) {
    const fiber = Effect.runForkWith(context)(Context.get(context, Clock.Clock).sleep(Duration.millis(millis)))
    const stopListening = fiber.addObserver(() => sleeper.wake())
    return () => {
      stopListening()
      fiber.interruptUnsafe()
    }
  },
  clear: (stop) => stop(),
  stallSince: () => 0
}

/** The timers of a clock. */
export const timersOf = (clock: Clock.Clock): Timers => (clock === realClock ? real : onOtherClock)
