import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Predicate from "effect/Predicate"
import { chainOf } from "../../internal/errors.ts"

/** Annotates a failure with the step that its error comes from, or with `null` if no step caused it. */
class Origin extends Context.Service<Origin, { readonly error: unknown; readonly step: number | null }>()(
  "effect-pulse/Origin"
) {}

type Reason = Cause.Reason<unknown>

const originOf = (reason: Reason): Origin["Service"] | undefined =>
  Context.getOrUndefined(Cause.reasonAnnotations(reason), Origin)

const errorOf = (reason: Reason): unknown => Cause.squash(Cause.fromReasons([reason]))

/**
 * Whether a reason lacks an annotation for its current error. `Effect.mapError` changes the error but keeps the
 * annotation.
 */
const isNew = (reason: Reason): boolean => {
  const origin = originOf(reason)
  return reason._tag !== "Interrupt" && (origin === undefined || !Object.is(origin.error, errorOf(reason)))
}

/**
 * Follows the failures of steps through a body, to tell which step has failed the run. An error comes from a step if it
 * is the step's error, if the step's error is its cause, or if the body has done nothing else since the step failed.
 */
export class FailureTracker {
  /** The step whose failure the body is dealing with. */
  #current: number | undefined
  /** Whether the next error that the body raises is the error of the step `#current`. */
  #isRaising = false
  /**
   * The step that each error came from. The map is created at the first failure, so a run without failures tracks
   * nothing.
   */
  #errors: WeakMap<object, number> | undefined
  #latestSuccess = 0

  /** Notes that the body is about to get this step's error. */
  stepFailed(step: number): void {
    this.#errors ??= new WeakMap()
    this.#current = step
    this.#isRaising = true
  }

  stepSucceeded(step: number): void {
    this.#latestSuccess = Math.max(this.#latestSuccess, step)
  }

  /**
   * Notes that the body has asked for another step or a signal, or that another step has ended. A new error may now
   * have another cause.
   */
  movedOn(): void {
    this.#current = undefined
  }

  /** Annotates each failure with its step, as the body raises it or passes it on. */
  track(cause: Cause.Cause<unknown>): Cause.Cause<unknown> {
    if (this.#errors === undefined) return cause
    const annotate = (reason: Reason): Reason => {
      const error = errorOf(reason)
      return reason.annotate(Context.make(Origin, { error, step: this.#stepFor(error) }), { overwrite: true })
    }
    const tracked = cause.reasons.some(isNew)
      ? Cause.fromReasons(cause.reasons.map((reason) => (isNew(reason) ? annotate(reason) : reason)))
      : cause
    // An error that a handler raises in place of this failure comes from the same step, even if finalizers run in
    // between.
    if (!Cause.hasInterruptsOnly(tracked)) this.#current = this.stepOf(tracked) ?? undefined
    return tracked
  }

  /** The step that a failure comes from. */
  stepOf(cause: Cause.Cause<unknown>): number | null {
    return cause.reasons.map((reason) => originOf(reason)?.step).find(Predicate.isNumber) ?? null
  }

  /**
   * Finds the step that an error comes from. In doubt the later step counts, because work that succeeded after the
   * earlier step may have replaced it.
   */
  #stepFor(error: unknown): number | null {
    const current = this.#current
    if (this.#isRaising && Predicate.isObjectKeyword(error)) this.#errors!.set(error, current!)
    this.#isRaising = false
    const steps = chainOf({ errors: error }).flatMap((link) => this.#errors!.get(link as object) ?? [])
    const named = steps.length > 0 ? Math.max(...steps) : undefined
    const isOvertaken = current !== undefined && named! < this.#latestSuccess && this.#latestSuccess < current
    return (isOvertaken ? current : (named ?? current)) ?? null
  }
}
