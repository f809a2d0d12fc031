import { categoryDefaults, type Classification } from "./category.ts"
import { normaliseCode } from "./fields.ts"
import type { RetryPolicy } from "./policy.ts"

/** The code of a failure after a POST or a PATCH that may have taken effect, and that a retry would send again. */
export const outcomeUnknown = "OUTCOME_UNKNOWN"

/** Whether a policy says that a request with an unknown outcome may be sent again. */
export const repeatsUnknown = (policy: RetryPolicy): boolean => policy.retryableErrorCodes.includes(outcomeUnknown)

/** The number of one of the six rules. */
export type Rule = 1 | 2 | 3 | 4 | 5 | 6

/** Whether a kind of failure is retried, and by which rule. */
export interface Decision {
  readonly retry: boolean
  readonly rule: Rule
}

/**
 * Decides whether a kind of failure is retried. The first rule that matches wins:
 *
 * 1. `CLIENT_ERROR` and `NOT_FOUND` stop, whatever the lists say.
 * 2. A code in `nonRetryableErrorCodes` stops.
 * 3. A code in `retryableErrorCodes` is retried.
 * 4. A category in `nonRetryableCategories` stops.
 * 5. A category in `retryableCategories` is retried.
 * 6. The category's default applies.
 *
 * Rules 5 and 6 never retry `OUTCOME_UNKNOWN`.
 */
export const decide = (
  policy: RetryPolicy,
  { category, code }: Pick<Classification, "category" | "code">
): Decision => {
  const listed = normaliseCode(code)
  if (categoryDefaults[category] === "never") return { retry: false, rule: 1 }
  if (policy.nonRetryableErrorCodes.includes(listed)) return { retry: false, rule: 2 }
  if (policy.retryableErrorCodes.includes(listed)) return { retry: true, rule: 3 }
  if (policy.nonRetryableCategories.includes(category)) return { retry: false, rule: 4 }
  const isKnown = code !== outcomeUnknown
  if (policy.retryableCategories.includes(category)) return { retry: isKnown, rule: 5 }
  return { retry: isKnown && categoryDefaults[category] === "retry", rule: 6 }
}
