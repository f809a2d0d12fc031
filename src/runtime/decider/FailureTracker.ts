import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Predicate from "effect/Predicate"
import { chainOf } from "../../internal/errors.ts"

/** Annotates a failure with the step that it comes from, or with `null` if it comes from none. */
class FailedStep extends Context.Service<FailedStep, number | null>()("effect-pulse/FailedStep") {}

const annotationOf = (reason: Cause.Reason<unknown>): number | null | undefined =>
  Context.getOrUndefined(Cause.reasonAnnotations(reason), FailedStep)

/**
 * Follows the failures of steps through a body, to tell which one a run has failed by. An error comes from a step if it
 * is that step's error, has that as a cause, or is raised while the body has done nothing else since that step failed.
 */
export class FailureTracker {
  /** The step whose failure the body is dealing with. */
  #current: number | undefined
  /** Whether the next error to be raised is that step's own. */
  #isRaising = false
  /** The errors of steps. It is made at the first failure, so a run without one tracks nothing. */
  #errors: WeakMap<object, number> | undefined

  /** The body is about to get this step's error. */
  stepFailed(step: number): void {
    this.#errors ??= new WeakMap()
    this.#current = step
    this.#isRaising = true
  }

  /** The body has asked for another step or for a signal, so it has got over the failures so far. */
  movedOn(): void {
    this.#current = undefined
  }

  /** Sees each failure as it is raised or passed on, and gives it back with its step. */
  track(cause: Cause.Cause<unknown>): Cause.Cause<unknown> {
    if (this.#errors === undefined) return cause
    const isNew = (reason: Cause.Reason<unknown>): boolean =>
      reason._tag !== "Interrupt" && annotationOf(reason) === undefined
    const annotated = (reason: Cause.Reason<unknown>): Cause.Reason<unknown> =>
      isNew(reason) ? reason.annotate(Context.make(FailedStep, this.#originOf(reason))) : reason
    const tracked = cause.reasons.some(isNew) ? Cause.fromReasons(cause.reasons.map(annotated)) : cause
    // Whatever a handler raises in its place comes from the same step, even if finalizers have run in between.
    if (!Cause.hasInterruptsOnly(tracked)) this.#current = this.stepOf(tracked) ?? undefined
    return tracked
  }

  /** The step that a failure comes from. */
  stepOf(cause: Cause.Cause<unknown>): number | null {
    return cause.reasons.map(annotationOf).find(Predicate.isNumber) ?? null
  }

  #originOf(reason: Cause.Reason<unknown>): number | null {
    const error = Cause.squash(Cause.fromReasons([reason]))
    if (this.#isRaising && Predicate.isObjectKeyword(error)) this.#errors!.set(error, this.#current!)
    this.#isRaising = false
    // Of several the latest counts, because the later steps may have been taken in place of the earlier ones.
    const named = chainOf(error).flatMap((link) => this.#errors!.get(link as object) ?? [])
    return named.length > 0 ? Math.max(...named) : (this.#current ?? null)
  }
}
