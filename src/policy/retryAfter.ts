// What a reply's headers say about when to come back, for our REST calls and for other clients' errors.
import * as DateTime from "effect/DateTime"
import * as Headers from "effect/http/Headers"
import * as Result from "effect/Result"

/** Gives a reply's header by its name in lower case. */
export type HeaderReader = (name: string) => string | undefined

/** Parses a header's number. If the header was sent twice, the first counts. */
const decimal = (text = ""): number | undefined => {
  const first = /^\s*(\d+(?:\.\d+)?)\s*(?:,|$)/.exec(text)?.[1]
  return first === undefined ? undefined : Number(first)
}

/** The instant that an HTTP date stands for. */
export const httpDate = (text = ""): number | undefined => {
  const parsed = Result.getOrUndefined(Headers.parseRetryAfter(text.trim()))
  return parsed === undefined || parsed._tag === "Duration" ? undefined : DateTime.toEpochMillis(parsed.dateTime)
}

const limitField = (header: HeaderReader, name: string): string | undefined =>
  ["x-ratelimit-", "x-rate-limit-", "ratelimit-"].map((prefix) => header(prefix + name)).find(Boolean)

/** The used-up limit in a `RateLimit` header: `remaining=0, reset=30`, or `"name";r=0;t=30` among others. */
const spentLimit = (header: HeaderReader): string | undefined => {
  const limits = header("ratelimit") ?? ""
  return /\bremaining=0+\b/.test(limits) ? limits : limits.split(",").find((limit) => /;\s*r=0+\b/.test(limit))
}

const isSpent = (header: HeaderReader): boolean =>
  decimal(limitField(header, "remaining")) === 0 || spentLimit(header) !== undefined

/** The grammar allows whole seconds or a date. */
const untilRetry = (text: string | undefined, now: number): number | undefined => {
  const [seconds, date] = [decimal(text), httpDate(text)]
  return seconds !== undefined && Math.floor(seconds) === seconds
    ? seconds * 1000
    : date === undefined
      ? undefined
      : date - now
}

/** A reset is given in seconds from now, in seconds or milliseconds since the epoch, or as a date. */
const untilReset = (header: HeaderReader, now: number): number | undefined => {
  const text =
    limitField(header, "reset-after") ??
    limitField(header, "reset") ??
    spentLimit(header)?.match(/\b(?:reset|t)=(\d+)/)?.[1] ??
    ""
  if (/^\d{4}-.*(Z|[+-]\d\d:?\d\d)$/.test(text)) return Date.parse(text) - now || undefined
  const reset = decimal(text) ?? 0
  return reset >= 1e12 ? reset - now : reset >= 1e9 ? reset * 1000 - now : reset * 1000 || untilRetry(text, now)
}

/** Whether a reply says that a rate limit refused the request. Some APIs, such as GitHub's, say so with a 403. */
export const isRateLimited = (status: number, header: HeaderReader): boolean =>
  status === 429 || (status === 403 && (header("retry-after") !== undefined || isSpent(header)))

/**
 * The whole milliseconds that a reply asks us to wait, if above zero: by `retry-after-ms`, by `Retry-After`, or until
 * the rate limit that refused it is reset.
 */
export const retryAfterMillis = (header: HeaderReader, now: number, wasLimited: boolean): number | undefined => {
  // If this limit has requests left, another limit refused the request, and this limit's reset says nothing.
  const isThisLimit = wasLimited && (isSpent(header) || limitField(header, "remaining") === undefined)
  const wait =
    decimal(header("retry-after-ms") ?? header("x-ms-retry-after-ms")) ??
    untilRetry(header("retry-after"), now) ??
    (isThisLimit ? untilReset(header, now) : undefined)
  return wait !== undefined && wait > 0 ? Math.min(Math.ceil(wait), Number.MAX_SAFE_INTEGER) : undefined
}
