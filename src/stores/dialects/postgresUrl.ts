// Reads the TLS parameters of a URL as hosts hand it out. The driver knows only some values of `sslmode`.
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { readFileSync } from "node:fs"
import { type ConnectionOptions, createSecureContext } from "node:tls"
import { textField } from "../../internal/errors.ts"
import { messageOf } from "../../internal/text.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"

/** Where a server is, and how to secure a connection to it. Without `ssl`, the URL's `sslmode` decides. */
export interface Address {
  readonly url: Redacted.Redacted<string>
  readonly ssl: boolean | ConnectionOptions | undefined
}

const modes = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full", "no-verify"]

/** The values of `ssl` that are not also modes. */
const switches = new Map(Object.entries({ true: "require", 1: "require", false: "disable", 0: "disable" }))

const files = [
  ["ca", "sslrootcert"],
  ["cert", "sslcert"],
  ["key", "sslkey"]
] as const

/** Node's TLS options for the parameters of a URL. It reads no file for which `given` has a value. */
const tlsOptions = Effect.fnUntraced(function* (
  option: string,
  parameters: URLSearchParams,
  mode: string | undefined,
  given: ConnectionOptions
): Effect.fn.Return<ConnectionOptions, StoreError> {
  const found: ConnectionOptions = {}
  for (const [key, parameter] of files) {
    const path = parameters.get(parameter)
    if (!path || given[key] !== undefined || (key === "ca" && path === "system")) continue
    // The value is not shown, since it may be a key that was pasted in place of its path.
    found[key] = yield* Effect.try({
      try: () => readFileSync(path),
      catch: (error) =>
        new StoreError({
          message: `${parameter} in ${option} must be the path of a file that can be read (${textField(error, "code")}).`
        })
    })
  }
  const passphrase = parameters.get("sslpassword")
  if (found.key && passphrase) found.passphrase = passphrase
  if (mode === "no-verify") found.rejectUnauthorized = false
  // Anyone can get a certificate from a public authority, so the host name goes unchecked only with a private
  // authority.
  if (mode === "verify-ca" && found.ca) found.checkServerIdentity = () => undefined
  const options = { ...found, ...given }
  if ((found.cert || found.key) && !(options.cert && options.key))
    return yield* new StoreError({ message: `${option} must have both sslcert and sslkey, or neither.` })
  // Otherwise a bad key would throw from a socket's listener, and end the process.
  yield* Effect.try({
    try: () => createSecureContext(options),
    catch: (error) =>
      new StoreError({
        message: `The client certificate or key for ${option} cannot be used: ${messageOf(error)}. Both must be PEM, and an encrypted key needs sslpassword.`
      })
  })
  return options
})

/** Checks the URL in the option named `option`. `tls` takes precedence over the URL's parameters. */
export const toAddress = Effect.fnUntraced(function* (
  option: string,
  given: Redacted.Redacted<string> | string,
  tls: boolean | ConnectionOptions | undefined
): Effect.fn.Return<Address, StoreError> {
  const text = Redacted.isRedacted(given) ? Redacted.value(given) : given
  if (!/^postgres(ql)?:\/\//.test(text))
    return yield* new StoreError({ message: `${option} must start with postgres://.` })
  const url = URL.parse(text)
  if (url === null) {
    return yield* new StoreError({
      message: `${option} is not a valid URL. Percent-encode characters such as / and # in its password.`
    })
  }
  const parameters = url.searchParams
  // As in libpq, a + in a path or a password is not a space.
  const literal = new URLSearchParams(url.search.replaceAll("+", "%2B"))
  const [sslmode, ssl] = ["sslmode", "ssl"].map((name) => parameters.getAll(name).at(-1) || undefined)
  const mode = sslmode ?? (ssl && (switches.get(ssl.toLowerCase()) ?? ssl))
  if (mode !== undefined && !modes.includes(mode)) {
    const message = sslmode ? `sslmode in ${option} must be one of` : `ssl in ${option} must be true, false or one of`
    return yield* new StoreError({ message: `${message} ${modes.join(", ")}.` })
  }
  const address = (secured: Address["ssl"]): Address => {
    if (secured === undefined && mode !== undefined) parameters.set("sslmode", mode)
    else parameters.delete("sslmode")
    return { url: Redacted.make(url.href), ssl: secured }
  }
  if (tls === false || (tls === undefined && mode === "disable")) return address(false)
  const isOptional = mode === undefined || mode === "allow" || mode === "prefer"
  if (isOptional && tls === undefined && !files.some(([, name]) => parameters.get(name))) return address(undefined)
  return address(yield* tlsOptions(option, literal, mode, typeof tls === "object" ? tls : {}))
})
