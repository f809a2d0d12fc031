/**
 * The replies of databases, gRPC and mail servers. A short code means nothing alone, so each recogniser also needs the
 * fields that its protocol sends beside the code.
 */
import * as Predicate from "effect/Predicate"
import { field, textField } from "../internal/errors.ts"
import type { Category } from "./category.ts"
import { ownCode, type Recogniser, table } from "./knownErrors.ts"

/** The categories by a whole SQLSTATE, or else by its class, which is its first two characters. */
const sqlStates = table({
  NETWORK: ["08"],
  TIMEOUT: ["55P03", "57014", "57P05", "25P03", "25P04", "HYT00", "HYT01"],
  SERVER_ERROR: ["40", "58000", "58030"],
  SERVICE_UNAVAILABLE: ["53", "57P01", "57P02", "57P03"],
  AUTHENTICATION: ["28", "42501"],
  VALIDATION: ["22", "23", "42", "40002"],
  UNSUPPORTED: ["0A"],
  // A protocol violation and a configured limit are permanent, unlike the rest of their classes.
  UNKNOWN: ["08P01", "53400"]
})

/** MySQL's errors whose SQLSTATE is missing, general or misleading. */
const mysqlCodes = table({
  TIMEOUT: ["ER_LOCK_WAIT_TIMEOUT", "ER_LOCK_NOWAIT", "ER_QUERY_TIMEOUT", "ER_STATEMENT_TIMEOUT"],
  NETWORK: ["ER_CONNECTION_KILLED", "ER_CLIENT_INTERACTION_TIMEOUT"],
  SERVICE_UNAVAILABLE: [
    ...["ER_CON_COUNT_ERROR", "ER_TOO_MANY_USER_CONNECTIONS", "ER_USER_LIMIT_REACHED", "ER_SERVER_SHUTDOWN"],
    "ER_QUERY_INTERRUPTED"
  ],
  AUTHENTICATION: ["ER_DBACCESS_DENIED_ERROR", "ER_TABLEACCESS_DENIED_ERROR", "ER_NOT_SUPPORTED_AUTH_MODE"],
  VALIDATION: ["ER_NET_PACKET_TOO_LARGE"]
})

const fromSqlState: Recogniser = (error) => {
  // PostgreSQL translates `severity`, but also names the routine that raised the error.
  const isPostgres = /^(ERROR|FATAL|PANIC)$/.test(textField(error, "severity") ?? "") || textField(error, "routine")
  const state = textField(error, "sqlState") ?? (isPostgres ? textField(error, "code") : undefined)
  if (state === undefined || !/^([0-9A-Z]{5})?$/.test(state)) return undefined
  const code = ownCode(error) ?? state
  const category = mysqlCodes.get(code) ?? sqlStates.get(state) ?? sqlStates.get(state.slice(0, 2))
  return category && { category, code }
}

/** Prisma replaces a database's codes with its own. */
const prismaCodes = table({
  NETWORK: ["P1001", "P1017"],
  TIMEOUT: ["P1002", "P1008", "P2024"],
  SERVER_ERROR: ["P2034"],
  SERVICE_UNAVAILABLE: ["P2037"]
})

const fromPrismaCode: Recogniser = (error) => {
  const code = textField(error, "code") ?? textField(error, "errorCode") ?? ""
  const category = textField(error, "clientVersion") === undefined ? undefined : prismaCodes.get(code)
  return category && { category, code }
}

/** `node:sqlite` gives SQLite's result as a number, whose low byte is 5 for every kind of busy. */
const fromSqliteResult: Recogniser = (error) =>
  field(error, "code") === "ERR_SQLITE_ERROR" && Number(field(error, "errcode")) % 256 === 5
    ? { category: "TIMEOUT", code: "SQLITE_BUSY" }
    : undefined

const grpcStatuses = new Map<unknown, readonly [string, Category]>([
  [1, ["CANCELLED", "UNKNOWN"]],
  [2, ["UNKNOWN", "UNKNOWN"]],
  [3, ["INVALID_ARGUMENT", "VALIDATION"]],
  [4, ["DEADLINE_EXCEEDED", "TIMEOUT"]],
  [5, ["NOT_FOUND", "NOT_FOUND"]],
  [6, ["ALREADY_EXISTS", "CLIENT_ERROR"]],
  [7, ["PERMISSION_DENIED", "AUTHENTICATION"]],
  [8, ["RESOURCE_EXHAUSTED", "RATE_LIMITED"]],
  [9, ["FAILED_PRECONDITION", "CLIENT_ERROR"]],
  [10, ["ABORTED", "SERVER_ERROR"]],
  [11, ["OUT_OF_RANGE", "VALIDATION"]],
  [12, ["UNIMPLEMENTED", "UNSUPPORTED"]],
  [13, ["INTERNAL", "SERVER_ERROR"]],
  [14, ["UNAVAILABLE", "SERVICE_UNAVAILABLE"]],
  [15, ["DATA_LOSS", "UNKNOWN"]],
  [16, ["UNAUTHENTICATED", "AUTHENTICATION"]]
])

const fromGrpcStatus: Recogniser = (error) => {
  const status = grpcStatuses.get(field(error, "code"))
  const details = textField(error, "details") ?? textField(error, "rawMessage")
  if (status === undefined || details === undefined || !Predicate.isObject(field(error, "metadata"))) return undefined
  const [name, category] = status
  return { category, code: `GRPC_${name}` }
}

const smtpLoginRefusals = [530, 534, 535, 538]

/** SMTP is the reverse of HTTP: a 4xx is transient, and a 5xx is permanent. */
const fromSmtpReply: Recogniser = (error) => {
  const reply = Number(/^([45]\d\d)\b/.exec(textField(error, "response") ?? "")?.[1])
  if (field(error, "responseCode") !== reply) return undefined
  const permanent = smtpLoginRefusals.includes(reply) ? "AUTHENTICATION" : "CLIENT_ERROR"
  return { category: reply < 500 ? "SERVICE_UNAVAILABLE" : permanent, code: `SMTP_${reply}` }
}

/** The categories of MongoDB's errors, by `codeName` or else by a label. */
const mongoNames = table({
  NETWORK: ["HostUnreachable", "HostNotFound", "SocketException"],
  TIMEOUT: ["MaxTimeMSExpired", "ExceededTimeLimit", "NetworkTimeout", "LockTimeout"],
  SERVER_ERROR: ["WriteConflict", "TransientTransactionError", "RetryableWriteError", "UnknownTransactionCommitResult"],
  SERVICE_UNAVAILABLE: [
    ...["NotWritablePrimary", "NotPrimaryNoSecondaryOk", "NotPrimaryOrSecondary", "PrimarySteppedDown"],
    ...["ShutdownInProgress", "InterruptedAtShutdown", "InterruptedDueToReplStateChange"]
  ],
  AUTHENTICATION: ["AuthenticationFailed", "Unauthorized"]
})

const fromMongoReply: Recogniser = (error) => {
  const labels = field(error, "errorLabels")
  const codeName = textField(error, "codeName")
  const name = Array.isArray(labels) ? [codeName, ...labels].find((each) => mongoNames.has(each)) : undefined
  const category = mongoNames.get(name)
  return category && { category, code: codeName ?? name }
}

/** The names that an error goes by. Some libraries leave `name` as "Error", and set `type` or only name the class. */
export const namesOf = (error: unknown): ReadonlyArray<string> =>
  [field(error, "name"), field(error, "type"), field(field(error, "constructor"), "name")].filter(Predicate.isString)

const redisCodes = table({
  SERVICE_UNAVAILABLE: ["LOADING", "BUSY", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "READONLY", "NOREPLICAS"],
  AUTHENTICATION: ["NOAUTH", "WRONGPASS", "NOPERM"],
  VALIDATION: ["WRONGTYPE"]
})

/** In Redis's protocol, the first word of an error reply is its code. */
const fromRedisReply: Recogniser = (error) => {
  if (!namesOf(error).some((name) => /^(ReplyError|ErrorReply|SimpleError)$/.test(name))) return undefined
  const [code = ""] = (textField(error, "message") ?? "").split(" ", 1)
  const category = redisCodes.get(code)
  return category && { category, code }
}

/** One recogniser for each protocol. */
export const protocolRecognisers: ReadonlyArray<Recogniser> = [
  fromSqlState,
  fromPrismaCode,
  fromSqliteResult,
  fromGrpcStatus,
  fromSmtpReply,
  fromMongoReply,
  fromRedisReply
]
