// Says why a request to Temporal has failed, and what to do about it.
import { isGrpcServiceError, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from "@temporalio/client"
import { chainOf } from "../../internal/errors.ts"
import { messageOf } from "../../internal/text.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { attributeAdvice, labelsKey } from "../protocol/labels.ts"

/** The statuses of gRPC that we tell apart. */
export const Status = {
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  permissionDenied: 7,
  resourceExhausted: 8,
  failedPrecondition: 9,
  unimplemented: 12,
  unavailable: 14,
  unauthenticated: 16
} as const

const hasStatus =
  (...statuses: ReadonlyArray<number>) =>
  (error: unknown): boolean =>
    chainOf(error).some((link) => isGrpcServiceError(link) && statuses.includes(link.code))

/** Whether the server has turned down the credentials. */
export const isDenied = hasStatus(Status.unauthenticated, Status.permissionDenied)

/** Whether the server has refused the request as invalid, or as beyond one of a run's limits. */
export const isInvalid = hasStatus(Status.invalidArgument)

/** Whether an update was based on a version that another update has replaced. */
export const isStale = hasStatus(Status.failedPrecondition)

/** Whether the server has answered, and will not do what it was asked. */
export const isRefused = (error: unknown): boolean =>
  isDenied(error) || hasStatus(Status.invalidArgument, Status.unimplemented)(error)

/**
 * Whether the run or the namespace does not exist. A handle's methods report this by an error class, and drop the
 * status.
 */
export const isMissing = (error: unknown): boolean =>
  hasStatus(Status.notFound)(error) || chainOf(error).some((link) => link instanceof WorkflowNotFoundError)

/**
 * Whether the text of a refusal says that a namespace has reached its limit of long polls. The status alone is the same
 * as for a rate limit.
 */
export const isPollerLimit = (text: string): boolean => text.includes("concurrent poller limit")

/** Whether a long poll has been refused because the namespace has too many. */
export const hasNoRoomToWait = (error: unknown): boolean =>
  hasStatus(Status.resourceExhausted)(error) && isPollerLimit(messageOf(chainOf(error).at(-1)))

/** For the `catch` of a start: gives `undefined` if the id is taken. */
export const unlessTaken = (error: unknown): Promise<undefined> =>
  error instanceof WorkflowExecutionAlreadyStartedError ? Promise.resolve(undefined) : Promise.reject(error)

/** Whether the namespace lacks the search attribute of labels. */
export const lacksAttribute = (error: unknown): boolean =>
  hasStatus(Status.invalidArgument)(error) && messageOf(chainOf(error).at(-1)).includes(labelsKey.name)

// gRPC has one status for every failure to connect, and passes the cause on only as text.
const tlsAdvice: ReadonlyArray<readonly [RegExp, string]> = [
  [
    /certificate ?required|alert (bad certificate|unknown ca|certificate)/i,
    "The server wants a client certificate that it trusts. Give one as tls.clientCertPair."
  ],
  [
    /altnames|NotValidForName/i,
    "The server's certificate is for another name. Use that name in address, or as tls.serverNameOverride."
  ],
  [/certificate has expired/i, "The server's certificate has expired. Renew it."],
  [
    /self.signed certificate|unable to (verify|get)|UnknownIssuer/i,
    "The server's certificate is not trusted. Give its authority's as tls.serverRootCACertificate."
  ],
  [/wrong version number|packet length too long/i, "The server does not speak TLS. Set tls to false."]
]

const networkAdvice: ReadonlyArray<readonly [RegExp, string]> = [
  [/ECONNREFUSED|Connection ?refused/i, "Nothing listens there. Check address, and that the server runs."],
  [/Name resolution failed/i, "Its host name is unknown. Check address."]
]

/** Whether the text of a failure tells of a mistake in the set-up of TLS, which no retry mends. */
export const isTlsMistake = (text: string): boolean => tlsAdvice.some(([pattern]) => pattern.test(text))

const adviceFor = (cause: unknown, text: string, usesTls: boolean): string | undefined => {
  if (isDenied(cause)) return "Its credentials were denied. Check that apiKey is valid, and may use this namespace."
  if (lacksAttribute(cause)) return attributeAdvice
  const known = [...tlsAdvice, ...networkAdvice].find(([pattern]) => pattern.test(text))
  if (known) return known[1]
  if (hasStatus(Status.deadlineExceeded)(cause)) return "It did not answer in time."
  if (!hasStatus(Status.unavailable)(cause) || !/No connection established|dropped|ECONNRESET|EPIPE/.test(text))
    return undefined
  return usesTls
    ? "The connection was closed. If the server is up, check that it speaks TLS, and trusts tls.clientCertPair."
    : "The connection was closed. If the server is up, it may want TLS: set tls."
}

/** The error for a request that has failed. */
export const failureAt = (
  { address, tls }: { readonly address: string; readonly tls: unknown },
  cause: unknown
): StoreError => {
  const text = messageOf(chainOf(cause).at(-1))
    .replace(/\s*Resolution note:\s*$/, "")
    .trim()
  const advice = adviceFor(cause, text, Boolean(tls))
  return new StoreError({ cause, message: `Temporal at ${address}: ${advice ? `${advice} (${text})` : text}` })
}
