import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { asSentence, messageOf, oneLine, stackOf } from "../../internal/text.ts"
import { categories, classify } from "../../policy/Classification.ts"
import { outcomeUnknown } from "../../policy/rules.ts"
import { judge, type RetryContext } from "../../policy/verdict.ts"
import {
  type AttemptTiming,
  describeAttempt,
  factsOf,
  type FailedAttempt,
  type Reason
} from "../model/ActivityError.ts"
import { sizeLimit, tooDeep } from "../model/bounds.ts"
import type { CodecError } from "../model/codec.ts"
import type { ActivityDefinition } from "../model/definition.ts"
import { asFormat2Read } from "../model/formats/format2Failures.ts"
import type { LiveAttempt } from "./LiveAttempt.ts"
import { Stopped } from "./runAttempt.ts"

type Classifier = ActivityDefinition["classify"]
type Part = Extract<Reason, { _tag: "PayloadTooLarge" }>["what"]

/** The failure of an attempt whose value does not fit its Schema or a limit. */
export const codecErrorReason = (what: Part, error: CodecError): Reason =>
  error._tag === "TooLarge"
    ? { ...error, _tag: "PayloadTooLarge", what, limit: sizeLimit }
    : {
        _tag: "Failed",
        category: "VALIDATION",
        code: `INVALID_${what.toUpperCase()}`,
        message: `Its ${what} ${codecProblem(error)}`
      }

/** Why a value does not fit its Schema or a limit. The text follows the value's name in a sentence. */
export const codecProblem = (error: CodecError): string => {
  if (error._tag === "TooLarge") return `has more than ${sizeLimit} bytes`
  return error._tag === "TooDeep" ? tooDeep : `does not fit its Schema: ${error.message}`
}

/**
 * The failure of an attempt whose declared error cannot be stored. It keeps its category and code, and ends as an
 * `ActivityError`.
 */
export const withoutError = (
  { error: _, ...reason }: Extract<Reason, { _tag: "Failed" }>,
  problem: string
): Reason => ({
  ...reason,
  message: `${asSentence(oneLine(reason.message, 500))} Its error ${problem}`
})

/** Gives an encoded or decoded value, or ends the attempt if the conversion has failed. */
export const orStop = <A>(what: Part, result: Result.Result<A, CodecError>): Effect.Effect<A, Stopped> =>
  Result.isSuccess(result)
    ? Effect.succeed(result.success)
    : Effect.fail(new Stopped({ reason: codecErrorReason(what, result.failure) }))

/** The failure of an attempt that has met a defect. */
export const defectReason = (defect: unknown): Reason => ({
  _tag: "Failed",
  category: "UNKNOWN",
  code: "DEFECT",
  message: messageOf(defect),
  stack: stackOf(defect)
})

const errorReason = (error: unknown, own: Classifier, attempt: LiveAttempt): Reason => {
  const inner = attempt.innerReasons?.get(error as object)
  if (inner?._tag === "Failed" && inner.stack !== undefined) return inner
  const { category, code, noEffect, retryAfter } = own?.(error) ?? (inner ? factsOf(inner) : classify(error))
  if (!categories.includes(category) || !Predicate.isString(code)) {
    throw new RangeError(`classify must give a code and one of the categories ${categories.join(", ")}.`)
  }
  return {
    _tag: "Failed",
    category,
    code,
    message: messageOf(error),
    ...(retryAfter !== undefined && { retryAfter: Math.min(Duration.toMillis(retryAfter), Number.MAX_SAFE_INTEGER) }),
    // An inner call may have had no effect although the attempt's earlier work did.
    ...(noEffect && !attempt.hasCalled && { noEffect })
  }
}

/** Why an attempt failed. A defect outranks an error, because it is a bug. */
export const reasonOf = (cause: Cause.Cause<unknown>, own: Classifier, attempt: LiveAttempt): Reason => {
  const defect = cause.reasons.find(Cause.isDieReason)
  if (defect !== undefined) return defectReason(defect.defect)
  const failure = cause.reasons.find(Cause.isFailReason)
  if (failure === undefined) {
    return { _tag: "Failed", category: "UNKNOWN", code: "INTERRUPTED", message: "It interrupted itself" }
  }
  if (failure.error instanceof Stopped) return failure.error.reason
  return Result.merge(Result.try({ try: () => errorReason(failure.error, own, attempt), catch: defectReason }))
}

const asOutcomeUnknown = (cause: Reason): Reason => {
  switch (cause._tag) {
    case "Failed":
      return { ...cause, code: outcomeUnknown }
    case "StartToCloseTimeout":
    case "HeartbeatTimeout":
    case "WorkerLost":
      return { ...cause, outcomeUnknown: true }
    default:
      return cause
  }
}

/** The record of an attempt that has failed, with the verdict on it, for local calls and runs alike. */
export const failedAttempt = (timing: AttemptTiming, cause: Reason, context: RetryContext): FailedAttempt => {
  const facts = { ...factsOf(cause), unrepeatable: timing.unrepeatable }
  const verdict = judge(facts, { ...context, policy: asFormat2Read(context.policy, cause) })
  const isUnknown = !verdict.retry && verdict.because === "OutcomeUnknown"
  return { ...timing, cause: isUnknown ? asOutcomeUnknown(cause) : cause, verdict }
}

/** The error that an attempt's code failed with, if it did so without a defect. */
export const ownError = (cause: Cause.Cause<unknown>): Cause.Fail<unknown> | undefined => {
  const failure = Cause.hasDies(cause) ? undefined : cause.reasons.find(Cause.isFailReason)
  return failure?.error instanceof Stopped ? undefined : failure
}

/** One log line for a failed attempt, with its facts as annotations. */
export const logAttempt = (activity: string, attempt: FailedAttempt): Effect.Effect<void> => {
  const { category, code } = factsOf(attempt.cause)
  return Effect.annotateLogs(Effect.logWarning(describeAttempt(activity, attempt)), {
    activity,
    attempt: attempt.number,
    category,
    code
  })
}
