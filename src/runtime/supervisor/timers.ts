// The supervisor's one primitive: wait for a fiber, but no longer than a given time. `Effect.timeout` would fork a
// sleeping fiber for each attempt. With a plain timer in its place, a waiting attempt takes under 5 KB of memory and
// not 8.6 KB.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { monotonicMillis } from "../../internal/duration.ts"
import { shortestStall } from "../model/attempt.ts"

const realClock = Context.get(Context.empty(), Clock.Clock)

/** Measures how late the event loop is while any attempt is watched, so that a timeout can name a blocked process. */
class StallMonitor {
  watched = 0
  #checkAt: number | undefined
  /** The last few stalls. */
  #stalls: Array<{ readonly millis: number; readonly endedAt: number }> = []

  watch(): void {
    this.watched++
    if (this.#checkAt === undefined) this.#check()
  }

  longestSince(time: number): number {
    const current = monotonicMillis(realClock) - (this.#checkAt ?? Infinity)
    const past = this.#stalls.flatMap(({ endedAt, millis }) => (endedAt > time ? Math.min(millis, endedAt - time) : []))
    return Math.max(0, current, ...past)
  }

  #check(): void {
    const now = monotonicMillis(realClock)
    const millis = now - (this.#checkAt ?? now)
    if (millis >= shortestStall) this.#stalls = [...this.#stalls.slice(-9), { millis, endedAt: now }]
    this.#checkAt = this.watched > 0 ? now + shortestStall : undefined
    if (this.watched > 0) setTimeout(() => this.#check(), shortestStall)
  }
}

const stalls = new StallMonitor()

/** The longest time for which the event loop was seen to be blocked since a time on the monotonic clock. */
export const longestStallSince = (clock: Clock.Clock, time: number): number =>
  clock === realClock ? stalls.longestSince(time) : 0

/**
 * The timer for any clock but the real one, such as a test's: a sleeping fiber. Returns a function that cancels the
 * timer.
 */
const sleepThen = (context: Context.Context<never>, millis: number, wake: () => void): (() => void) => {
  const sleeper = Effect.runForkWith(context)(Context.get(context, Clock.Clock).sleep(Duration.millis(millis)))
  const stopListening = sleeper.addObserver(wake)
  return () => {
    stopListening()
    sleeper.interruptUnsafe()
  }
}

/** The caller of `awaitAtMost`. If its fiber is interrupted, it must call `wake`, which clears the timer. */
export interface Waiter {
  readonly clock: Clock.Clock
  wake: (() => void) | undefined
}

/**
 * Waits until a fiber has ended or `millis` have passed, and then runs `next`. The wait may end early, so `next` must
 * check the time. There is no finalizer, because a finalizer would stay on the stack for as long as `next` waits again.
 */
export const awaitAtMost = <A, E>(
  waiter: Waiter,
  fiber: Fiber.Fiber<unknown, unknown>,
  millis: number,
  next: Effect.Effect<A, E>
): Effect.Effect<A, E> =>
  Effect.callback<A, E>((resume) => listen(waiter, fiber, millis, next, resume), { blockedOn: fiber })

/**
 * This is separate from `awaitAtMost` so that a waiting attempt keeps the variables of one function alive, and not of
 * two.
 */
const listen = <Next>(
  waiter: Waiter,
  fiber: Fiber.Fiber<unknown, unknown>,
  millis: number,
  next: Next,
  resume: (next: Next) => void
): void => {
  if (fiber.pollUnsafe() !== undefined) return resume(next)
  let timer: ReturnType<typeof setTimeout> | (() => void) | undefined
  const wake = (): void => {
    stopListening()
    if (typeof timer === "function") timer()
    else if (timer !== undefined) {
      clearTimeout(timer)
      stalls.watched--
    }
    timer = undefined
    resume(next)
  }
  const stopListening = fiber.addObserver((waiter.wake = wake))
  if (millis < Infinity && waiter.clock !== realClock) timer = sleepThen(fiber.context, millis, wake)
  else if (millis < Infinity) {
    stalls.watch()
    // A longer timeout would fire at once.
    timer = setTimeout(wake, Math.min(millis, 2 ** 31 - 1))
  }
}
