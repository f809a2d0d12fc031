import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { monotonicMillis } from "../../internal/duration.ts"
import { gateOf, type ResolvedLimit } from "../model/limit.ts"

interface Gate {
  readonly slots: Semaphore.Semaphore
  /** Attempts wait for the rate one at a time, so that one which gives up uses none of it. */
  readonly turn: Semaphore.Semaphore
  nextAt: number
  users: number
}

const pace = (gate: Gate, spacing: number, clock: Clock.Clock): Effect.Effect<void> =>
  Effect.suspend(() => {
    const arrivedAt = monotonicMillis(clock)
    const takeTurn = Effect.suspend(() => {
      const startAt = Math.max(arrivedAt, gate.nextAt)
      const wait = startAt - monotonicMillis(clock)
      const take = Effect.sync(() => void (gate.nextAt = startAt + spacing))
      return wait > 0 ? Effect.delay(take, wait) : take
    })
    return gate.turn.withPermit(takeTurn)
  })

/** Enforces limits within one process, for activities that run with no engine. */
export class LocalLimiter {
  readonly #gates = new Map<string, Gate>()
  #sweepAt = 100

  /** Runs an attempt once its limit allows, or `orElse` if that takes `patience` milliseconds. */
  pass<A, E, R>(
    limit: ResolvedLimit,
    attempt: Effect.Effect<A, E, R>,
    patience: number,
    orElse: Effect.Effect<A, E, R>
  ): Effect.Effect<A, E, R> {
    return Effect.clockWith((clock) => {
      const gate = this.#enter(limit, monotonicMillis(clock))
      const giveUpAt = monotonicMillis(clock) + patience
      let hasStarted = false
      const start = Effect.suspend(() => {
        hasStarted = monotonicMillis(clock) < giveUpAt
        return hasStarted ? attempt : orElse
      })
      const { ratePerSecond } = limit
      const paced = ratePerSecond === undefined ? start : Effect.andThen(pace(gate, 1000 / ratePerSecond, clock), start)
      const waiting = Effect.ensuring(
        gate.slots.withPermit(paced),
        Effect.sync(() => gate.users--)
      )
      if (patience === Infinity) return waiting
      const giveUp = Effect.suspend(() => (hasStarted ? Effect.never : orElse))
      return Effect.raceFirst(waiting, Effect.delay(giveUp, patience))
    })
  }

  #enter(limit: ResolvedLimit, now: number): Gate {
    if (this.#gates.size >= this.#sweepAt) {
      for (const [name, { nextAt, users }] of this.#gates) if (users === 0 && nextAt <= now) this.#gates.delete(name)
      this.#sweepAt = 100 + 2 * this.#gates.size
    }
    const name = gateOf(limit)
    const gate = this.#gates.get(name) ?? {
      slots: Semaphore.makeUnsafe(limit.concurrency ?? Infinity),
      turn: Semaphore.makeUnsafe(1),
      nextAt: now,
      users: 0
    }
    this.#gates.set(name, gate)
    gate.users++
    return gate
  }
}
