import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type { Services } from "../client/services.ts"

/** Runs a worker's claims, attempts and writes. A shutdown waits for them. */
export class Fibers {
  static readonly Service = Context.Service<Fibers>("effect-pulse/worker/Fibers")
  /** The services of the worker's handlers, and the engine's. */
  readonly context: Context.Context<Services>
  readonly busy: FiberSet.FiberSet<void, never>

  constructor(context: Context.Context<Services>, busy: FiberSet.FiberSet<void, never>) {
    this.context = context
    this.busy = busy
  }

  fork(effect: Effect.Effect<void, never, Services>): void {
    this.forkWith(effect, this.context)
  }

  forkWith<R>(effect: Effect.Effect<void, never, R>, context: Context.Context<R>): void {
    const fiber = Effect.runForkWith(context)(effect)
    if (fiber.pollUnsafe() === undefined) FiberSet.addUnsafe(this.busy, fiber)
  }
}
