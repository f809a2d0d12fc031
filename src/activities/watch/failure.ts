// A look that fails is retried whatever its error, because a watch has nothing else to do.
import * as Data from "effect/Data"
import type { Category } from "../../policy/category.ts"
import { make, type RetryPolicy } from "../../policy/RetryPolicy.ts"
import type { FileError } from "../transfer/Volume.ts"
import type { Plan, Scan } from "./model.ts"

class LookFailed extends Data.TaggedError("LookFailed")<{
  readonly category: Category
  readonly code: string
  readonly message: string
  readonly retryAfter: number | undefined
}> {}

/** After so many retries the watch continues as new, which empties its history, and looks again. */
const mostRetries = 500

const longestLoginWait = 3_600_000

/** The waits grow to the pause between two looks. */
export const policyOfLooks = ({ every }: Plan): RetryPolicy =>
  make(
    {
      maxAttempts: mostRetries,
      delay: Math.ceil(Math.min(every, 3000)),
      maxDelay: Math.ceil(every),
      maxRetryAfter: Math.ceil(Math.max(every, longestLoginWait)),
      retryableCategories: ["AUTHENTICATION", "VALIDATION", "UNSUPPORTED", "UNKNOWN"]
    },
    { attemptLimit: mostRetries }
  )

/** The error of a look, with its watch and folder. After a refused login, which could lock the account, each wait is four times the last. */
export const lookFailed = ({ plan, watch }: Scan, error: FileError, attempt: number): LookFailed | FileError => {
  if (watch === undefined) return error
  const { category, code } = error
  const isLogin = category === "AUTHENTICATION" && code !== "PERMISSION_DENIED"
  return new LookFailed({
    // No policy retries these two categories.
    category: category === "NOT_FOUND" || category === "CLIENT_ERROR" ? "SERVICE_UNAVAILABLE" : category,
    code,
    message: `Watch "${watch}" cannot look at ${JSON.stringify(plan.path)}. ${error.message}`,
    retryAfter: isLogin ? Math.min(plan.every * 4 ** attempt, Math.max(plan.every, longestLoginWait)) : undefined
  })
}
