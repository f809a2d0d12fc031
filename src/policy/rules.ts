import { type Category, categoryDefaults, type Classification } from "./category.ts"
import { normaliseCode } from "./fields.ts"
import type { RetryPolicy } from "./policy.ts"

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
 * A failure with an `unknownCode` is also matched by that code, and by the category `UNKNOWN`.
 */
export const decide = (
  policy: RetryPolicy,
  failure: Pick<Classification, "category" | "code" | "unknownCode">
): Decision => {
  const { category, code, unknownCode } = failure
  const hasCode = (list: ReadonlyArray<string>): boolean =>
    list.includes(normaliseCode(code)) || (unknownCode !== undefined && list.includes(normaliseCode(unknownCode)))
  const hasCategory = (list: ReadonlyArray<Category>): boolean =>
    list.includes(category) || (unknownCode !== undefined && list.includes("UNKNOWN"))
  if (categoryDefaults[category] === "never") return { retry: false, rule: 1 }
  if (hasCode(policy.nonRetryableErrorCodes)) return { retry: false, rule: 2 }
  if (hasCode(policy.retryableErrorCodes)) return { retry: true, rule: 3 }
  if (hasCategory(policy.nonRetryableCategories)) return { retry: false, rule: 4 }
  if (hasCategory(policy.retryableCategories)) return { retry: true, rule: 5 }
  return { retry: categoryDefaults[category] === "retry", rule: 6 }
}
