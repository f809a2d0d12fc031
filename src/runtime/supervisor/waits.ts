// Waits during which an attempt is not stuck, so that its heartbeat timeout must not fire.
import * as Effect from "effect/Effect"
import { monotonicMillis } from "../../internal/duration.ts"
import type { Attempt } from "../model/attempt.ts"
import type { LiveAttempt } from "./LiveAttempt.ts"

const shortestHeartbeatTimeout = (attempt: LiveAttempt | undefined): number =>
  attempt ? Math.min(attempt.heartbeatTimeout ?? Infinity, shortestHeartbeatTimeout(attempt.outer)) : Infinity

/** Beats for an attempt during a wait that is known to end, such as a backoff. */
export const keepingAlive = <A, E>(
  attempt: LiveAttempt | undefined,
  wait: Effect.Effect<A, E>
): Effect.Effect<A, E> => {
  const every = shortestHeartbeatTimeout(attempt) / 2
  if (attempt === undefined || every === Infinity) return wait
  const beat = attempt.heartbeat()
  return Effect.tap(Effect.raceFirst(wait, Effect.forever(Effect.andThen(beat, Effect.sleep(every)))), () => beat)
}

/**
 * Stops an attempt's heartbeat timeout while it waits for its caller. The timeouts of the outer attempts keep running.
 */
export const heldUpBy = <Checkpoint>(attempt: Attempt<Checkpoint>, wait: Effect.Effect<unknown>): Effect.Effect<void> =>
  Effect.suspend(() => {
    const live = attempt as unknown as LiveAttempt
    live.isHeldUp = true
    return Effect.map(wait, () => {
      live.isHeldUp = false
      live.lastBeatAt = monotonicMillis(live.clock)
    })
  })
