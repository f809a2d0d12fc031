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
  /** Puts fibers on the clock and under watch. */
  readonly services: Context.Context<never>
  /** Waits until all is still, and jumps to the next timer unless `halt` says so. Says whether it jumped. */
  readonly step: (halt?: () => boolean) => Effect.Effect<boolean>
}

/** Uses the test's own `TestClock` if it has one. */
export const makeTimeDriver: Effect.Effect<TimeDriver, never, Scope.Scope> = Effect.gen(function* () {
  const outer = yield* Effect.context<never>()
  const ambient = Context.get(outer, Clock.Clock)
  const clock = "stateUnsafe" in ambient ? (ambient as TestClock.TestClock) : yield* TestClock.make()
  // Otherwise it warns that nobody moves it.
  yield* clock.adjust(0)
  const scheduler = Context.get(outer, Scheduler.Scheduler)
  const watcher = Context.get(outer, Supervisor.Supervisor)
  const stillness = new IdleDetector(scheduler)
  const turn = Semaphore.makeUnsafe(1)
  const unwatched = Context.add(Context.make(Scheduler.Scheduler, scheduler), Supervisor.Supervisor, undefined)
  return {
    services: Context.make(Clock.Clock, clock).pipe(
      Context.add(Scheduler.Scheduler, stillness.scheduler),
      Context.add(
        Supervisor.Supervisor,
        watcher ? Supervisor.combine(watcher, stillness.supervisor) : stillness.supervisor
      )
    ),
    step: (halt) =>
      Effect.gen(function* () {
        yield* stillness.reached
        const next = clock.stateUnsafe().sleeps[0]?.[0] ?? Infinity
        if (halt?.() || next === Infinity) return false
        yield* clock.setTime(next)
        return true
      }).pipe((jump) => turn.withPermit(jump), Effect.provideContext(unwatched))
  }
})
