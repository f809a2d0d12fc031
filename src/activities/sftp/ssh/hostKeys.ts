import { createHash } from "node:crypto"
import { readFile } from "node:fs/promises"
import { homedir } from "node:os"
import * as Effect from "effect/Effect"
import { messageOf, oneLine } from "../../../runtime/errors/text.ts"
import type { FileError } from "../../transfer/Volume.ts"
import { beforeLogin } from "./errors.ts"
import { knownKeys } from "./knownHosts.ts"
import { addressOf, type HostKey, type Options } from "./options.ts"

/** Which keys a server may show. */
export interface Trust {
  readonly accepts: (key: Buffer) => boolean
  /** The types of the pinned keys, as far as they are known. */
  readonly types: ReadonlyArray<string>
  /** Whether any key at all is pinned for this server. */
  readonly isEmpty: boolean
}

/** A key's fingerprint, as `ssh-keygen -l` prints it. */
export const fingerprintOf = (key: Buffer): string =>
  `SHA256:${createHash("sha256").update(key).digest("base64").replace(/=+$/, "")}`

/** A key's type, such as `ssh-rsa`. */
export const typeOf = (key: Buffer): string =>
  key.length < 4 ? "" : oneLine(key.toString("latin1", 4, 4 + key.readUInt32BE(0)), 50)

/** The type of key that a signature algorithm uses. */
export const typeForAlgorithm = (algorithm: string): string => algorithm.replace(/^rsa-sha2-\d+$/, "ssh-rsa")

const invalid = (problem: string): FileError => beforeLogin("VALIDATION", "INVALID_OPTION", problem)

const extract = (
  option: string,
  given: string | ReadonlyArray<string>,
  shape: RegExp,
  example: string
): Effect.Effect<Array<string>, FileError> =>
  Effect.forEach([given].flat(), (text) => {
    const found = shape.exec(text)?.[0]
    return found ? Effect.succeed(found) : Effect.fail(invalid(`hostKey.${option} must look like ${example}.`))
  })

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
      /SHA256:[\w+/]{43}/,
      '"SHA256:…", as ssh-keygen -l prints it'
    )
    return { accepts: (key) => pinned.includes(fingerprintOf(key)), types: [], isEmpty: pinned.length === 0 }
  }
  if ("key" in given && given.key !== undefined) {
    return trusting(yield* extract("key", given.key, /\bAAAA[\w+/]{20,}=*/, '"ssh-ed25519 AAAA…", as in a .pub file'))
  }
  if ("knownHosts" in given && given.knownHosts !== undefined) {
    const path = given.knownHosts.replace(/^~(?=\/)/, homedir)
    const file = yield* Effect.tryPromise({
      try: () => readFile(path, "utf8"),
      catch: (error) => invalid(`hostKey.knownHosts cannot be read: ${messageOf(error)}`)
    })
    const { revoked, trusted } = knownKeys(file, host, port)
    return trusting(trusted, revoked)
  }
  const trustsAny = "dangerouslyTrustAnyServer" in given && given.dangerouslyTrustAnyServer === true
  return { accepts: () => trustsAny, types: [], isEmpty: !trustsAny }
})

/** The error for a server that showed only keys which are not pinned. */
export const untrusted = (options: Options, trust: Trust, shown: ReadonlyArray<Buffer>): FileError => {
  const keys = shown.map((key) => `${fingerprintOf(key)} (${typeOf(key)})`).join(", ")
  const pin = `hostKey: { fingerprint: "${fingerprintOf(shown[0]!)}" }`
  const address = addressOf(options)
  return trust.isEmpty
    ? beforeLogin(
        "AUTHENTICATION",
        "HOST_KEY_UNKNOWN",
        `No host key is pinned for ${address}, so no login was tried. It shows ${keys}. Check that with its owner, then set ${pin}.`
      )
    : beforeLogin(
        "AUTHENTICATION",
        "HOST_KEY_MISMATCH",
        `${address} does not have the pinned host key, so no login was tried. It shows ${keys}. Someone may be posing as it. If its owner confirms the change, set ${pin}.`
      )
}
