// A failed scan is retried whatever its error, because a watch has nothing else to do.
import * as Data from "effect/Data"
import type { Category } from "../../policy/category.ts"
import { longestLoginWait } from "../../runtime/watches/lookPolicy.ts"
import type { FileError } from "../transfer/Volume.ts"
import type { Scan } from "../../runtime/watches/model.ts"

class LookFailed extends Data.TaggedError("LookFailed")<{
  readonly category: Category
  readonly code: string
  readonly message: string
  readonly retryAfter: number | undefined
}> {}

/**
 * The error of a scan, with its watch and folder. After a refused login each wait is four times the last, since
 * repeated logins could lock the account.
 */
export const lookFailed = ({ plan, watch }: Scan, error: FileError, attempt: number): LookFailed | FileError => {
  if (watch === undefined) return error
  const { category, code } = error
  const isLogin = category === "AUTHENTICATION" && code !== "PERMISSION_DENIED"
  return new LookFailed({
    // No policy retries these two categories, so they are replaced.
    category: category === "NOT_FOUND" || category === "CLIENT_ERROR" ? "SERVICE_UNAVAILABLE" : category,
    code,
    message: `Watch "${watch}" cannot look at ${JSON.stringify(plan.path)}. ${error.message}`,
    retryAfter: isLogin ? Math.min(plan.every * 4 ** attempt, Math.max(plan.every, longestLoginWait)) : undefined
  })
}
