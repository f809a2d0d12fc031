import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Semaphore from "effect/Semaphore"
import { suspectAt } from "../store/Store.ts"

/** A run's `takeovers` once it has been through both of its trials, and lost its owner in each. */
export const quarantineAt = suspectAt + 2

/**
 * A run that has lost two owners without progress may have killed them, or may only have run beside the culprit. A
 * worker tries such suspects one at a time, and first stores which run is on trial. If the worker then dies, only that
 * run is blamed, and the attempts that die with the worker lose no retry.
 */
export class Trials {
  static readonly Service = Context.Service<Trials>("effect-pulse/worker/Trials")
  static readonly layer = Layer.sync(Trials.Service, () => new Trials())
  /** The id of the run on trial. */
  current: string | undefined
  readonly #lock = Semaphore.makeUnsafe(1)

  /** Waits until no other run is on trial, and puts this run on trial. */
  begin(id: string): Effect.Effect<void> {
    return Effect.map(this.#lock.take(1), () => void (this.current = id))
  }

  end(): Effect.Effect<void> {
    this.current = undefined
    return Effect.asVoid(this.#lock.release(1))
  }
}
