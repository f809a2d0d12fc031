import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { monotonicMillis } from "../../internal/duration.ts"
import type { Settings } from "../model/definition.ts"
import { limitName, type ResolvedLimit } from "../model/limit.ts"
import { notStartedReason, startDeadline } from "./deadlines.ts"
import type { LiveAttempt } from "./LiveAttempt.ts"
import { Stopped } from "./runAttempt.ts"
import { keepingAlive } from "./waits.ts"

interface LimitState {
  slots?: Semaphore.Semaphore
  /** Attempts wait for the rate one at a time, so that an attempt which gives up uses none of the rate. */
  readonly rateLock: Semaphore.Semaphore
  /** No attempt starts before this time. */
  nextAt: number
  /** The number of attempts that are running or waiting. */
  users: number
}

const awaitRate = (state: LimitState, perSecond: number, clock: Clock.Clock): Effect.Effect<void> =>
  Effect.suspend(() => {
    const arrivedAt = monotonicMillis(clock)
    const awaitRate = Effect.suspend(() => {
      const startAt = Math.max(arrivedAt, state.nextAt)
      const wait = startAt - monotonicMillis(clock)
      const take = Effect.sync(() => void (state.nextAt = startAt + 1000 / perSecond))
      return wait > 0 ? Effect.delay(take, wait) : take
    })
    return state.rateLock.withPermit(awaitRate)
  })

/**
 * Enforces limits within one process: the limits of activities that run with no engine, and the rates of inner calls.
 */
export class LocalLimiter {
  readonly #limits = new Map<string, LimitState>()
  /** Idle limits are dropped once there are this many. */
  #pruneAt = 100

  /** Runs an attempt once its limit allows, unless a timeout passes first. */
  admit<A, E>(
    { limit, timeouts }: Settings,
    attempt: LiveAttempt,
    run: Effect.Effect<A, E>
  ): Effect.Effect<A, E | Stopped> {
    return Effect.suspend(() => {
      const { clock, closeAt, outer } = attempt
      const waiting = { timeouts, closeAt, dueAt: monotonicMillis(clock) }
      const deadline = startDeadline(waiting)
      const tooLate = Effect.failSync(() => new Stopped({ reason: notStartedReason(waiting, "") }))
      const start = Effect.suspend((): Effect.Effect<A, E | Stopped> =>
        monotonicMillis(clock) < deadline ? run : tooLate
      )
      const state = this.#enter(limit!, waiting.dueAt)
      const { concurrency = Infinity, ratePerSecond } = limit!
      const paced = ratePerSecond
        ? Effect.andThen(keepingAlive(outer, awaitRate(state, ratePerSecond, clock)), start)
        : start
      const limited = Effect.ensuring(
        // An inner call runs in the slot of the attempt that made it.
        outer ? paced : (state.slots ??= Semaphore.makeUnsafe(concurrency)).withPermit(paced),
        Effect.sync(() => state.users--)
      )
      if (deadline === Infinity) return limited
      const giveUp = Effect.suspend(() => (attempt.fiber ? Effect.never : tooLate))
      return Effect.raceFirst(limited, Effect.delay(giveUp, deadline - waiting.dueAt))
    })
  }

  #enter(limit: ResolvedLimit, now: number): LimitState {
    if (this.#limits.size >= this.#pruneAt) {
      for (const [name, { nextAt, users }] of this.#limits) if (users === 0 && nextAt <= now) this.#limits.delete(name)
      this.#pruneAt = 100 + 2 * this.#limits.size
    }
    const name = limitName(limit)
    const state = this.#limits.get(name) ?? {
      rateLock: Semaphore.makeUnsafe(1),
      nextAt: now,
      users: 0
    }
    this.#limits.set(name, state)
    state.users++
    return state
  }
}
