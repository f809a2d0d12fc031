import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

/** Hears of a run that someone waits for and that is parked. `TestEngine` fails its test through this. */
export const OnParked = Context.Reference<(id: string, reason: string) => Effect.Effect<void>>(
  "effect-pulse/OnParked",
  {
    defaultValue: () => (id, reason) => Effect.logWarning(`Run "${id}" is parked, so waiting for it goes on. ${reason}`)
  }
)

interface Waiter {
  readonly outcome: Deferred.Deferred<string>
  readonly onParked: (reason: string) => void
  parked: string | undefined
}

/** Those in this process who wait for a run to end, by the run's key. */
export class Waiters {
  readonly #byKey = new Map<string, Set<Waiter>>()

  get keys(): Array<string> {
    return [...this.#byKey.keys()]
  }

  /** Listens until the Scope closes, and gives an Effect that waits for the stored outcome. */
  listen(id: string, key: string): Effect.Effect<Effect.Effect<string>, never, Scope.Scope> {
    return Effect.withFiber((fiber) => {
      const onParked = (reason: string): void =>
        void Effect.runForkWith(fiber.context)(fiber.getRef(OnParked)(id, reason))
      const waiter: Waiter = { outcome: Deferred.makeUnsafe(), onParked, parked: undefined }
      const join = Effect.sync(() => this.#byKey.set(key, (this.#byKey.get(key) ?? new Set()).add(waiter)))
      const leave = Effect.sync(() => {
        const waiters = this.#byKey.get(key)!
        waiters.delete(waiter)
        if (waiters.size === 0) this.#byKey.delete(key)
      })
      return Effect.as(
        Effect.acquireRelease(join, () => leave),
        Deferred.await(waiter.outcome)
      )
    })
  }

  ended(key: string, outcome: string): void {
    for (const waiter of this.#byKey.get(key) ?? []) Deferred.doneUnsafe(waiter.outcome, Effect.succeed(outcome))
  }

  parked(key: string, reason: string): void {
    for (const waiter of this.#byKey.get(key) ?? []) {
      if (waiter.parked !== reason) waiter.onParked((waiter.parked = reason))
    }
  }
}
