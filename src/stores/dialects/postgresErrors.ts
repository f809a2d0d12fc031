// What the errors of PostgreSQL and of its connections mean to the store.
import { chainOf, textField } from "../../internal/errors.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { toStoreError } from "../sql/Dialect.ts"

const has = (error: unknown, key: string, values: ReadonlyArray<string>): boolean =>
  chainOf(error).some((link) => values.includes(textField(link, key) ?? ""))

/**
 * Whether another process got there first: a unique violation, a serialization failure, a deadlock, or a schema, table
 * or type that was created twice.
 */
export const isConflict = (error: unknown): boolean =>
  has(error, "code", ["23505", "40001", "40P01", "42P06", "42P07", "42710"])

/** A write was sent to a server that only reads. */
export const isReadOnly = (error: unknown): boolean => has(error, "code", ["25006"])

/** `lock_timeout` has passed. */
export const isLocked = (error: unknown): boolean => has(error, "code", ["55P03"])

/** The routines that report a limit (class 54) of the whole server, which has run out of ids, queue or file space. */
const exhausted = ["GetNewTransactionId", "GetNewMultiXactId", "PreCommit_Notify", "mdextend", "mdzeroextend"]

/** Bad data (class 22), data past a limit (class 54), or a null or a value that a column refuses. */
const isPermanent = (error: unknown): boolean =>
  chainOf(error).some((link) => /^(22...|54...|23502|23514)$/.test(textField(link, "code") ?? "")) &&
  !has(error, "routine", exhausted) &&
  !has(error, "operation", ["connect"])

const unknownAuthority = [
  "DEPTH_ZERO_SELF_SIGNED_CERT",
  "SELF_SIGNED_CERT_IN_CHAIN",
  "UNABLE_TO_GET_ISSUER_CERT",
  "UNABLE_TO_GET_ISSUER_CERT_LOCALLY",
  "UNABLE_TO_VERIFY_LEAF_SIGNATURE"
]

const adviceFor = (error: unknown): string | undefined => {
  if (has(error, "code", unknownAuthority))
    return "Add sslrootcert=FILE to the URL, or check that its file has the certificate of the server's authority. sslmode=no-verify encrypts without checking who answers."
  if (has(error, "code", ["ERR_TLS_CERT_ALTNAME_INVALID"]))
    return "Connect by a name in the certificate, or add sslmode=verify-ca and sslrootcert=FILE to check only its authority."
  if (has(error, "code", ["28000"]) && has(error, "routine", ["ClientAuthentication"]))
    return "If the server asks for TLS, add sslmode=require to the URL, and sslcert=FILE and sslkey=FILE for a client certificate."
  if (has(error, "code", ["42501"]) && !has(error, "operation", ["connect"]))
    return "The role needs USAGE on the schema, and SELECT, INSERT, UPDATE and DELETE on all its tables, those of the latest migration too."
  return undefined
}

/** Any failure of the database as a `StoreError`. */
export const explain = (store: string, error: Error): StoreError =>
  error instanceof StoreError
    ? error
    : toStoreError(store, error, { permanent: isPermanent(error), advice: adviceFor(error) })
