import { textField } from "../../internal/errors.ts"
import { factsOf, type FailedAttempt } from "../model/ActivityError.ts"
import type { Failure } from "../model/failure.ts"
import type { Outcome } from "../model/history.ts"

/** The activity failure that has ended a run, if there is one. */
export const failureIn = (outcome: Outcome): Failure | undefined =>
  outcome._tag === "Succeeded" ? undefined : outcome.failure

/**
 * When the latest unbroken series of attempts with this error code began to fail. It is undefined if the last attempt
 * has another code.
 */
const beganAt = (attempts: ReadonlyArray<FailedAttempt>, code: string): number | undefined =>
  attempts[attempts.findLastIndex(({ cause }) => factsOf(cause).code !== code) + 1]?.endedAt

/** Whether a body has let the error of an `Effect.timeout` pass. */
const isTimeout = (outcome: Outcome): boolean =>
  outcome._tag === "Failed" && textField(outcome.error, "_tag") === "TimeoutError"

/** The latest failure of each step that has had a failure. */
export class FailedSteps {
  /** The most recent failure of any open step. */
  latest: Failure | undefined
  /** The latest failure of each open step, by step number, oldest first. */
  readonly #open = new Map<number, Failure>()
  readonly #final = new Map<number, Failure>()
  /** The failure of a step that the latest timer or cancellation has stopped while it was being retried. */
  #cutShort: Failure | undefined
  /** Whether the body has begun another step, which may be a fallback, since `#cutShort` was set. */
  #hasMovedOn = false

  /** Notes a failed attempt. `earlier` holds the step's other attempts, including attempts from before a resume. */
  attemptFailed(step: number, activity: string, attempt: FailedAttempt, earlier: ReadonlyArray<FailedAttempt>): void {
    const [{ code }, at, before] = [factsOf(attempt.cause), attempt.endedAt, this.#open.get(step)]
    this.latest = { activity, code, at, since: before?.code === code ? before.since : (beganAt(earlier, code) ?? at) }
    this.#open.delete(step)
    this.#open.set(step, this.latest)
  }

  /** Notes that an activity has ended, or that a resume has given it new retries. */
  close(step: number, hasFailed: boolean): void {
    const failure = this.#open.get(step)
    if (failure === undefined) return
    this.#open.delete(step)
    if (hasFailed) this.#final.set(step, failure)
    if (failure === this.latest) this.latest = [...this.#open.values()].at(-1)
  }

  childFailed(step: number, failure: Failure): void {
    this.#final.set(step, failure)
  }

  /** Notes that the body has cancelled an activity or a child. */
  stopped(step: number): void {
    const failure = this.#open.get(step) ?? this.#final.get(step)
    if (failure === undefined) return
    this.#cutShort = failure
    this.#hasMovedOn = false
  }

  movedOn(): void {
    this.#hasMovedOn = true
  }

  /**
   * Notes that a timer has fired or a cancellation has arrived. A step that was cut short earlier no longer explains
   * the outcome.
   */
  interrupted(): void {
    this.#cutShort = undefined
  }

  /** Adds to an outcome the failure of the step that it names, or else the failure of the step that was cut short. */
  explain(outcome: Outcome): Outcome {
    if (outcome._tag === "Succeeded") return outcome
    const cutShort = this.#hasMovedOn && !isTimeout(outcome) ? undefined : this.#cutShort
    const failure = typeof outcome.step === "number" ? this.#final.get(outcome.step) : cutShort
    return failure === undefined ? outcome : { ...outcome, failure }
  }
}
