import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Supervisor from "effect/Supervisor"
import * as TestClock from "effect/testing/TestClock"
import { IdleDetector } from "./IdleDetector.ts"

/** A `TestClock` that can move itself. */
export interface TimeDriver {
  /** The services that make fibers use this clock, and let the driver see when they are idle. */
  readonly services: Context.Context<never>
  /**
   * Waits until all fibers are idle, and moves the clock to the next timer unless `halt` is true. Says whether it
   * moved.
   */
  readonly step: (halt?: () => boolean) => Effect.Effect<boolean>
}

/** Makes a driver for the test's own `TestClock`, or for a new one if the test has none. */
export const makeTimeDriver: Effect.Effect<TimeDriver, never, Scope.Scope> = Effect.gen(function* () {
  const outer = yield* Effect.context<never>()
  const ambient = Context.get(outer, Clock.Clock)
  const clock = "stateUnsafe" in ambient ? (ambient as TestClock.TestClock) : yield* TestClock.make()
  // A `TestClock` that has never been adjusted logs a warning.
  yield* clock.adjust(0)
  const scheduler = Context.get(outer, Scheduler.Scheduler)
  const watcher = Context.get(outer, Supervisor.Supervisor)
  const idle = new IdleDetector(scheduler)
  const lock = Semaphore.makeUnsafe(1)
  const unwatched = Context.add(Context.make(Scheduler.Scheduler, scheduler), Supervisor.Supervisor, undefined)
  return {
    services: Context.make(Clock.Clock, clock).pipe(
      Context.add(Scheduler.Scheduler, idle.scheduler),
      Context.add(Supervisor.Supervisor, watcher ? Supervisor.combine(watcher, idle.supervisor) : idle.supervisor)
    ),
    step: (halt) =>
      Effect.gen(function* () {
        yield* idle.awaitIdle
        const next = clock.stateUnsafe().sleeps[0]?.[0] ?? Infinity
        if (halt?.() || next === Infinity) return false
        yield* clock.setTime(next)
        return true
      }).pipe((jump) => lock.withPermit(jump), Effect.provideContext(unwatched))
  }
})
