import * as Result from "effect/Result"
import { defaultAttemptLimit, type Fields, fromFields } from "./fields.ts"
import { type RetryPolicy, RetryPolicyError } from "./policy.ts"

/** What only code may decide about a policy. */
export interface Options {
  /** The highest `maxAttempts` allowed, 5 by default. A higher value is refused, never clamped. */
  readonly attemptLimit?: number | undefined
}

// The policies that have been checked, perhaps under another `attemptLimit`. They are plain data and carry no mark of
// the check.
const checked = new WeakSet<object>()

/** Checks fields that came from `source`, which is named in the error. */
export const check = (
  fields: unknown,
  source: string,
  options?: Options
): Result.Result<RetryPolicy, RetryPolicyError> =>
  Result.mapBoth(fromFields(fields, options?.attemptLimit ?? defaultAttemptLimit), {
    onFailure: (problem) => new RetryPolicyError({ message: `${source}: ${problem}` }),
    onSuccess(policy) {
      checked.add(policy)
      return policy
    }
  })

/**
 * Makes a policy. Throws a `RetryPolicyError` that names the field and its bound if one is invalid.
 *
 * `make({ maxAttempts: 2, delay: "5 seconds", maxJitter: 0 })` allows three executions, 5 and 10 seconds apart.
 *
 * @example
 * ```ts
 * import { RetryPolicy } from "effect-pulse"
 *
 * // Waits of 1, 2, 4 and 5 seconds, each plus jitter.
 * const policy = RetryPolicy.make({ maxAttempts: 4, delay: "1 second", maxDelay: "5 seconds" })
 * ```
 */
export const make = (fields: Fields = {}, options?: Options): RetryPolicy =>
  Result.getOrThrow(check(fields, "Invalid retry policy", options))

/** Gives a policy as it is, and makes a policy of bare fields. */
export const toPolicy = (fields: Fields): RetryPolicy => (checked.has(fields) ? (fields as RetryPolicy) : make(fields))

/** A policy that was checked before it was stored, perhaps under a higher `attemptLimit`. */
export const storedPolicy = (policy: RetryPolicy): RetryPolicy => (checked.add(policy), policy)

/**
 * Three retries, after 3, 6 and 10 seconds, each plus up to half a second. Every activity has this policy unless it
 * sets `retry`.
 */
export const defaultPolicy: RetryPolicy = make()
