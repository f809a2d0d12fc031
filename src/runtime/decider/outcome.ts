import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Exit from "effect/Exit"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { messageOf, stackOf } from "../../internal/text.ts"
import { ActivityError } from "../model/ActivityError.ts"
import { sizeLimit, tooDeep } from "../model/bounds.ts"
import { type CodecError, type Encoded, makeCodec } from "../model/codec.ts"
import type { WorkflowDefinition } from "../model/definition.ts"
import type { Cancellation, Outcome } from "../model/history.ts"
import { RestError, SftpError } from "../model/ServiceErrors.ts"
import { type Reason, WorkerLostError, WorkflowError } from "../model/WorkflowError.ts"
import type { StepContext } from "./commands.ts"

/** The errors that may pass out of any workflow without being declared. */
export type BuiltInError = ActivityError | WorkflowError | WorkerLostError | RestError | SftpError | Cause.TimeoutError

const StoredTimeout = Schema.TaggedStruct("TimeoutError", { message: Schema.String })
const builtIn = makeCodec(
  "A built-in error",
  Schema.Union([ActivityError, WorkflowError, WorkerLostError, RestError, SftpError, StoredTimeout])
)

/** The defect that the failure of an undo step becomes. */
export class UndoFailed extends Data.TaggedError("UndoFailed")<{ readonly message: string }> {}

/** The outcome of a run that gave neither a result nor an error. */
export const aborted = (reason: Reason): Outcome => ({ _tag: "Aborted", reason })

/** The outcome of an attached child whose parent has ended without waiting for it. */
export const orphaned: Outcome = aborted({ _tag: "Terminated", note: "its parent has ended." })

const whatIsWrong = ({ fitsSchema, message }: Extract<CodecError, { _tag: "Invalid" }>): string =>
  fitsSchema ? message : `does not fit its Schema: ${message}`

/** The outcome of a body that has ended because it was cancelled. */
export const cancelledBy = ({ note, timedOut }: Cancellation): Outcome =>
  timedOut ?? aborted({ _tag: "Cancelled", ...(note !== undefined && { note }) })

/** The failure of a run whose value does not fit its Schema or a limit. */
export const codecErrorReason = (
  what: Extract<Reason, { _tag: "PayloadTooLarge" }>["what"],
  error: CodecError
): Reason =>
  error._tag === "TooLarge"
    ? { ...error, _tag: "PayloadTooLarge", what, limit: sizeLimit }
    : {
        _tag: "Invalid",
        message: `its ${what} ${error._tag === "TooDeep" ? tooDeep : whatIsWrong(error)}`
      }

const encoded = (
  what: "result" | "error",
  name: string,
  result: Result.Result<Encoded, CodecError>,
  toOutcome: (json: Schema.Json) => Outcome
): Result.Result<Outcome, string> =>
  Result.match(result, {
    onSuccess: ({ json }) => Result.succeed(toOutcome(json)),
    onFailure: (error) =>
      error._tag !== "Invalid"
        ? Result.succeed(aborted(codecErrorReason(what, error)))
        : Result.fail(`The workflow's ${name} ${whatIsWrong(error)}`)
  })

/**
 * The outcome to store for the exit of a body, or of the request handler that `name` describes. A value that does not
 * fit its Schema is a bug, and gives a reason to park the run.
 */
export const toOutcome = (
  definition: Pick<WorkflowDefinition, "success" | "error">,
  exit: Exit.Exit<unknown, unknown>,
  cancellation: Outcome | undefined,
  decider: Pick<StepContext, "encode" | "failures">,
  name?: string
): Result.Result<Outcome, string> => {
  if (Exit.isSuccess(exit)) {
    return encoded("result", name ?? "result", decider.encode(definition.success, exit.value), (value) => ({
      _tag: "Succeeded",
      value
    }))
  }
  const { cause } = exit
  const step = decider.failures.stepOf(cause)
  const escalated = (defect: unknown): Result.Result<Outcome, string> =>
    Result.succeed({
      _tag: "Aborted",
      reason: { _tag: "Failed", message: messageOf(defect), stack: stackOf(defect) },
      step
    })
  const defect = cause.reasons.find(Cause.isDieReason)
  const failure = cause.reasons.find(Cause.isFailReason)
  // When a finalizer has a defect, Effect turns the failure that ran the finalizer into a defect too.
  const defects = cause.reasons.flatMap((reason) => (Cause.isDieReason(reason) ? [reason.defect] : []))
  const undos = defects.filter((each) => each instanceof UndoFailed).map(({ message }) => message)
  if (undos.length > 0) {
    const first = failure?.error ?? defects.find((each) => !(each instanceof UndoFailed))
    const because = first === undefined ? [] : [`The run was being undone after this: ${messageOf(first)}`]
    return Result.succeed({
      _tag: "Aborted",
      reason: { _tag: "CompensationFailed", message: [...undos, ...because].join(" ") },
      step
    })
  }
  if (defect !== undefined) return escalated(defect.defect)
  if (cancellation !== undefined || failure === undefined) {
    return Result.succeed(cancellation ?? cancelledBy({ note: "its body interrupted itself." }))
  }
  const declared = definition.error.is(failure.error)
  const message = messageOf(failure.error)
  const error = !declared && Cause.isTimeoutError(failure.error) ? StoredTimeout.make({ message }) : failure.error
  if (!declared && !builtIn.is(error)) return escalated(error)
  const codec = declared ? definition.error : builtIn
  return encoded("error", name ?? "error", decider.encode(codec, error), (json) => ({
    _tag: "Failed",
    declared,
    error: json,
    message,
    step
  }))
}

/** Decodes a stored outcome into the `Exit` that a caller who waits for the run gets. */
export const fromOutcome = (
  definition: Pick<WorkflowDefinition, "success" | "error">,
  id: string,
  outcome: Outcome
): Exit.Exit<unknown, unknown> => {
  const fail = (reason: Reason): Exit.Exit<never, WorkflowError> => Exit.fail(new WorkflowError({ id, reason }))
  switch (outcome._tag) {
    case "Aborted":
      return fail(outcome.reason)
    case "Succeeded":
      return Result.match(definition.success.decode(outcome.value), {
        onSuccess: Exit.succeed,
        onFailure: (error) => fail(codecErrorReason("result", error))
      })
    case "Failed":
      return Result.match((outcome.declared ? definition.error : builtIn).decode(outcome.error), {
        onSuccess: (error) =>
          Exit.fail(
            !outcome.declared && Schema.is(StoredTimeout)(error) ? new Cause.TimeoutError(error.message) : error
          ),
        onFailure: (error) => fail(codecErrorReason("error", error))
      })
  }
}

/** What went wrong with a run, in words. */
export const problemOf = (id: string, outcome: Outcome): string | undefined => {
  if (outcome._tag === "Aborted") return new WorkflowError({ id, reason: outcome.reason }).message
  return outcome._tag === "Failed" ? outcome.message : undefined
}

/** The status of a run that has ended. */
export type EndStatus = "succeeded" | "failed" | "cancelled" | "timedOut" | "terminated"

const abortedAs: Partial<Record<Reason["_tag"], EndStatus>> = {
  Cancelled: "cancelled",
  Terminated: "terminated",
  TimedOut: "timedOut"
}

/** The status that an outcome gives its run. */
export const statusOf = (outcome: Outcome): EndStatus =>
  outcome._tag === "Succeeded"
    ? "succeeded"
    : (outcome._tag === "Aborted" && abortedAs[outcome.reason._tag]) || "failed"
