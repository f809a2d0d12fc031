// Gives the SDK's failures the categories and codes that SFTP's have.
import { field, textField } from "../../../internal/errors.ts"
import { asSentence, messageOf, oneLine } from "../../../internal/text.ts"
import type { Category } from "../../../policy/category.ts"
import { classify } from "../../../policy/Classification.ts"
import { FileError } from "../../transfer/Volume.ts"
import type { Connection } from "./client.ts"

type Verdict = readonly [Category, string]

const loginFailed: Verdict = ["AUTHENTICATION", "LOGIN_FAILED"]
const wrongRegion: Verdict = ["VALIDATION", "WRONG_REGION"]

/** The category and code for each of S3's own error names. */
const byName: Readonly<Record<string, Verdict>> = {
  NoSuchBucket: ["VALIDATION", "NO_SUCH_BUCKET"],
  NoSuchUpload: ["NOT_FOUND", "NO_SUCH_UPLOAD"],
  // A completion may report this error in the body of a 200.
  PreconditionFailed: ["CLIENT_ERROR", "PRECONDITION_FAILED"],
  InvalidAccessKeyId: loginFailed,
  SignatureDoesNotMatch: loginFailed,
  ExpiredToken: loginFailed,
  InvalidToken: loginFailed,
  CredentialsProviderError: loginFailed,
  AuthorizationHeaderMalformed: wrongRegion,
  InvalidObjectState: ["CLIENT_ERROR", "ARCHIVED"],
  EntityTooLarge: ["VALIDATION", "TOO_LARGE"],
  SlowDown: ["RATE_LIMITED", "SLOW_DOWN"],
  RequestTimeout: ["TIMEOUT", "REQUEST_TIMEOUT"],
  // The SDK has taken the server's time from the reply, so the next request is right.
  RequestTimeTooSkewed: ["TIMEOUT", "CLOCK_SKEWED"],
  BadDigest: ["NETWORK", "BAD_DIGEST"],
  IncompleteBody: ["NETWORK", "CONNECTION_LOST"],
  InvalidPart: ["SERVER_ERROR", "INVALID_PART"]
}

/** The category and code for each status, which is all that the reply to a `HEAD` has. */
const byStatus: Readonly<Record<number, Verdict>> = {
  301: wrongRegion,
  401: loginFailed,
  403: ["AUTHENTICATION", "PERMISSION_DENIED"],
  404: ["NOT_FOUND", "NO_SUCH_FILE"],
  408: ["TIMEOUT", "REQUEST_TIMEOUT"],
  409: ["SERVER_ERROR", "CONFLICT"],
  412: ["CLIENT_ERROR", "PRECONDITION_FAILED"],
  429: ["RATE_LIMITED", "SLOW_DOWN"],
  501: ["UNSUPPORTED", "OP_UNSUPPORTED"]
}

const fixes: Readonly<Record<string, string>> = {
  LOGIN_FAILED: " The login has failed, so check the handler's credentials.",
  OP_UNSUPPORTED: " If the server has no conditional requests, give the handler conditionalWrites: false."
}

const verdictOf = (error: unknown, name: string, status: number | undefined): Verdict => {
  if (Object.hasOwn(byName, name)) return byName[name]!
  const isAnswered = status !== undefined && (status >= 300 || field(error, "$fault") !== undefined)
  // A completion may fail after its status 200 has been sent.
  if (isAnswered)
    return (
      byStatus[status] ?? [status < 300 || status >= 500 ? "SERVICE_UNAVAILABLE" : "CLIENT_ERROR", `HTTP_${status}`]
    )
  const { category, code } = classify(error)
  return category === "UNKNOWN" ? ["NETWORK", "CONNECTION_LOST"] : [category, code]
}

/** The failure of a request. `action` goes before the key, as in "read". */
export const toFileError = (
  { options, secrets }: Connection,
  action: string,
  key: string,
  error: unknown
): FileError => {
  const name = textField(error, "name") ?? ""
  const status = field(field(error, "$metadata"), "httpStatusCode") as number | undefined
  const [category, code] = verdictOf(error, name, status)
  const said = status === undefined ? messageOf(error) : `${status} ${name}: ${messageOf(error)}`
  const cause = oneLine(secrets.scrub(said), 300)
  const message = asSentence(`Could not ${action} ${JSON.stringify(key)} in the bucket "${options.bucket}": ${cause}`)
  const fix = fixes[code] ?? ""
  return new FileError({ category, code, path: key, message: message + fix })
}

/** Whether the SDK has found the worker's clock wrong in a refusal, and so signs the next request with the server's time. */
export const hasCorrectedClock = (error: unknown): boolean => {
  const metadata = field(error, "$metadata")
  return field(metadata, "httpStatusCode") === 403 && field(metadata, "clockSkewCorrected") === true
}

/** The error for a reply that the protocol does not allow. */
export const brokenReply = (key: string, problem: string): FileError =>
  new FileError({
    category: "UNSUPPORTED",
    code: "PROTOCOL_ERROR",
    path: key,
    message: `The server's reply about ${JSON.stringify(key)} ${problem}. Check the handler's endpoint.`
  })

/** The error for a completion whose reply has the status 200 and no result. The SDK misses an error that ends in a line break. */
export const unconfirmed = (key: string): FileError =>
  new FileError({
    category: "SERVICE_UNAVAILABLE",
    code: "HTTP_200",
    path: key,
    message: `The server has not confirmed ${JSON.stringify(key)}: its reply to the completion has no result.`
  })
