/** Classifies the errors of client libraries: by the server's reply if there was one, else by what the driver says. */
import * as Predicate from "effect/Predicate"
import { causesOf, chainOf, field, textField } from "../internal/errors.ts"
import { categoryDefaults, type Classification } from "./category.ts"
import { fromReplyStatus, isMarkedRetryable } from "./httpErrors.ts"
import { fromStatusOrCode, fromSystemCode, ownCode, ownName, recognise, type Recogniser, table } from "./knownErrors.ts"
import { namesOf, protocolRecognisers } from "./protocolErrors.ts"

const driverCodes = table({
  NETWORK: [
    ...["CONNECTION_CLOSED", "PROTOCOL_CONNECTION_LOST", "ECONNECTION", "EDNS", "ERR_NETWORK"],
    ...["ERR_HTTP_CONTENT_LENGTH_MISMATCH", "ERR_HTTP2_GOAWAY_SESSION", "ERR_HTTP2_STREAM_ERROR"]
  ],
  TIMEOUT: ["CONNECT_TIMEOUT", "PROTOCOL_SEQUENCE_TIMEOUT", "ETIMEOUT", "ERR_SOCKET_CONNECTION_TIMEOUT", "SQLITE_BUSY"]
})

const fromDriverCode: Recogniser = (error) => {
  const code = textField(error, "code") ?? ""
  const category = driverCodes.get(code)
  return category && { category, code }
}

/** A driver that overwrites or drops a system code leaves it in Node's message: "connect ECONNREFUSED 10.0.0.1:25". */
const fromSystemMessage: Recogniser = (error) =>
  fromSystemCode(/^(?:connect|read|write|getaddrinfo) (E[A-Z_]+)\b/.exec(textField(error, "message") ?? "")?.[1] ?? "")

const driverNames = table({
  NETWORK: [
    ...["MongoNetworkError", "MongoServerSelectionError", "MongooseServerSelectionError", "MongoPoolClearedError"],
    ...["MaxRetriesPerRequestError", "SocketClosedUnexpectedlyError", "ClientOfflineError"],
    ...["APIConnectionError", "KafkaJSConnectionError", "KafkaJSConnectionClosedError"]
  ],
  TIMEOUT: ["request-timeout", "body-timeout"],
  SERVER_ERROR: ["StripeAPIError"]
})

/** Matches timeouts of a connection or a request, but not an application's own, such as `ApprovalTimeoutError`. */
const timeoutName = /(^|Connect|Connection|Socket|Network|Request|Acquire|WaitQueue|Knex|MongoOperation)TimeoutError$/

const fromDriverName: Recogniser = (error) => {
  for (const code of [...namesOf(error), ownCode(error) ?? ""]) {
    const category = timeoutName.test(code) ? "TIMEOUT" : driverNames.get(code)
    if (category !== undefined) return { category, code }
  }
  return undefined
}

const fromRetryableMark: Recogniser = (error) =>
  isMarkedRetryable(error)
    ? { category: "SERVER_ERROR", code: ownCode(error) ?? ownName(error) ?? "SERVER_ERROR" }
    : undefined

/** The last resort, for errors that carry nothing but these words. */
const driverMessages = table({
  NETWORK: [
    // pg
    "Connection terminated unexpectedly",
    "Client has encountered a connection error and is not queryable",
    // mysql2
    "Can't add new command when connection is in closed state",
    // ioredis
    "Connection is closed.",
    "Stream isn't writeable and enableOfflineQueue options is false",
    // amqplib
    "Socket closed abruptly during opening handshake",
    // nodemailer
    "Unexpected socket close",
    // axios and Azure, when a body breaks off
    "stream has been aborted",
    "Error reading response as text: aborted"
  ],
  TIMEOUT: [
    // pg
    "timeout expired",
    "Query read timeout",
    "timeout exceeded when trying to connect",
    "Connection terminated due to connection timeout",
    // ioredis
    "Command timed out"
  ]
})

const fromDriverMessage: Recogniser = (error) => {
  // Knex puts the query and a dash before the driver's words.
  const category = driverMessages.get(textField(error, "message")?.split(" - ").at(-1))
  return category && { category, code: category === "NETWORK" ? "CONNECTION_LOST" : "CLIENT_TIMEOUT" }
}

/** Some clients report their timeout as an abort and drop its reason. A cancelled attempt is interrupted instead. */
const fromBareAbort: Recogniser = (error) =>
  ownName(error) === "AbortError" && ownCode(error) === undefined && field(error, "cause") === undefined
    ? { category: "TIMEOUT", code: "AbortError" }
    : undefined

/** Ordered from the most reliable evidence to the least. */
const recognisers = [
  fromReplyStatus,
  ...protocolRecognisers,
  fromStatusOrCode,
  fromSystemMessage,
  fromDriverCode,
  fromDriverName,
  fromRetryableMark,
  fromDriverMessage
]

/** A tagged error is the program's own or Effect's, so its fields do not follow any client's conventions. */
const isUntagged = (error: unknown): boolean => field(error, "_tag") === undefined

/** An error's causes, and the errors that clients keep in other places, such as the reason of a request's signal. */
const wrappedBy = (error: unknown): ReadonlyArray<unknown> => {
  if (!isUntagged(error)) return causesOf(error)
  const others = ["detail", "original", "originalError"].map((key) => field(error, key))
  const abortReason = field(field(field(error, "config"), "signal"), "reason")
  return [...causesOf(error), ...[...others, abortReason].filter((each) => Predicate.isString(field(each, "message")))]
}

/**
 * Recognises a client's error. It never gives a category that no list can retry, since a convention is weaker evidence
 * than a policy. It never gives `noEffect`, since a client that retries by itself reports only its last try.
 */
export const fromClient = (error: unknown): Pick<Classification, "category" | "code"> | undefined => {
  const chain = chainOf(error, wrappedBy).filter(isUntagged)
  // A client that wraps an abort knows why the abort came, so only the outermost error can be a bare abort.
  const found = recognise(chain, recognisers) ?? fromBareAbort(chain[0])
  return (
    found && { category: categoryDefaults[found.category] === "never" ? "UNKNOWN" : found.category, code: found.code }
  )
}
