import { textField } from "../../internal/errors.ts"
import { factsOf, type FailedAttempt } from "../model/ActivityError.ts"
import type { Failure } from "../model/failure.ts"
import type { Outcome } from "../model/history.ts"

/** The failure that a run has ended by, if an activity's has ended it. */
export const failureIn = (outcome: Outcome): Failure | undefined =>
  outcome._tag === "Succeeded" ? undefined : outcome.failure

/** When some attempts began to fail with a code, if the last of them did. */
const beganAt = (attempts: ReadonlyArray<FailedAttempt>, code: string): number | undefined =>
  attempts[attempts.findLastIndex(({ cause }) => factsOf(cause).code !== code) + 1]?.endedAt

/** Whether a body has let the error of an `Effect.timeout` pass. */
const isTimeout = (outcome: Outcome): boolean =>
  outcome._tag === "Failed" && textField(outcome.error, "_tag") === "TimeoutError"

/** The latest failure of each step that has had one. */
export class FailedSteps {
  /** The latest among those of the open steps. */
  latest: Failure | undefined
  /** By step, in the order in which they happened. */
  readonly #open = new Map<number, Failure>()
  readonly #final = new Map<number, Failure>()
  /** The failure of a step that the latest timer or cancellation has stopped while it was being retried. */
  #cutShort: Failure | undefined
  /** Whether the body has begun another step since then, which may be a fallback. */
  #hasMovedOn = false

  /** `earlier` are the step's other attempts, with those before a resume. */
  attemptFailed(step: number, activity: string, attempt: FailedAttempt, earlier: ReadonlyArray<FailedAttempt>): void {
    const [{ code }, at, before] = [factsOf(attempt.cause), attempt.endedAt, this.#open.get(step)]
    this.latest = { activity, code, at, since: before?.code === code ? before.since : (beganAt(earlier, code) ?? at) }
    this.#open.delete(step)
    this.#open.set(step, this.latest)
  }

  /** An activity has ended, or a resume has given it new retries. */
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

  /** The body has stopped an activity or a child. */
  stopped(step: number): void {
    const failure = this.#open.get(step) ?? this.#final.get(step)
    if (failure === undefined) return
    this.#cutShort = failure
    this.#hasMovedOn = false
  }

  movedOn(): void {
    this.#hasMovedOn = true
  }

  /** A timer has fired or a cancellation has come. What an earlier one has stopped explains nothing from now on. */
  interrupted(): void {
    this.#cutShort = undefined
  }

  /** Adds to an outcome the failure of the step that it names, or else of the one that was cut short. */
  explain(outcome: Outcome): Outcome {
    if (outcome._tag === "Succeeded") return outcome
    const cutShort = this.#hasMovedOn && !isTimeout(outcome) ? undefined : this.#cutShort
    const failure = typeof outcome.step === "number" ? this.#final.get(outcome.step) : cutShort
    return failure === undefined ? outcome : { ...outcome, failure }
  }
}
