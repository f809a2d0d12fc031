import type * as Duration from "effect/Duration"
import * as Formatter from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { toMillis } from "../internal/duration.ts"
import { categories, type Category } from "./category.ts"
import { RetryPolicy } from "./policy.ts"

/** The most retries that a policy may have, unless code moves the limit. */
export const defaultAttemptLimit = 5

const defaults: RetryPolicy = {
  maxAttempts: 3,
  delay: 3000,
  maxDelay: 10_000,
  maxJitter: 500,
  maxRetryAfter: 3_600_000,
  retryableErrorCodes: [],
  nonRetryableErrorCodes: [],
  retryableCategories: [],
  nonRetryableCategories: []
}

/** Brings a value, as people write it, to the form that the Schema checks. */
interface Spelling {
  readonly normalise: (written: unknown) => unknown
  readonly allowed: string
}

const count: Spelling = {
  normalise: (written) => (Predicate.isString(written) && /^\s*\d+\s*$/.test(written) ? Number(written) : written),
  allowed: "a whole number, 0 or more"
}

const duration: Spelling = {
  normalise: toMillis,
  allowed: 'whole milliseconds (5000) or a duration ("5 seconds", "5s"), 0 or more'
}

/** A code in the form in which codes are compared: `econnreset` is `ECONNRESET`, and `503` is `HTTP_503`. */
export const normaliseCode = (code: string | number): string =>
  String(code)
    .trim()
    .toUpperCase()
    .replace(/^[1-5]\d\d$/, "HTTP_$&")

const listOf = (item: (written: unknown) => unknown, allowed: string): Spelling => ({
  normalise: (written) => (Array.isArray(written) ? Object.freeze(written.map(item)) : written),
  allowed
})

const codes = listOf(
  (code) =>
    Number.isInteger(code) || (Predicate.isString(code) && !/^\s*(\dxx)?\s*$|,/i.test(code))
      ? normaliseCode(code as string | number)
      : undefined,
  'a list of single codes, such as [503, "ECONNRESET"]'
)

const categoryList = listOf(
  (category) => (Predicate.isString(category) ? category.trim().toUpperCase() : category),
  `a list out of ${categories.join(", ")}`
)

const spellings: Record<keyof RetryPolicy, Spelling> = {
  maxAttempts: count,
  delay: duration,
  maxDelay: duration,
  maxJitter: duration,
  maxRetryAfter: duration,
  retryableErrorCodes: codes,
  nonRetryableErrorCodes: codes,
  retryableCategories: categoryList,
  nonRetryableCategories: categoryList
}

/** The fields of a policy as code gives them. A field that is left out has its value from `RetryPolicy.default`. */
export interface Fields {
  /** Retries after the first try: 3 allows four executions. Cadence and Temporal count the first try; this does not. */
  readonly maxAttempts?: number | undefined
  /** The first wait, 3 seconds by default. The wait before retry `n`, from 0, is `min(maxDelay, delay × 2ⁿ)` plus jitter. */
  readonly delay?: Duration.Input | undefined
  /** The cap on a wait, before jitter. Left out, it is 10 seconds or `delay`, whichever is longer. */
  readonly maxDelay?: Duration.Input | undefined
  /** The most that is added to a wait at random, 500 ms by default. */
  readonly maxJitter?: Duration.Input | undefined
  /**
   * The cap on a wait that an error asks for, 1 hour by default. An error asks through its `retryAfter` field, which is a
   * `Duration` or milliseconds, or through the headers of an HTTP reply that it holds: `Retry-After`, `retry-after-ms`, or the
   * reset time of a rate limit that is used up.
   */
  readonly maxRetryAfter?: Duration.Input | undefined
  /** Codes to retry, such as an error's `_tag`. Letter case does not count, and `503` is `HTTP_503`. See `decide` for the order of the lists. */
  readonly retryableErrorCodes?: ReadonlyArray<string | number> | undefined
  /** Codes that are never retried, whatever the other lists say. */
  readonly nonRetryableErrorCodes?: ReadonlyArray<string | number> | undefined
  /** Categories to retry besides those that are retried by default. `CLIENT_ERROR` and `NOT_FOUND` never are. */
  readonly retryableCategories?: ReadonlyArray<Category> | undefined
  /** Categories that are not retried, unless the failure's code is in `retryableErrorCodes`. */
  readonly nonRetryableCategories?: ReadonlyArray<Category> | undefined
}

const scheduleIsNoPolicy =
  "it is a Schedule, which is code. An activity's policy is stored with each call and read by other workers, so it has to " +
  "be data. For Schedule.exponential(100), write { delay: 100 }, with maxDelay for a cap, maxJitter for jitter and " +
  "maxAttempts for the number of retries. Activity.supervise stores nothing, and takes any Schedule."

const show = (value: unknown): string => Formatter.format(value).slice(0, 200)

/** Checks the fields of a policy, from code or from a file. A failure is a sentence about the first bad key. */
export const fromFields = (fields: unknown, attemptLimit: number): Result.Result<RetryPolicy, string> => {
  if (!Schema.is(Schema.Natural)(attemptLimit)) {
    return Result.fail(`attemptLimit must be ${count.allowed}, but is ${show(attemptLimit)}.`)
  }
  if (Schedule.isSchedule(fields)) return Result.fail(scheduleIsNoPolicy)
  if (!Predicate.isObject(fields)) return Result.fail(`expected an object, such as { "maxAttempts": 2 }.`)
  const given: Record<string, unknown> = {}
  for (const [key, written] of Object.entries(fields)) {
    if (key === "$schema" || written === undefined) continue
    if (!Object.hasOwn(spellings, key)) {
      return Result.fail(`unknown key ${show(key)}. The allowed keys are ${Object.keys(spellings).join(", ")}.`)
    }
    const { allowed, normalise } = spellings[key as keyof RetryPolicy]
    given[key] = normalise(written)
    if (!Schema.is(RetryPolicy.fields[key as keyof RetryPolicy])(given[key])) {
      return Result.fail(`${key} must be ${allowed}, but is ${show(written)}.`)
    }
  }
  const maxDelay = Math.max(defaults.maxDelay, Number(given.delay ?? 0))
  const policy: RetryPolicy = Object.freeze({ ...defaults, maxDelay, ...given })
  if (policy.maxAttempts <= attemptLimit) return Result.succeed(policy)
  return Result.fail(
    `maxAttempts is ${policy.maxAttempts}, above the limit of ${attemptLimit}. It counts retries after the first ` +
      "try. Lower it, or move the limit in code with the attemptLimit option."
  )
}
