import { factsOf, type FailedAttempt } from "../model/ActivityError.ts"
import type { Failure } from "../model/failure.ts"
import type { Outcome } from "../model/history.ts"

/** The failure that a run has ended by, if an activity's has ended it. */
export const failureIn = (outcome: Outcome): Failure | undefined =>
  outcome._tag === "Succeeded" ? undefined : outcome.failure

/** The latest failure of each step that has had one. */
export class FailedSteps {
  /** The latest among those of the open steps. */
  latest: Failure | undefined
  /** By step, in the order in which they happened. */
  readonly #open = new Map<number, Failure>()
  readonly #final = new Map<number, Failure>()

  attemptFailed(step: number, activity: string, { cause, endedAt: at }: FailedAttempt): void {
    const [{ code }, before] = [factsOf(cause), this.#open.get(step)]
    this.latest = { activity, code, at, since: before?.code === code ? before.since : at }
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

  /** Adds to an outcome the failure of the step that it names. */
  explain(outcome: Outcome): Outcome {
    if (outcome._tag === "Succeeded" || typeof outcome.step !== "number") return outcome
    const failure = this.#final.get(outcome.step)
    return failure === undefined ? outcome : { ...outcome, failure }
  }
}
