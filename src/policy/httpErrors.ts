/** Finds a reply's status and headers on the errors of HTTP clients, and the signs that a 4xx is transient. */
import * as Predicate from "effect/Predicate"
import { chainOf, field, safely, textField } from "../internal/errors.ts"
import { type Category, categoryDefaults, type Classification } from "./category.ts"
import { fromStatus, isErrorStatus, ownName, type Recogniser, table } from "./knownErrors.ts"
import { type HeaderReader, httpDate, isRateLimited, retryAfterMillis } from "./retryAfter.ts"

const repliesOf = (error: unknown): ReadonlyArray<unknown> => [field(error, "response"), field(error, "$response")]

const readHeader = (headers: object, name: string): unknown => {
  const get = field(headers, "get")
  return Predicate.isFunction(get)
    ? get.call(headers, name)
    : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1]
}

const headersOf = (error: unknown): HeaderReader | undefined => {
  const headers = [...repliesOf(error), error].map((each) => field(each, "headers")).find(Predicate.isObjectKeyword)
  return headers && ((name) => safely(() => [readHeader(headers, name)].flat()[0]?.toString()))
}

/** The milliseconds that the reply on an error asks us to wait. An instant counts from the reply's own date. */
export const headerWait = (error: unknown, wasLimited: boolean): number | undefined => {
  const header = headersOf(error)
  return header && retryAfterMillis(header, httpDate(header("date")) ?? Date.now(), wasLimited)
}

/** The names that cloud APIs give to transient faults which they answer with 400, 403 or 409. */
const transientNames = table({
  RATE_LIMITED: [
    ...["ProvisionedThroughputExceededException", "RequestLimitExceeded", "LimitExceededException", "SlowDown"],
    ...["TooManyRequestsException", "BandwidthLimitExceeded", "rateLimitExceeded", "userRateLimitExceeded"]
  ],
  TIMEOUT: ["RequestTimeout", "RequestTimeoutException"],
  SERVER_ERROR: ["PriorRequestNotComplete", "TransactionInProgressException", "TransactionConflictException"]
})

const throttlingName = /Throttl(ed|ing)(Exception)?$/

/** Whether a library has marked its error as worth a retry. */
export const isMarkedRetryable = (error: unknown): boolean =>
  field(error, "retryable") === true ||
  field(error, "retriable") === true ||
  Predicate.isObjectKeyword(field(error, "$retryable"))

const hintInFields = (error: unknown): Category | undefined => {
  // Google's APIs put the name in `errors[].reason`.
  const reasons = chainOf(error).map((link) => textField(link, "reason"))
  for (const name of [ownName(error), textField(error, "code"), ...reasons].filter(Predicate.isString)) {
    const category = throttlingName.test(name) ? "RATE_LIMITED" : transientNames.get(name)
    if (category !== undefined) return category
  }
  if (field(field(error, "$retryable"), "throttling") === true) return "RATE_LIMITED"
  return isMarkedRetryable(error) ? "SERVER_ERROR" : undefined
}

const hintInHeaders = (code: string, header: HeaderReader): Category | undefined => {
  if (code === "HTTP_403" && isRateLimited(403, header)) return "RATE_LIMITED"
  return (header("x-should-retry") ?? header("stripe-should-retry")) === "true" ? "SERVER_ERROR" : undefined
}

/** Moves a 4xx into a category that is retried, if the error says that it is transient. Its code stays. */
export const withRetryHint = (found: Classification, error: unknown): Classification => {
  if (categoryDefaults[found.category] === "retry" || !found.code.startsWith("HTTP_4")) return found
  const header = headersOf(error)
  const category =
    (header && hintInHeaders(found.code, header)) ??
    (field(error, "_tag") === undefined ? hintInFields(error) : undefined)
  return category === undefined ? found : { category, code: found.code }
}

/** Recognises an HTTP status in the places where only some clients put it. */
export const fromReplyStatus: Recogniser = (error) => {
  const serviceStatus = field(field(error, "$metadata"), "httpStatusCode")
  const replyStatuses = repliesOf(error).map((reply) => field(reply, "statusCode"))
  // SendGrid has the status only as the error's code, beside the reply's headers.
  const statusAsCode = field(field(error, "response"), "headers") && field(error, "code")
  const status = [serviceStatus, ...replyStatuses, statusAsCode].find(isErrorStatus)
  if (status === undefined) return undefined
  const plain = fromStatus(status)
  const { category, code } = withRetryHint(plain, error)
  // AWS answers most refusals with 400, and tells them apart by name.
  const isNamed = serviceStatus !== undefined && categoryDefaults[plain.category] !== "retry"
  return { category, code: (isNamed ? ownName(error) : undefined) ?? code }
}
