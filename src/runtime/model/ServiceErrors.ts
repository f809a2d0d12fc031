// The errors of REST and SFTP. They are in the model because any workflow may fail with one without declaring it.
import * as Schema from "effect/Schema"
import { Category } from "../../policy/category.ts"

const classified = {
  category: Category,
  code: Schema.String,
  message: Schema.String,
  /** The call certainly changed nothing on the server. */
  noEffect: Schema.optionalKey(Schema.Boolean)
}

/** A REST call failed. `code` is `HTTP_503` and the like, or a system code such as `ECONNRESET`. */
export class RestError extends Schema.TaggedError<RestError>()("RestError", {
  ...classified,
  /** The reply's status, if there was a reply. */
  status: Schema.optionalKey(Schema.Int),
  /** For `OUTCOME_UNKNOWN`: the code of the failure that left the outcome unknown, such as `HTTP_502`. */
  causeCode: Schema.optionalKey(Schema.String),
  /** The start of the reply's body, as text, unless its status is a success. */
  body: Schema.optionalKey(Schema.String),
  /** The wait that the server asked for, in milliseconds. */
  retryAfter: Schema.optionalKey(Schema.Finite)
}) {}

/** An SFTP or S3 operation failed. `code` is `NO_SUCH_FILE` and the like, or a system code such as `ECONNREFUSED`. */
export class SftpError extends Schema.TaggedError<SftpError>()("SftpError", {
  ...classified,
  /** The file or folder concerned, if there is one. */
  path: Schema.optionalKey(Schema.String)
}) {}
