import * as Effect from "effect/Effect"
import { createHash } from "node:crypto"
import { readFile } from "node:fs/promises"
import { homedir } from "node:os"
import { messageOf, oneLine } from "../../../internal/text.ts"
import type { FileError } from "../../transfer/Volume.ts"
import { beforeLogin } from "./errors.ts"
import { entryName, knownKeys } from "./knownHosts.ts"
import { addressOf, type HostKey, type Options } from "./options.ts"

/** Which keys a server may show. */
export interface Trust {
  readonly accepts: (key: Buffer) => boolean
  /** The types of the pinned keys, as far as they are known. */
  readonly types: ReadonlyArray<string>
  /** True if no key is pinned for this server. */
  readonly isEmpty: boolean
  /** For the error message: which entry the `known_hosts` file lacks. */
  readonly missing?: string | undefined
}

/** A key's fingerprint, as `ssh-keygen -l` prints it. */
const fingerprintOf = (key: Buffer): string =>
  `SHA256:${createHash("sha256").update(key).digest("base64").replace(/=+$/, "")}`

/** A key's type, such as `ssh-rsa`. */
export const typeOf = (key: Buffer): string =>
  key.length < 4 ? "" : oneLine(key.toString("latin1", 4, 4 + key.readUInt32BE(0)), 50)

/** The type of key that a signature algorithm uses. */
export const typeForAlgorithm = (algorithm: string): string => algorithm.replace(/^rsa-sha2-\d+$/, "ssh-rsa")

const invalid = (problem: string): FileError => beforeLogin("VALIDATION", "INVALID_OPTION", problem)

const fingerprintsIn = (text: string): Array<string> => text.match(/SHA256:[\w+/]{43}/g) ?? []

/** Whether a key's length-prefixed fields are complete. A truncated key would be reported as a mismatch, not a typo. */
const isWhole = (base64: string): boolean => {
  const key = Buffer.from(base64, "base64")
  let end = 0
  while (end + 4 <= key.length) end += 4 + key.readUInt32BE(end)
  return end === key.length
}

/** RFC 4716 wraps a key over several lines, below headers that may go on after a backslash. */
const unwrap = (block: string): string =>
  block
    .replace(/\\\r?\n/g, "")
    .split(/[\r\n]+/)
    .filter((line) => !/:|----/.test(line))
    .map((line) => line.trim())
    .join("")

const keysIn = (text: string): Array<string> => {
  const unwrapped = text.replace(/-+ BEGIN SSH2 PUBLIC KEY[^]*?END SSH2 PUBLIC KEY -+/g, unwrap)
  return (unwrapped.match(/\bAAAA[\w+/]{20,}=*/g) ?? []).filter(isWhole)
}

const extract = (
  option: string,
  given: string | ReadonlyArray<string>,
  find: (text: string) => Array<string>,
  example: string
): Effect.Effect<Array<string>, FileError> => {
  const found = [given].flat().map((text) => find(String(text)))
  return found.every((each) => each.length > 0)
    ? Effect.succeed(found.flat())
    : Effect.fail(invalid(`hostKey.${option} must look like ${example}.`))
}

const trusting = (trusted: ReadonlyArray<string>, revoked: ReadonlyArray<string> = []): Trust => ({
  accepts: (key) => trusted.includes(key.toString("base64")) && !revoked.includes(key.toString("base64")),
  types: trusted.map((key) => typeOf(Buffer.from(key, "base64"))),
  isEmpty: trusted.length === 0
})

/** Reads the `hostKey` option. */
export const trustFrom = Effect.fnUntraced(function* ({
  host,
  hostKey,
  port = 22
}: Options): Effect.fn.Return<Trust, FileError> {
  const given: Partial<HostKey> = hostKey ?? {}
  if ("fingerprint" in given && given.fingerprint !== undefined) {
    const pinned = yield* extract(
      "fingerprint",
      given.fingerprint,
      fingerprintsIn,
      '"SHA256:…", as ssh-keygen -l prints it'
    )
    return { accepts: (key) => pinned.includes(fingerprintOf(key)), types: [], isEmpty: pinned.length === 0 }
  }
  if ("key" in given && given.key !== undefined) {
    return trusting(yield* extract("key", given.key, keysIn, '"ssh-ed25519 AAAA…", whole, as in a .pub file'))
  }
  if ("knownHosts" in given && given.knownHosts !== undefined) {
    const path = given.knownHosts.replace(/^~(?=\/)/, homedir)
    const file = yield* Effect.tryPromise({
      try: () => readFile(path, "utf8"),
      catch: (error) => invalid(`hostKey.knownHosts cannot be read: ${messageOf(error)}`)
    })
    const { authorities, hasEntry, revoked, trusted } = knownKeys(file, host, port)
    const name = entryName(host, port)
    const lack =
      authorities.length > 0
        ? `trusts ${name} by a @cert-authority line, but host certificates are not supported`
        : `has no entry for ${name}`
    const missing = hasEntry ? undefined : `${JSON.stringify(path)} ${lack}`
    return { ...trusting(trusted, revoked), missing }
  }
  const trustsAny = "dangerouslyTrustAnyServer" in given && given.dangerouslyTrustAnyServer === true
  return { accepts: () => trustsAny, types: [], isEmpty: !trustsAny }
})

/** The error for a server that showed only keys which are not pinned. */
export const untrusted = (options: Options, trust: Trust, shown: ReadonlyArray<Buffer>): FileError => {
  const keys = shown.map((key) => `${fingerprintOf(key)} (${typeOf(key)})`).join(", ")
  const pin = `hostKey: { fingerprint: "${fingerprintOf(shown[0]!)}" }`
  const address = addressOf(options)
  const { missing = `No host key is pinned for ${address}` } = trust
  return trust.isEmpty || trust.missing !== undefined
    ? beforeLogin(
        "AUTHENTICATION",
        "HOST_KEY_UNKNOWN",
        `${missing}, so no login was tried. The server shows ${keys}. Check that with its owner, then set ${pin}.`
      )
    : beforeLogin(
        "AUTHENTICATION",
        "HOST_KEY_MISMATCH",
        `${address} does not have the pinned host key, so no login was tried. It shows ${keys}. Someone may be posing as it. If its owner confirms the change, set ${pin}.`
      )
}
