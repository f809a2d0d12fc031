import * as Predicate from "effect/Predicate"
import { field } from "../../../internal/errors.ts"
import { messageOf } from "../../../internal/text.ts"
import type { Category } from "../../../policy/category.ts"
import { classify } from "../../../policy/Classification.ts"
import { FileError } from "../../transfer/Volume.ts"

/** A failure before any request was sent. */
export const beforeLogin = (category: Category, code: string, message: string): FileError =>
  new FileError({ category, code, message, noEffect: true })

/** SFTP's status codes. Version 3 ends at 8, but some servers send the later ones. */
const statuses: Record<number, readonly [Category, string]> = {
  2: ["NOT_FOUND", "NO_SUCH_FILE"],
  3: ["AUTHENTICATION", "PERMISSION_DENIED"],
  5: ["VALIDATION", "BAD_MESSAGE"],
  6: ["NETWORK", "CONNECTION_LOST"],
  7: ["NETWORK", "CONNECTION_LOST"],
  8: ["UNSUPPORTED", "OP_UNSUPPORTED"],
  10: ["NOT_FOUND", "NO_SUCH_FILE"],
  11: ["CLIENT_ERROR", "FILE_EXISTS"]
}

/** The status that a server answered a request with, if it did answer. */
export const statusOf = (error: unknown): number | undefined => [field(error, "code")].find(Predicate.isNumber)

/** Whether a server has answered that there is no such file. */
export const isNotFound = (error: unknown): boolean => statuses[statusOf(error)!]?.[0] === "NOT_FOUND"

/** A request that the server refused. */
export const refused = (action: string, path: string, error: unknown): FileError => {
  const [category, code] = statuses[statusOf(error)!] ?? ["SERVER_ERROR", "FAILURE"]
  return new FileError({
    category,
    code,
    path,
    message: `Could not ${action} ${JSON.stringify(path)}: ${messageOf(error)}`
  })
}

/** Whether ssh2 could not read what came on the SFTP channel. On a length above 2 GiB its parser throws. */
const isGarbled = (error: unknown): boolean => field(error, "level") === "sftp-protocol" || error instanceof TypeError

const textInChannel =
  "Most likely a login script or a forced command prints text. Ask the server's owner to silence it, or to use internal-sftp."

/** A request whose connection went away, or had to be dropped. */
export const lost = (action: string, path: string, error: unknown): FileError => {
  if (isGarbled(error)) {
    const message = `The server sent something that is not SFTP while trying to ${action} ${JSON.stringify(path)} (${messageOf(error)}). ${textInChannel}`
    return new FileError({ category: "UNSUPPORTED", code: "PROTOCOL_ERROR", path, message })
  }
  const message = `The connection was lost while trying to ${action} ${JSON.stringify(path)}: ${messageOf(error)}`
  return new FileError({ category: "NETWORK", code: "CONNECTION_LOST", path, message })
}

const algorithmOptions = { "key exchange": "kex", "host key": "serverHostKey", cipher: "cipher", MAC: "hmac" }

/** SSH's reasons for a disconnect that are about the login: host not allowed, no more methods, illegal user. */
const loginRefusals = [1, 14, 15]

const noSftp = (message: string): FileError => beforeLogin("UNSUPPORTED", "NO_SFTP", message)

/** The error for a server whose first bytes show that it speaks another protocol than SSH. */
export const notSsh = (address: string, greeting: string): FileError | undefined => {
  if (/^SSH-/m.test(greeting)) return undefined
  if (/^220[ -]/.test(greeting))
    return noSftp(
      `${address} greets like an FTP server. FTP and FTPS are not SFTP, which runs over SSH, mostly on port 22.`
    )
  return greeting.startsWith("HTTP/") ? noSftp(`${address} answers in HTTP, not SSH. Check host and port.`) : undefined
}

/** Why SFTP did not start after the login, if the server is the cause. */
export const sftpNotStarted = (address: string, error: unknown): FileError | undefined => {
  const text = messageOf(error)
  if (isGarbled(error))
    return noSftp(`${address} accepted the login, but then sent something that is not SFTP (${text}). ${textInChannel}`)
  if (!/^Unable to start subsystem|exit code \d+ while establishing SFTP/.test(text)) return undefined
  return noSftp(
    `${address} accepted the login, but did not start SFTP (${text}). Most likely the server has no sftp subsystem, or the account's shell or forced command does not run it.`
  )
}

/** Why ssh2 could not set up a connection. */
export const notConnected = (address: string, error: unknown): FileError => {
  const text = messageOf(
    field(error, "errors") instanceof Array ? (field(error, "errors") as Array<unknown>)[0] : error
  )
  const [kind, option] =
    Object.entries(algorithmOptions).find(([name]) => /no matching/.test(text) && text.includes(name)) ?? []
  if (option !== undefined) {
    const advice = `If it is old and cannot be updated, name its algorithm in the option algorithms.${option}.`
    return beforeLogin(
      "UNSUPPORTED",
      "NO_COMMON_ALGORITHM",
      `${address} has no ${kind} algorithm that is on offer. ${advice}`
    )
  }
  const message = `Could not connect to ${address}: ${text}`
  if (text.startsWith("Unsupported algorithm")) return beforeLogin("VALIDATION", "INVALID_OPTION", message)
  if (loginRefusals.includes(statusOf(error)!) || /authentication failures/i.test(text)) {
    return beforeLogin("AUTHENTICATION", "LOGIN_FAILED", message)
  }
  const known = classify(error)
  return known.category === "UNKNOWN"
    ? beforeLogin("NETWORK", "CONNECTION_LOST", message)
    : beforeLogin(known.category, known.code, message)
}
