/**
 * Which failures to retry, how often, and how long to wait. A policy is data: it can come from a JSON file, and it is
 * stored with the work that uses it.
 */
// oxlint-disable-next-line typescript/triple-slash-reference -- Lets tsc name every public type from any entry point.
/// <reference path="../index.ts" preserve="true" />
import { classify } from "./Classification.ts"
import { make } from "./make.ts"
import type { RetryPolicy } from "./policy.ts"
import { decide } from "./rules.ts"

export { toSchedule } from "./backoff.ts"
export type { Fields } from "./fields.ts"
export { defaultPolicy as default, make, type Options } from "./make.ts"
export { RetryPolicy, RetryPolicyError } from "./policy.ts"
export { fromFile, fromJson, layerDirectory } from "./resources.ts"
export { decide, type Decision, type Rule } from "./rules.ts"

/** Two retries, after 1 and 2 seconds, each plus up to 200 ms. For a caller who is waiting. */
export const quick: RetryPolicy = make({ maxAttempts: 2, delay: 1000, maxDelay: 3000, maxJitter: 200 })

/** Three retries, after 5, 10 and 20 seconds, each plus up to a second. For a service that recovers slowly. */
export const patient: RetryPolicy = make({ maxAttempts: 3, delay: 5000, maxDelay: 20_000, maxJitter: 1000 })

/**
 * The waits of the default policy with no end to retries, for polling. It still retries only the errors that the
 * default policy retries. In a workflow each retry is an event, so a history is full after about six days, or 12 hours
 * on Temporal. To poll for longer, catch a `scheduleToClose` timeout and continue as new. A policy file cannot choose
 * it.
 */
export const forever: RetryPolicy = make(
  { maxAttempts: Number.MAX_SAFE_INTEGER },
  { attemptLimit: Number.MAX_SAFE_INTEGER }
)

/** One try and no retry. */
export const none: RetryPolicy = make({ maxAttempts: 0 })

/**
 * Whether the policy's rules retry an error. Fits the `while` option of a plain `Effect.retry`.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { RetryPolicy } from "effect-pulse"
 *
 * const policy = RetryPolicy.quick
 * const call = Effect.fail({ status: 503 }).pipe(
 *   Effect.retry({ schedule: RetryPolicy.toSchedule(policy), while: RetryPolicy.isRetryable(policy) })
 * )
 * ```
 */
export const isRetryable =
  (policy: RetryPolicy) =>
  (error: unknown): boolean =>
    decide(policy, classify(error)).retry
