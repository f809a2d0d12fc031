// The pause of an activity also holds back its inner calls. Such a call has no task, so it waits inside the attempt that made it.
import * as Effect from "effect/Effect"
import { monotonicMillis } from "../../internal/duration.ts"
import { notStartedReason } from "./deadlines.ts"
import { type LiveAttempt, outerAttempts } from "./LiveAttempt.ts"
import { type AttemptCode, Stopped } from "./runAttempt.ts"
import { keepingAlive } from "./waits.ts"

/**
 * What a worker knows of the pauses of single activities. The pause of a whole task list does not hold back inner
 * calls.
 */
export interface InnerPauses {
  /** Whether the worker knows, without asking the engine, that an inner call of this activity may start now. */
  readonly allows: (activity: string) => boolean
  /** Finds out whether the activity is paused. */
  readonly isPaused: (activity: string) => Effect.Effect<boolean>
  /** Waits until the activity's pause may have ended. */
  readonly awaitChange: (activity: string) => Effect.Effect<void>
}

/**
 * Waits until an inner attempt's activity is not paused, or until its `scheduleToClose`. Meanwhile the `startToClose` and
 * heartbeat timeouts of the attempts around it stand still.
 */
export const awaitUnpaused = Effect.fnUntraced(function* (
  pauses: InnerPauses,
  { name, settings: { timeouts } }: Pick<AttemptCode<unknown, unknown>, "name" | "settings">,
  attempt: LiveAttempt
) {
  if (!(yield* pauses.isPaused(name))) return
  const { clock, closeAt, outer } = attempt
  const around = outerAttempts(attempt)
  yield* Effect.acquireRelease(
    Effect.sync(() => around.map((each) => each.waitForPause(name))),
    (ends) => Effect.sync(() => ends.forEach((end) => end()))
  )
  // Other workers judge the outer attempt by its stored progress.
  yield* around.at(-1)!.heartbeat(undefined, { flush: true })
  const wait = Effect.gen(function* () {
    while (yield* pauses.isPaused(name)) yield* pauses.awaitChange(name)
  })
  yield* Effect.timeoutOrElse(keepingAlive(outer, wait), {
    duration: closeAt - monotonicMillis(clock),
    orElse: () => new Stopped({ reason: notStartedReason({ timeouts, closeAt, dueAt: closeAt }, "") })
  })
}, Effect.scoped)
