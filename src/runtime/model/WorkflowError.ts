import * as Data from "effect/Data"
import * as Schema from "effect/Schema"
import { formatMillis } from "../../internal/duration.ts"

const message = Schema.String
const note = Schema.optionalKey(Schema.String)

/** Why a run gave neither a result nor an error of its own. Durations are in milliseconds. */
export const Reason = Schema.Union([
  Schema.TaggedStruct("TimedOut", {
    timeout: Schema.Finite,
    /**
     * Present if the run's finalizers had not finished this long after the timeout. Some step may then not have been
     * undone.
     */
    terminatedAfter: Schema.optionalKey(Schema.Finite)
  }),
  Schema.TaggedStruct("Cancelled", { note }),
  Schema.TaggedStruct("Terminated", { note }),
  /** The body escalated a failure to a defect, or failed with an error that it did not declare. */
  Schema.TaggedStruct("Failed", { message, stack: Schema.String }),
  /** An undo step failed, so something that the run did may still be in effect. */
  Schema.TaggedStruct("CompensationFailed", { message }),
  Schema.TaggedStruct("PayloadTooLarge", {
    what: Schema.Literals(["payload", "result", "error", "signal", "state"]),
    size: Schema.Int,
    /** Set if counting stopped at `size`. */
    isEstimate: Schema.optionalKey(Schema.Boolean),
    limit: Schema.Int
  }),
  Schema.TaggedStruct("HistoryTooLong", { limit: Schema.Int, unit: Schema.optionalKey(Schema.Literal("bytes")) }),
  Schema.TaggedStruct("AlreadyExists", {
    message,
    /** Set if a child was refused only because a run with its id, its workflow and its payload is still running. */
    isSameStart: Schema.optionalKey(Schema.Literal(true))
  }),
  /** The key of a signal or a request has been used for another value. */
  Schema.TaggedStruct("KeyReused", { message }),
  Schema.TaggedStruct("NotFound", {}),
  /** A signal came too late, or a request was never answered. */
  Schema.TaggedStruct("AlreadyEnded", {}),
  Schema.TaggedStruct("NotResumable", {
    message,
    /**
     * Set for a refusal that no option lifts: a new run has taken the id, the run or one of its children has begun to
     * compensate, or the run can be resumed only with its parent.
     */
    because: Schema.optionalKey(Schema.Literals(["replaced", "compensated", "child"])),
    /** The option of a resume that lifts this refusal. Another refusal may follow. */
    needs: Schema.optionalKey(
      Schema.Literals(["repeatAtMostOnce", "ignoreFinalizers", "keepLaterSteps", "fromStep", "withoutParent"])
    )
  }),
  /** The engine in use cannot do this. */
  Schema.TaggedStruct("Unsupported", { message }),
  /** An id, a payload or a stored result that does not fit. */
  Schema.TaggedStruct("Invalid", { message }),
  Schema.TaggedStruct("StoreFailed", { message })
])
export type Reason = typeof Reason.Type

const whatHappened = (reason: Reason): string => {
  switch (reason._tag) {
    case "TimedOut": {
      const terminated = reason.terminatedAfter
        ? `, and was terminated ${formatMillis(reason.terminatedAfter)} later with its finalizers unfinished`
        : ""
      return `did not finish within its timeout of ${formatMillis(reason.timeout)}${terminated}. Diagnosis.ofRun says where the time went.`
    }
    case "Cancelled":
    case "Terminated":
      return `was ${reason._tag.toLowerCase()}${reason.note === undefined ? "." : `: ${reason.note}`}`
    case "Failed":
      return `failed: ${reason.message}`
    case "CompensationFailed":
      return `could not undo a step: ${reason.message}`
    case "PayloadTooLarge":
      return `has a ${reason.what} of ${reason.isEstimate ? "at least " : ""}${reason.size} bytes, above the limit of ${reason.limit}. Pass a reference instead.`
    case "HistoryTooLong":
      return `passed the limit of ${reason.limit} ${reason.unit ?? "events"}. Loop inside an activity, or use continueAsNew.`
    case "AlreadyExists":
      return `already exists. ${reason.message}`
    case "KeyReused":
      return `${reason.message} Choose another key, or send the same value.`
    case "NotFound":
      return "does not exist."
    case "AlreadyEnded":
      return "has ended, so it takes no more signals or requests."
    case "NotResumable":
      return `cannot be resumed: ${reason.message}`
    case "Unsupported":
      return `asks for what this engine cannot do: ${reason.message}`
    case "Invalid":
      return `is invalid: ${reason.message}`
    case "StoreFailed":
      return `could not be reached: ${reason.message}`
  }
}

/** A run could not be started or found, or it ended without a result or an error of its own. */
export class WorkflowError extends Schema.TaggedError<WorkflowError>()("WorkflowError", {
  id: Schema.String,
  reason: Reason
}) {
  override get message(): string {
    return `Run ${JSON.stringify(this.id)} ${whatHappened(this.reason)}`
  }
}

/** The worker of a `Workflow.onOneWorker` block has died or stopped, and its local files with it. */
export class WorkerLostError extends Schema.TaggedError<WorkerLostError>()("WorkerLostError", {
  worker: Schema.String
}) {
  override get message(): string {
    return `Worker "${this.worker}" was lost in the middle of an onOneWorker block. Retry the block to start it over.`
  }
}

/** The store could not be opened, read or written. */
export class StoreError extends Data.TaggedError("StoreError")<{
  readonly message: string
  readonly cause?: unknown
  /** Set if the store will never take what it was given, so that trying again is of no use. */
  readonly permanent?: boolean
}> {}
