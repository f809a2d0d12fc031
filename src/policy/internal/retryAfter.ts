import * as DateTime from "effect/DateTime"
import * as Headers from "effect/http/Headers"
import * as Result from "effect/Result"

/** Gives a reply's header by its name in lower case. */
export type HeaderReader = (name: string) => string | undefined

const decimal = (text = ""): number | undefined => (/^\s*\d+(\.\d+)?\s*$/.test(text) ? Number(text) : undefined)

const httpDate = (text = ""): number | undefined => {
  const parsed = Result.getOrUndefined(Headers.parseRetryAfter(text))
  return parsed === undefined || parsed._tag === "Duration" ? undefined : DateTime.toEpochMillis(parsed.dateTime)
}

const isLimitSpent = (header: HeaderReader): boolean => decimal(header("x-ratelimit-remaining")) === 0

const untilRetry = (text: string | undefined, now: number): number | undefined => {
  const seconds = decimal(text)
  if (seconds !== undefined) return seconds * 1000
  const date = httpDate(text)
  return date === undefined ? undefined : date - now
}

/** Servers give a limit's reset as epoch milliseconds, as epoch seconds, or as seconds from now. */
const untilReset = (text: string | undefined, now: number): number | undefined => {
  const reset = decimal(text)
  if (reset === undefined) return undefined
  return reset > 1e12 ? reset - now : reset > 1e9 ? reset * 1000 - now : reset * 1000
}

/**
 * The whole milliseconds that a reply asks us to wait, if above zero: by `retry-after-ms`, by `Retry-After` in seconds
 * or as a date, or until a spent rate limit resets. An instant is measured from the reply's `Date`, so that the two
 * clocks need not agree, and from `now` if it has none.
 */
export const retryAfterMillis = (header: HeaderReader, now: number): number | undefined => {
  const sentAt = httpDate(header("date")) ?? now
  const wait =
    decimal(header("retry-after-ms") ?? header("x-ms-retry-after-ms")) ??
    untilRetry(header("retry-after"), sentAt) ??
    (isLimitSpent(header) ? untilReset(header("x-ratelimit-reset"), sentAt) : undefined)
  return wait !== undefined && wait > 0 ? Math.min(Math.ceil(wait), Number.MAX_SAFE_INTEGER) : undefined
}

/** Whether a reply's headers show a rate limit. Some APIs, such as GitHub's, answer one with 403. */
export const showsRateLimit = (header: HeaderReader): boolean =>
  header("retry-after") !== undefined || isLimitSpent(header)
