import * as Data from "effect/Data"
import * as Schema from "effect/Schema"
import { formatMillis } from "../../policy/internal/duration.ts"

const message = Schema.String
const note = Schema.optionalKey(Schema.String)

/** Why a run gave neither a result nor an error of its own. Durations are in milliseconds. */
export const Reason = Schema.Union([
  Schema.TaggedStruct("TimedOut", { timeout: Schema.Finite }),
  Schema.TaggedStruct("Cancelled", { note }),
  Schema.TaggedStruct("Terminated", { note }),
  /** The body escalated a failure to a defect, or failed with an error that it did not declare. */
  Schema.TaggedStruct("Failed", { message, stack: Schema.String }),
  Schema.TaggedStruct("PayloadTooLarge", {
    what: Schema.Literals(["payload", "result", "error"]),
    size: Schema.Int,
    limit: Schema.Int
  }),
  Schema.TaggedStruct("HistoryTooLong", { limit: Schema.Int }),
  Schema.TaggedStruct("AlreadyExists", { message }),
  Schema.TaggedStruct("NotFound", {}),
  /** An id, a payload or a stored result that does not fit. */
  Schema.TaggedStruct("Invalid", { message }),
  Schema.TaggedStruct("StoreFailed", { message })
])
export type Reason = typeof Reason.Type

const whatHappened = (reason: Reason): string => {
  switch (reason._tag) {
    case "TimedOut":
      return `did not finish within its timeout of ${formatMillis(reason.timeout)}. Runs.history shows where the time went.`
    case "Cancelled":
    case "Terminated":
      return `was ${reason._tag.toLowerCase()}${reason.note === undefined ? "." : `: ${reason.note}`}`
    case "Failed":
      return `failed: ${reason.message}`
    case "PayloadTooLarge":
      return `has a ${reason.what} of ${reason.size} bytes, above the limit of ${reason.limit}. Pass a reference instead.`
    case "HistoryTooLong":
      return `passed the limit of ${reason.limit} events. Loop inside an activity, or split the work over several runs.`
    case "AlreadyExists":
      return `already exists. ${reason.message}`
    case "NotFound":
      return "does not exist."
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

/** The store could not be opened, read or written. */
export class StoreError extends Data.TaggedError("StoreError")<{
  readonly message: string
  readonly cause?: unknown
}> {}
