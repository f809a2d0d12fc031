import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Predicate from "effect/Predicate"
import { chainOf } from "../../internal/errors.ts"

/** Annotates a failure with the step that its error comes from, or with `null` if it comes from none. */
class Origin extends Context.Service<Origin, { readonly error: unknown; readonly step: number | null }>()(
  "effect-pulse/Origin"
) {}

type Reason = Cause.Reason<unknown>

const originOf = (reason: Reason): Origin["Service"] | undefined =>
  Context.getOrUndefined(Cause.reasonAnnotations(reason), Origin)

const errorOf = (reason: Reason): unknown => Cause.squash(Cause.fromReasons([reason]))

/** `Effect.mapError` changes the error and keeps the annotation. */
const isNew = (reason: Reason): boolean => {
  const origin = originOf(reason)
  return reason._tag !== "Interrupt" && (origin === undefined || !Object.is(origin.error, errorOf(reason)))
}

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
  #latestSuccess = 0

  /** The body is about to get this step's error. */
  stepFailed(step: number): void {
    this.#errors ??= new WeakMap()
    this.#current = step
    this.#isRaising = true
  }

  stepSucceeded(step: number): void {
    this.#latestSuccess = Math.max(this.#latestSuccess, step)
  }

  /** The body has asked for another step or for a signal, or another step has ended. An error may now be about that. */
  movedOn(): void {
    this.#current = undefined
  }

  /** Sees each failure as it is raised or passed on, and gives it back with its step. */
  track(cause: Cause.Cause<unknown>): Cause.Cause<unknown> {
    if (this.#errors === undefined) return cause
    const annotate = (reason: Reason): Reason => {
      const error = errorOf(reason)
      return reason.annotate(Context.make(Origin, { error, step: this.#stepFor(error) }), { overwrite: true })
    }
    const tracked = cause.reasons.some(isNew)
      ? Cause.fromReasons(cause.reasons.map((reason) => (isNew(reason) ? annotate(reason) : reason)))
      : cause
    // Whatever a handler raises in its place comes from the same step, even if finalizers have run in between.
    if (!Cause.hasInterruptsOnly(tracked)) this.#current = this.stepOf(tracked) ?? undefined
    return tracked
  }

  /** The step that a failure comes from. */
  stepOf(cause: Cause.Cause<unknown>): number | null {
    return cause.reasons.map((reason) => originOf(reason)?.step).find(Predicate.isNumber) ?? null
  }

  /** In doubt the later step counts, because work that succeeded after the earlier one may have taken its place. */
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
