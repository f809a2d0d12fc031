// Whether a failed attempt may have acted. If any attempt of a call may have acted, the next equal call takes over its
// key.
import type { Category } from "../../policy/category.ts"
import { outcomeUnknown } from "../../policy/rules.ts"
import type { FailedAttempt } from "./ActivityError.ts"

/** The categories of the errors with which a service turns a request down. */
const refusals: ReadonlyArray<Category> = ["CLIENT_ERROR", "NOT_FOUND", "AUTHENTICATION", "VALIDATION", "UNSUPPORTED"]

/** The codes that we give an attempt which may have acted, whatever their category. */
const afterActing: ReadonlyArray<string> = [
  outcomeUnknown,
  "INVALID_RESULT",
  "INVALID_CHECKPOINT",
  "UNSTORABLE",
  "REPEAT_TOO_LATE",
  "RESULT_REMOVED",
  "RESULT_UNREADABLE"
]

/** Whether the server has refused an attempt. It would give the same answer to the same key again. */
export const wasRefused = ({ cause }: FailedAttempt): boolean => {
  if (cause._tag !== "Failed") return false
  const isDeclared = cause.error !== undefined && cause.category === "UNKNOWN"
  return (refusals.includes(cause.category) || isDeclared) && !afterActing.includes(cause.code)
}

/** An attempt has certainly not acted only if it never began, had no effect or was refused, and no inner POST has acted. */
export const mayHaveActed = (attempt: FailedAttempt): boolean => {
  const { cause, startedAt, unrepeatable } = attempt
  if (unrepeatable) return true
  return cause._tag === "Failed" ? !cause.noEffect && !wasRefused(attempt) : startedAt !== undefined
}
