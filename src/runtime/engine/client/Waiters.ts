import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"

/** Called when a run that someone waits for is parked. `TestEngine` fails its test through this. */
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

/** The fibers in this process that wait for a run to end, by the run's key. */
export class Waiters {
  readonly #byKey = new Map<string, Set<Waiter>>()

  get keys(): Array<string> {
    return [...this.#byKey.keys()]
  }

  /** Listens while `use` runs, and gives it an Effect that waits for the stored outcome. */
  listen<A, E>(
    id: string,
    key: string,
    use: (stored: Effect.Effect<string>) => Effect.Effect<A, E>
  ): Effect.Effect<A, E> {
    return Effect.withFiber((fiber) => {
      const onParked = (reason: string): void =>
        void Effect.runForkWith(fiber.context)(fiber.getRef(OnParked)(id, reason))
      const waiter: Waiter = { outcome: Deferred.makeUnsafe(), onParked, parked: undefined }
      const waiters = (this.#byKey.get(key) ?? this.#byKey.set(key, new Set()).get(key)!).add(waiter)
      const leave = Effect.sync(() => waiters.delete(waiter) && waiters.size === 0 && this.#byKey.delete(key))
      return Effect.ensuring(use(Deferred.await(waiter.outcome)), leave)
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
