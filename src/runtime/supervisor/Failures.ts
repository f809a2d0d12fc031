import type { Omitted } from "../findings/attempts.ts"
import { factsOf, type FailedAttempt } from "../model/ActivityError.ts"
import { mayHaveActed } from "../model/refusal.ts"

/**
 * A Schedule may never end, so a call with more attempts than this keeps only its first attempt and its `keptLatest`
 * last.
 */
const keptWhole = 100
const keptLatest = 10

/** The failed attempts of a call that runs in this process. */
export class Failures {
  readonly attempts: Array<FailedAttempt> = []
  omitted: Omitted | undefined
  /** Whether any attempt may have acted, including the omitted attempts. */
  mayHaveActed = false
  readonly #isBounded: boolean

  /** `isBounded` is set for a call with a policy. A policy limits the number of attempts, so all of them are kept. */
  constructor(isBounded: boolean) {
    this.#isBounded = isBounded
  }

  add(attempt: FailedAttempt): void {
    const { attempts } = this
    attempts.push(attempt)
    this.mayHaveActed ||= mayHaveActed(attempt)
    if (this.#isBounded || attempt.number <= keptWhole) return
    const { code } = factsOf(attempts[0]!.cause)
    for (const dropped of attempts.splice(1, attempts.length - 1 - keptLatest)) {
      const { beats = 0, count = 0, haveFirstCode = true } = this.omitted ?? {}
      this.omitted = {
        count: count + 1,
        beats: beats + (dropped.beats ?? 0),
        haveFirstCode: haveFirstCode && factsOf(dropped.cause).code === code
      }
    }
  }
}
