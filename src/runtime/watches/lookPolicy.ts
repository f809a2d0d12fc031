import { make, type RetryPolicy } from "../../policy/RetryPolicy.ts"
import type { Plan } from "./model.ts"

/** After this many retries the watch continues as new, which empties its history, and looks again. */
const mostRetries = 500

/** In milliseconds: the longest wait after a refused login. */
export const longestLoginWait = 3_600_000

/** The retry policy of a watch's looks. Its waits grow until they equal the interval between two looks. */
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
