import * as Data from "effect/Data"
import * as Schema from "effect/Schema"
import { Category } from "./category.ts"

const count = (description: string): Schema.Natural => Schema.Natural.annotate({ description })

/** A retry policy as data, with its durations in milliseconds. */
export const RetryPolicy = Schema.Struct({
  /** Retries after the first try: 3 allows four executions. Cadence and Temporal count the first try; this does not. */
  maxAttempts: count(
    "Retries after the first try: 3 allows four executions. Cadence and Temporal count the first try."
  ),
  /** The first wait. It doubles with each retry. */
  delay: count("The first wait. It doubles with each retry."),
  /** The cap on a wait, before jitter. */
  maxDelay: count("The cap on a wait, before jitter."),
  /** The most that is added to a wait at random. */
  maxJitter: count("The most that is added to a wait at random."),
  /** The cap on a wait that a server asks for. */
  maxRetryAfter: count("The cap on a wait that a server asks for."),
  retryableErrorCodes: Schema.Array(Schema.String).annotate({
    description: "Codes to retry, whatever their category."
  }),
  nonRetryableErrorCodes: Schema.Array(Schema.String).annotate({ description: "Codes never to retry." }),
  retryableCategories: Schema.Array(Category).annotate({ description: "Categories to retry." }),
  nonRetryableCategories: Schema.Array(Category).annotate({ description: "Categories not to retry." })
})
export type RetryPolicy = typeof RetryPolicy.Type

/** A policy that is invalid, unreadable or unknown. The message names the file, the key and what is allowed. */
export class RetryPolicyError extends Data.TaggedError("RetryPolicyError")<{ readonly message: string }> {}
