import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"

/**
 * What a policy does with each category unless told otherwise. No list can make a policy retry a category that is
 * marked `never`.
 */
export const categoryDefaults = {
  NETWORK: "retry",
  TIMEOUT: "retry",
  SERVER_ERROR: "retry",
  SERVICE_UNAVAILABLE: "retry",
  RATE_LIMITED: "retry",
  AUTHENTICATION: "stop",
  VALIDATION: "stop",
  UNSUPPORTED: "stop",
  UNKNOWN: "stop",
  CLIENT_ERROR: "never",
  NOT_FOUND: "never"
} as const

/**
 * The kind of a failure, which decides whether it is retried by default.
 *
 * - Retried: `NETWORK` (a refused or reset connection, DNS), `TIMEOUT` (408, an attempt's timeout, a lost worker),
 *   `SERVER_ERROR` (500, 502, 504, a SQL deadlock), `SERVICE_UNAVAILABLE` (503) and `RATE_LIMITED` (429).
 * - Retried only if a policy lists it: `AUTHENTICATION` (401, 403, 407, a login, a host key, a certificate), `VALIDATION` (422,
 *   a value that fails its Schema, a bad URL), `UNSUPPORTED` (501, 505) and `UNKNOWN` (anything else).
 * - Never retried: `CLIENT_ERROR` (400 and the other 4xx) and `NOT_FOUND` (404, 410, a missing file).
 */
export type Category = keyof typeof categoryDefaults

/** Every category. */
export const categories = Object.keys(categoryDefaults) as ReadonlyArray<Category>

/** The Schema of a category. */
export const Category: Schema.Literals<ReadonlyArray<Category>> = Schema.Literals(categories)

/** What a policy needs to know about a failure. */
export interface Classification {
  readonly category: Category
  /** Names the failure within its category: `HTTP_503`, `ECONNRESET`, `LEDGER_LOCKED`. */
  readonly code: string
  /** The least wait before a retry, where the other side asked for a wait. */
  readonly retryAfter?: Duration.Input | undefined
  /** The attempt certainly changed nothing, so even an `atMostOnce` activity may repeat it. */
  readonly noEffect?: boolean | undefined
}
