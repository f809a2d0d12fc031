// What a reply's headers say about when to come back.
import * as Duration from "effect/Duration"
import * as Headers from "effect/http/Headers"
import * as Result from "effect/Result"

type Fields = Readonly<Record<string, string | undefined>>

const prefixes = ["x-ratelimit-", "x-rate-limit-", "ratelimit-"]

/** Of a number that was sent twice, the first. */
const single = (value = ""): string => /^[\d.]+(?=\s*,)/.exec(value)?.[0] ?? value.trim()

const limitField = (headers: Fields, name: string): string =>
  single(prefixes.map((prefix) => headers[prefix + name]).find(Boolean))

/** The used-up limit in a `RateLimit` header: `remaining=0, reset=30`, or `"name";r=0;t=30` among others. */
const spentLimit = ({ ratelimit = "" }: Fields): string | undefined =>
  /\bremaining=0+\b/.test(ratelimit) ? ratelimit : ratelimit.split(",").find((limit) => /;\s*r=0+\b/.test(limit))

const isSpent = (headers: Fields): boolean =>
  /^0+(\.0+)?$/.test(limitField(headers, "remaining")) || spentLimit(headers) !== undefined

const retryAfter = (value: string, now: number): number | undefined => {
  const asked = Headers.parseRetryAfter(value)
  return Result.isSuccess(asked) ? Duration.toMillis(Headers.retryAfterDelay(asked.success, now)) : undefined
}

/** A reset is given in seconds from now, in seconds or milliseconds since the epoch, or as a date. */
const untilReset = (value: string, now: number): number | undefined => {
  if (/^\d{4}-.*(Z|[+-]\d\d:?\d\d)$/.test(value)) return Date.parse(value) - now || undefined
  if (!/^\d+(\.\d+)?$/.test(value)) return retryAfter(value, now)
  const reset = Number(value)
  return reset >= 1e12 ? reset - now : reset >= 1e9 ? reset * 1000 - now : reset * 1000
}

/** Whether a reply says that a rate limit refused the request. Some APIs say so with a 403. */
export const isRateLimited = (status: number, headers: Fields): boolean =>
  status === 429 || (status === 403 && (headers["retry-after"] !== undefined || isSpent(headers)))

/** The wait that a reply asks for, in milliseconds: its `Retry-After`, or the time until a used-up limit is reset. */
export const askedWait = (status: number, headers: Fields, now: number): number | undefined => {
  const asked = retryAfter(single(headers["retry-after"]), now)
  // Where requests remain, it was another limit that refused this one.
  const isThisLimit = isRateLimited(status, headers) && (isSpent(headers) || limitField(headers, "remaining") === "")
  const reset =
    limitField(headers, "reset-after") ||
    limitField(headers, "reset") ||
    spentLimit(headers)?.match(/\b(?:reset|t)=(\d+)/)?.[1]
  const wait = asked ?? (isThisLimit && reset ? untilReset(reset, now) : undefined)
  return wait !== undefined && wait > 0 ? Math.min(Math.ceil(wait), Number.MAX_SAFE_INTEGER) : undefined
}
