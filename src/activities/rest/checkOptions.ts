// Checks a handler's options. A misplaced or empty credential would otherwise not be sent, and that can go unnoticed,
// since a server may answer an anonymous request with a 200.
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import { unknownOption } from "../../internal/options.ts"
import { invalid } from "./invalid.ts"
import type { Options } from "./server.ts"

const common: Record<Exclude<keyof Options, "client">, true> = {
  baseUrl: true,
  auth: true,
  headers: true,
  query: true,
  idempotencyHeader: true,
  onProgress: true
}

const authKinds = ["bearer", "basic", "apiKey", "oauth2"]

const refuse = (message: string): never => {
  throw invalid("INVALID_OPTION", message)
}

const textOf = (option: string, given: unknown): string => {
  const value = Redacted.isRedacted(given) ? Redacted.value(given) : given
  if (Predicate.isString(value)) return value
  return refuse(
    Predicate.isNullish(value)
      ? `${option} is missing. Give it a string or a Redacted one.`
      : `${option} must be a string or a Redacted one. To use a Config, give all the options as one, with Config.all.`
  )
}

const checkFilled = (option: string, given: unknown): void => {
  if (textOf(option, given).trim() === "") refuse(`${option} is empty. Give it a value, or leave out auth.`)
}

const checkAuth = (auth: unknown): void => {
  const [kind = "", ...others] = Predicate.isObject(auth) ? Object.keys(auth) : []
  if (!Predicate.isObject(auth) || !authKinds.includes(kind) || others.length > 0)
    return refuse("auth must be exactly one of { bearer }, { basic }, { apiKey } and { oauth2 }.")
  if (kind === "bearer") return checkFilled("auth.bearer", auth.bearer)
  const fields = Predicate.isObject(auth[kind]) ? auth[kind] : {}
  if (kind === "basic") {
    // Only one has to be filled: some APIs take a key as the username or the password, and nothing as the other.
    if (textOf("auth.basic.username", fields.username) + textOf("auth.basic.password", fields.password) === "")
      refuse("auth.basic is empty. Give it a username or a password, or leave out auth.")
    return
  }
  if (kind === "apiKey" && "header" in fields === "query" in fields)
    refuse("auth.apiKey must be either { header, value } or { query, value }.")
  const { clientSecret, refreshToken } = fields
  if (kind === "oauth2" && refreshToken !== undefined && !Predicate.isFunction(refreshToken))
    refuse("auth.oauth2.refreshToken must be a function that reads and replaces the stored token, since it may rotate.")
  const ofClient =
    refreshToken !== undefined && clientSecret === undefined ? ["clientId"] : ["clientId", "clientSecret"]
  const needed = kind === "oauth2" ? ofClient : ["header" in fields ? "header" : "query", "value"]
  for (const name of needed) checkFilled(`auth.${kind}.${name}`, fields[name])
}

/** Throws a `RestError` on an option that would be ignored or misread. No message shows a credential. */
export const checkOptions = (options: Options, ownOptions: ReadonlyArray<string>): void => {
  const known = { ...common, ...Object.fromEntries(ownOptions.map((name) => [name, true as const])) }
  const unknown = unknownOption(options, known)
  if (unknown === "honoursIdempotencyKeys")
    refuse("honoursIdempotencyKeys is stored with each call, so it belongs in RestClient.make(name, { … }).")
  if (unknown !== undefined) {
    refuse(
      authKinds.includes(unknown)
        ? `${unknown} belongs in auth: { ${unknown}: … }.`
        : ["tls", "proxy"].includes(unknown)
          ? `${unknown} is an option of NodeRest.implement.`
          : `There is no option "${unknown}". The options are ${Object.keys(known).join(", ")}.`
    )
  }
  if (options.auth !== undefined) checkAuth(options.auth)
  for (const option of ["headers", "query"] as const) {
    const fields = options[option] ?? {}
    if (Symbol.iterator in fields) refuse(`${option} must be a plain object. Convert it with Object.fromEntries.`)
    for (const [name, value] of Object.entries(fields)) textOf(`${option}.${name}`, value)
  }
}
