import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import { unknownOption } from "../../../internal/options.ts"
import { parseProxy, proxyProblem } from "../../proxy.ts"
import type { FileError } from "../../transfer/Volume.ts"
import { beforeLogin } from "./errors.ts"
import type { Options } from "./options.ts"

const known: Record<keyof Options, true> = {
  host: true,
  port: true,
  username: true,
  hostKey: true,
  privateKey: true,
  passphrase: true,
  password: true,
  keyboardInteractive: true,
  agent: true,
  algorithms: true,
  via: true,
  proxy: true,
  maxConnections: true,
  shareConnections: true,
  connectTimeout: true,
  idleTimeout: true,
  keepalive: true,
  onProgress: true,
  onTransfer: true
}

const hostKeyKinds = { fingerprint: true, key: true, knownHosts: true, dangerouslyTrustAnyServer: true } as const

const hostKeyProblem = (hostKey: unknown = {}): string | undefined => {
  if (!Predicate.isObject(hostKey) || unknownOption(hostKey, hostKeyKinds) !== undefined)
    return 'hostKey must be { fingerprint: "SHA256:…" }, { key: "ssh-ed25519 AAAA…" } or { knownHosts: path }.'
  const kinds = Object.keys(hostKey).filter((kind) => hostKey[kind] !== undefined && hostKey[kind] !== false)
  return kinds.length > 1 ? `hostKey has ${kinds.join(" and ")}. Give only one of them.` : undefined
}

const problemIn = (options: Options): string | undefined => {
  const unknown = unknownOption(options, known)
  if (unknown !== undefined) {
    return Object.hasOwn(hostKeyKinds, unknown)
      ? `${unknown} belongs in hostKey: { ${unknown}: … }.`
      : `There is no option "${unknown}". The options are ${Object.keys(known).join(", ")}.`
  }
  for (const name of ["port", "maxConnections"] as const) {
    if (Predicate.isString(options[name]))
      return `${name} must be a number, but is the string "${options[name]}". Convert it, or use Config.Int.`
  }
  for (const name of ["privateKey", "passphrase", "password"] as const) {
    const given: unknown = options[name]
    const value = Redacted.isRedacted(given) ? Redacted.value(given) : given
    if (given === undefined || Predicate.isString(value) || (name === "privateKey" && value instanceof Uint8Array))
      continue
    return `${name} must be a string or a Redacted one. To use a Config, give all the options as one, with Config.all.`
  }
  const { onTransfer, proxy, via } = options
  if (onTransfer !== undefined && !Predicate.isFunction(onTransfer))
    return "onTransfer must be a function that gives an Effect."
  if (proxy !== undefined && via !== undefined)
    return "proxy and via are both given. A proxy before a jump host belongs in via."
  if (proxy !== undefined && parseProxy(proxy) === undefined) return proxyProblem
  if (via !== undefined && !Predicate.isObject(via))
    return "via must be the options of a jump host: { host, username, hostKey, … }."
  const ofJumpHost = via && problemIn(via)
  return ofJumpHost ? `In via: ${ofJumpHost}` : hostKeyProblem(options.hostKey)
}

/** Refuses options that would otherwise be ignored or misread. No message shows a credential. */
export const checkOptions = (options: Options): Effect.Effect<void, FileError> => {
  const problem = problemIn(options)
  return problem === undefined ? Effect.void : Effect.fail(beforeLogin("VALIDATION", "INVALID_OPTION", problem))
}
