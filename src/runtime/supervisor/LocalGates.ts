import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { gateOf, type ResolvedLimit } from "../definition/limit.ts"
import { monotonicMillis } from "./attempt.ts"

interface Gate {
  readonly slots: Semaphore.Semaphore
  nextAt: number
  users: number
}

/** Enforces limits within one process, for activities that run with no engine. */
export class LocalGates {
  readonly #gates = new Map<string, Gate>()
  #sweepAt = 100

  /** Runs an attempt once its limit allows. */
  pass<A, E, R>(limit: ResolvedLimit, attempt: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.clockWith((clock) => {
      const gate = this.#enter(limit, monotonicMillis(clock))
      const paced = Effect.suspend(() => {
        const now = monotonicMillis(clock)
        const startAt = Math.max(now, gate.nextAt)
        gate.nextAt = startAt + 1000 / (limit.ratePerSecond ?? Infinity)
        return startAt > now ? Effect.delay(attempt, startAt - now) : attempt
      })
      return Effect.ensuring(
        gate.slots.withPermit(paced),
        Effect.sync(() => gate.users--)
      )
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
      nextAt: now,
      users: 0
    }
    this.#gates.set(name, gate)
    gate.users++
    return gate
  }
}
