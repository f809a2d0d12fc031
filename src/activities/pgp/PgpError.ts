import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { oneLine } from "../../internal/text.ts"

const Code = Schema.Literals([
  "INVALID_OPTION",
  "INVALID_KEY",
  "WRONG_PASSPHRASE",
  "KEY_EXPIRED",
  "KEY_REVOKED",
  "NOT_ENCRYPTED",
  "WRONG_RECIPIENT",
  "NO_INTEGRITY",
  "DAMAGED",
  "TRAILING_DATA",
  "NOT_SIGNED",
  "UNKNOWN_SIGNER",
  "BAD_SIGNATURE",
  "TOO_LARGE",
  "SPOOL_FAILED"
])

/** A file or a key was refused. Only `SPOOL_FAILED`, a fault of this machine's disk, is retried. */
export class PgpError extends Schema.TaggedError<PgpError>()("PgpError", {
  category: Schema.Literals(["VALIDATION", "SERVER_ERROR"]),
  code: Code,
  message: Schema.String
}) {}

/** An error that no retry would mend. */
export const refusal = (code: typeof Code.Type, message: string): PgpError =>
  new PgpError({ category: "VALIDATION", code, message })

/** The error for a fault of the disk on which the content waits until it is verified. */
export const spoolFailed = (problem: string): PgpError =>
  new PgpError({ category: "SERVER_ERROR", code: "SPOOL_FAILED", message: `Pgp.decrypt ${problem}` })

/**
 * The error for a damaged file. It gives no detail, which could tell whoever altered the file something about the
 * original content.
 */
export const damaged = (): PgpError =>
  refusal(
    "DAMAGED",
    "The file is cut short or altered: it fails PGP's checks. Have it sent again, in binary mode. If it fails again, ask the sender to use the cipher AES-256."
  )

/** The refusal of a second message, whose content would otherwise be lost. */
export const trailingData = (): PgpError =>
  refusal("TRAILING_DATA", "The file goes on after the end of its PGP message. Have it sent again, as one message.")

/** What a library or the system has said of a failure. The error itself is dropped, because it may refer to a key. */
export const reasonOf = (error: unknown): string => oneLine(error instanceof Error ? error.message : String(error), 200)

/** Runs an adapter of openpgp, which throws a `PgpError` for each cause that it knows. */
export const adapt = <A>(run: () => Promise<A>): Effect.Effect<A, PgpError> =>
  Effect.tryPromise({ try: run, catch: (error) => error }).pipe(
    Effect.catch((error) => (error instanceof PgpError ? Effect.fail(error) : Effect.die(new Error(reasonOf(error)))))
  )
