// The ways in which ExactlyOnce ends an attempt. An activity's `classify` sees none of them.
import type { Category } from "../../policy/category.ts"
import type { EncryptionError } from "../../runtime/model/sealed.ts"
import { Stopped } from "../../runtime/supervisor/runAttempt.ts"
import type { Call } from "./calls.ts"

/**
 * Every code that means "the call may have committed" must also be in `afterActing`, so that an equal call keeps its
 * key.
 */
const stop = (category: Category, code: string, message: string): Stopped =>
  new Stopped({ reason: { _tag: "Failed", category, code, message } })

/** The call's row may have been removed. */
export const tooLate = ({ firstTriedAt, id }: Call): Stopped =>
  stop(
    "VALIDATION",
    "REPEAT_TOO_LATE",
    `It was first tried at ${new Date(firstTriedAt).toISOString()}, and ExactlyOnce has removed the rows of that time, so it ` +
      `may have committed then. If your data shows that it has not, call ExactlyOnce.allow("${id}") or pulse exactly-once allow, and resume its run.`
  )

/** The call's row has no result. */
export const resultGone = (): Stopped =>
  stop(
    "VALIDATION",
    "RESULT_REMOVED",
    "A call with its idempotency key has committed, and ExactlyOnce no longer has the result. For a new action, use another key."
  )

/** The call's row was stored for another payload. */
export const keyReused = (): Stopped =>
  stop(
    "VALIDATION",
    "IDEMPOTENCY_KEY_REUSED",
    "A call with its idempotencyKey has committed with another payload. Use another key, or pass the same payload."
  )

/** The call's result cannot be decrypted. The worker of the next attempt may have a key that is missing here. */
export const unreadable = ({ message, missingKey }: EncryptionError): Stopped =>
  stop(
    missingKey === undefined ? "VALIDATION" : "SERVICE_UNAVAILABLE",
    "RESULT_UNREADABLE",
    `It has committed, and its stored result cannot be read. ${message}`
  )

/** The result would be stored in clear, although the engine's store is encrypted. */
export const lacksKey = ({ message }: Error): Stopped => stop("SERVICE_UNAVAILABLE", "ENCRYPTION_KEY_MISSING", message)

/** The handler has succeeded, but its transaction had already ended or been aborted. */
export const aborted = (): Stopped =>
  stop(
    "VALIDATION",
    "TRANSACTION_ABORTED",
    "Its handler has succeeded after its transaction had ended or been aborted, as by a failed statement. " +
      "Put a statement whose error the handler catches into a sql.withTransaction of its own."
  )

/** The database has ended the transaction between two statements. */
export const lost = (): Stopped =>
  stop(
    "NETWORK",
    "TRANSACTION_LOST",
    "The database has ended its transaction, which is rolled back. If its handler makes no statement for a long time, " +
      "move that work into another activity, or raise the idleTimeout of ExactlyOnce.layer."
  )
