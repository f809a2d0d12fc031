import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { constVoid } from "effect/Function"
import type * as Scope from "effect/Scope"
import { BusyMap } from "../../../internal/BusyMap.ts"
import type { Services } from "../client/services.ts"

/**
 * Runs a worker's claims, attempts and writes. A shutdown waits for them. A `FiberSet` would do the same, but its Set
 * would keep finished fibers alive until a full garbage collection.
 */
export class Fibers {
  static readonly Service = Context.Service<Fibers>("effect-pulse/worker/Fibers")
  /** Closing the Scope interrupts the fibers that are left. */
  static readonly make = (context: Context.Context<Services>): Effect.Effect<Fibers, never, Scope.Scope> =>
    Effect.acquireRelease(
      Effect.sync(() => new Fibers(context)),
      (fibers) => fibers.#close()
    )
  /** The services of the worker's handlers, and the engine's. */
  readonly context: Context.Context<Services>
  readonly #running = new BusyMap<Fiber.Fiber<void>, true>()
  #isClosed = false

  private constructor(context: Context.Context<Services>) {
    this.context = context
  }

  fork(effect: Effect.Effect<void, never, Services>): void {
    this.forkWith(effect, this.context)
  }

  forkWith<R>(effect: Effect.Effect<void, never, R>, context: Context.Context<R>): Fiber.Fiber<void> {
    const fiber = Effect.runForkWith(context)(effect)
    if (this.#isClosed) fiber.interruptUnsafe()
    else if (fiber.pollUnsafe() === undefined) {
      this.#running.set(fiber, true)
      fiber.addObserver(() => this.#running.delete(fiber))
    }
    return fiber
  }

  /** Waits until no fiber is left. */
  readonly awaitEmpty: Effect.Effect<void> = Effect.whileLoop({
    while: () => this.#running.size > 0,
    body: () => Fiber.await(this.#running.keys().next().value!),
    step: constVoid
  })

  #close(): Effect.Effect<void> {
    this.#isClosed = true
    return Fiber.interruptAll([...this.#running.keys()])
  }
}
