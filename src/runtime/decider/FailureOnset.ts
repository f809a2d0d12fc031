import * as Cause from "effect/Cause"
import * as Predicate from "effect/Predicate"
import { chainOf } from "../../internal/errors.ts"

/**
 * Finds a failure's onset: the number of steps that the body had begun when it began to fail. A child with a later
 * step, such as an alert in `Effect.tapError`, was started because of the failure, so the failure does not cancel that
 * child.
 */
export class FailureOnset {
  /** The onset of the failure that the body is handling. An error that the body raises meanwhile has the same onset. */
  #current: number | undefined
  #cancellation = Infinity
  /** The onset of each error that is an object. Of primitive errors, only the latest is kept, in `#primitive`. */
  #errors: WeakMap<object, number> | undefined
  #primitive: { readonly error: unknown; readonly onset: number } | undefined

  /** The onset of the failure or cancellation that is ending the body. */
  get fatal(): number {
    return Math.min(this.#current ?? Infinity, this.#cancellation)
  }

  /**
   * Notes that a signal has arrived or a step has ended. The current failure then continues only if the body passes the
   * same error on.
   */
  movedOn(): void {
    this.#current = undefined
  }

  cancelled(steps: number): void {
    this.#cancellation = Math.min(this.#cancellation, steps)
  }

  /** The sandbox calls this for each failure that the body raises or passes on. */
  raised(cause: Cause.Cause<unknown>, steps: number): void {
    if (Cause.hasInterruptsOnly(cause)) return
    const error = Cause.squash(cause)
    if (Cause.isDone(error)) return
    const onset = (this.#current = Math.min(this.#current ?? steps, ...this.#earlierOnsets(error)))
    if (Predicate.isObjectKeyword(error)) (this.#errors ??= new WeakMap()).set(error, onset)
    else this.#primitive = { error, onset }
  }

  #earlierOnsets(error: unknown): Array<number> {
    if (Predicate.isObjectKeyword(error))
      return chainOf(error).flatMap((link) => this.#errors?.get(link as object) ?? [])
    return this.#primitive !== undefined && this.#primitive.error === error ? [this.#primitive.onset] : []
  }
}
