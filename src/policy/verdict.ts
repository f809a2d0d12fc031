import * as Schema from "effect/Schema"
import { formatMillis } from "../internal/duration.ts"
import type { Category } from "./category.ts"
import type { RetryPolicy } from "./policy.ts"
import { decide, outcomeUnknown, repeatsUnknown } from "./rules.ts"

const Rule = Schema.Literals([1, 2, 3, 4, 5, 6])

/** What follows a failed attempt: a retry after `wait` milliseconds, or a stop and its reason. */
export const Verdict = Schema.Union([
  Schema.Struct({ retry: Schema.Literal(true), rule: Rule, wait: Schema.Finite }),
  Schema.Struct({
    retry: Schema.Literal(false),
    rule: Schema.optionalKey(Rule),
    because: Schema.Literals([
      "Rule",
      "NoRetriesLeft",
      "NoTimeLeft",
      "AtMostOnce",
      "OutcomeUnknown",
      "NeverRetried",
      "Cancelled",
      "Pinned"
    ])
  })
])
export type Verdict = typeof Verdict.Type

/** A failed attempt, as far as the verdict depends on it. */
export interface Facts {
  readonly category: Category
  readonly code: string
  readonly retryAfter?: number | undefined
  readonly noEffect?: boolean | undefined
  /** A retry would repeat a POST or a PATCH that may have taken effect: the call itself, or one of its inner calls. */
  readonly unrepeatable?: boolean | undefined
  /**
   * Set if no policy may retry the failure: a defect, a value past the size limit, or a timeout that covers more than
   * one attempt.
   */
  readonly final?: boolean | undefined
}

/** What the verdict needs to know about the call. */
export interface RetryContext {
  readonly policy: RetryPolicy
  readonly atMostOnce: boolean
  /** Whether the call itself is a POST or a PATCH that is not safe to repeat. */
  readonly nonIdempotent: boolean
  /** The Schedule's next wait, or `undefined` if it has ended. */
  readonly backoff: number | undefined
  /** Milliseconds until `scheduleToClose`. */
  readonly timeLeft: number
}

/** The one place where a failed attempt becomes a retry or a stop, for local calls and workers alike. */
export const judge = (failure: Facts, context: RetryContext): Verdict => {
  const { atMostOnce, backoff, nonIdempotent, policy, timeLeft } = context
  if (failure.final) return { retry: false, because: "NeverRetried" }
  const { retry, rule } = decide(policy, failure)
  if (!retry) return { retry, rule, because: failure.code === outcomeUnknown && rule >= 5 ? "OutcomeUnknown" : "Rule" }
  if (atMostOnce && !failure.noEffect) return { retry: false, rule, because: "AtMostOnce" }
  // A listed code says that the request may be repeated only if the request itself has failed with that code.
  if (failure.unrepeatable && !repeatsUnknown(policy) && !(nonIdempotent && rule === 3))
    return { retry: false, rule, because: "OutcomeUnknown" }
  if (backoff === undefined) return { retry: false, rule, because: "NoRetriesLeft" }
  const wait = Math.ceil(Math.max(backoff, Math.min(failure.retryAfter ?? 0, policy.maxRetryAfter)))
  return wait < timeLeft ? { retry, rule, wait } : { retry: false, rule, because: "NoTimeLeft" }
}

/** The advice on how to repeat a POST or a PATCH although it may have taken effect. */
export const waysToRepeat =
  "If a repeat is safe, say so: with honoursIdempotencyKeys: true in RestClient.make, the call's own idempotencyKey, " +
  `atMostOnce: false on the call, or "${outcomeUnknown}" in the policy's retryableErrorCodes.`

const stoppedByRule = (rule: number | undefined, { category, code }: Facts): string => {
  if (rule === 1) return `${category} is never retried`
  if (rule === 2) return `${code} is in nonRetryableErrorCodes`
  if (rule === 4) return `${category} is in nonRetryableCategories`
  return category === "UNKNOWN" ? "unclassified errors stop" : `${category} stops by default`
}

/** A verdict in words. */
export const describeVerdict = (verdict: Verdict, failure: Facts): string => {
  if (verdict.retry) return `Retrying in ${formatMillis(verdict.wait)} (rule ${verdict.rule}).`
  switch (verdict.because) {
    case "Rule":
      return `Not retried (rule ${verdict.rule}): ${stoppedByRule(verdict.rule, failure)}.`
    case "NoRetriesLeft":
      return "No retries are left."
    case "NoTimeLeft":
      return "Not retried: the next wait would pass timeouts.scheduleToClose."
    case "AtMostOnce":
      return "Not retried: the activity is atMostOnce, and this attempt may have taken effect."
    case "OutcomeUnknown":
      return "Not retried: that would repeat a POST or a PATCH which may have taken effect."
    case "NeverRetried":
      return "No policy retries this."
    case "Cancelled":
      return "Not retried: the activity was cancelled."
    case "Pinned":
      return "Not retried: it can run on no other worker."
  }
}

/** A verdict in words, with how to retry a failure that stops only by default. */
export const explain = (verdict: Verdict, failure: Facts): string => {
  const described = describeVerdict(verdict, failure)
  if (verdict.retry || verdict.because !== "Rule" || verdict.rule !== 6) return described
  const orClassify = failure.category === "UNKNOWN" ? ", or give the activity a classify option" : ""
  return `${described} To retry it, add "${failure.code}" to the policy's retryableErrorCodes${orClassify}.`
}
