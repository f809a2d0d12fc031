import { identity } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { boundMark, type Cipher, damagedMark, isBound, keyIdOf, sealedMark } from "../runtime/model/sealed.ts"
import type { Keyring } from "./Keyring.ts"

/** The fields of stored JSON that hold a user's data, or text that may quote such data. */
const secretFields = new Set([
  "payload",
  "value",
  "checkpoint",
  "error",
  "message",
  "stack",
  "note",
  "parked",
  "unreadable",
  "idempotencyKey",
  "digest"
])

/** A field named `key` is secret only within `inOrder`. */
const isSecret = (name: string, parent: string | undefined): boolean =>
  secretFields.has(name) || (name === "key" && parent === "inOrder")

const hide = (json: unknown, placeholder: string, parent?: string): unknown => {
  if (!Predicate.isObjectKeyword(json)) return json
  const fields = json as Record<string, unknown>
  for (const name in fields) {
    if (isSecret(name, parent)) fields[name] = placeholder
    else hide(fields[name], placeholder, name)
  }
  return json
}

const hasSecretField = (json: unknown, parent?: string): boolean =>
  Predicate.isObjectKeyword(json) &&
  Object.entries(json).some(([name, value]) => isSecret(name, parent) || hasSecretField(value, name))

/** Whether a JSON text holds anything that encryption would hide. */
export const holdsSecrets = (text: string): boolean => hasSecretField(JSON.parse(text))

/** A cipher that says which keys it has. */
export interface KeyedCipher extends Cipher {
  /** The id of the key that the cipher writes with, or `null` if it writes plain text. */
  readonly current: string | null
  readonly fingerprints: Keyring["fingerprints"]
  /** How the stored form of a JSON text begins if this cipher has written it. */
  readonly prefix: string
  /** Whether a stored text has the form that this cipher writes. */
  readonly isCurrent: (stored: string) => boolean
}

/**
 * Makes a cipher that encrypts texts into the form that sealed.ts describes, with every byte authenticated. Returns
 * `undefined` if the ring is empty. With `encrypts` false, the cipher writes plain text and only decrypts.
 */
export const toCipher = (keyring: Keyring, encrypts = true): KeyedCipher | undefined => {
  const { current, fingerprints } = keyring
  if (keyring.isEmpty) return undefined
  const open: Cipher["open"] = (stored, owner, place) => {
    if (!stored.startsWith(sealedMark)) return stored
    const [id, end, hasPlace] = [keyIdOf(stored), stored.indexOf("\n"), isBound(stored)]
    const bytes = Buffer.from(stored.slice(sealedMark.length + id.length + 1 + Number(hasPlace), end), "base64")
    return Result.match(keyring.decrypt(id, bytes, (hasPlace ? `${owner}\t${place}` : owner) + stored.slice(end)), {
      onSuccess: String,
      onFailure: (why) => (why === "missing" ? stored : damagedMark + stored.slice(sealedMark.length))
    })
  }
  if (!encrypts || current === undefined) {
    const isCurrent = (stored: string): boolean => !stored.startsWith(sealedMark)
    return { current: null, writesPlain: true, fingerprints, prefix: "{", isCurrent, seal: identity, open }
  }
  const [prefix, placeholder] = [`${sealedMark}${current}:${boundMark}`, `(encrypted with key ${current})`]
  return {
    current,
    fingerprints,
    prefix,
    isCurrent: (stored) => stored.startsWith(prefix),
    seal(text, owner, format, place) {
      const outline = format === "json" ? JSON.stringify(hide(JSON.parse(text), placeholder)) : placeholder
      return `${prefix}${keyring.encrypt(text, `${owner}\t${place}\n${outline}`).toString("base64")}\n${outline}`
    },
    open
  }
}
