// The stored form of an encrypted text: `sealed:KEY:@CIPHERTEXT`, a line break, and a copy without its secrets. That
// copy lets a process without the key show a run. The whole text is not JSON, so no reader takes the copy for the real
// text.
import { oneLine } from "../../internal/text.ts"

/** A stored value cannot be decrypted. On Temporal the error is recognised by its `name`. */
export class EncryptionError extends Error {
  override readonly name = "EncryptionError"
  /** The id of the key, if the only problem is that this process lacks the key. */
  declare readonly missingKey?: string
}

/** Why a value that was encrypted with a key cannot be read. */
export const cannotDecrypt = (key: string, why: "missing" | "damaged"): EncryptionError =>
  why === "missing"
    ? Object.assign(
        new EncryptionError(
          `It is encrypted with the key "${oneLine(key, 64)}", which this process lacks. Add that to encryption.keys, or to PULSE_KEYS for pulse.`
        ),
        { missingKey: key }
      )
    : new EncryptionError(
        `It cannot be decrypted with the key "${key}": another key had that id, or the stored bytes have changed or been moved.`
      )

/** Begins an encrypted text. */
export const sealedMark = "sealed:"

/** Begins a ciphertext that is tied to its place. Format 2 has no such mark, and tied a ciphertext only to its owner. */
export const boundMark = "@"

/** Takes the place of `sealedMark` in a text that has been read, and that its key has failed to decrypt. */
export const damagedMark = "broken:"

/** Whether a stored text is still encrypted. */
export const isSealed = (text: string): boolean => text.startsWith(sealedMark) || text.startsWith(damagedMark)

/** Whether a stored text is encrypted with a key that this process does not have. */
export const lacksKey = (text: string | null): boolean => text !== null && text.startsWith(sealedMark)

/** The id of the key of an encrypted text. */
export const keyIdOf = (sealed: string): string =>
  sealed.slice(sealedMark.length, sealed.indexOf(":", sealedMark.length))

/** Whether an encrypted text is tied to its place. */
export const isBound = (sealed: string): boolean => sealed[sealed.indexOf(":", sealedMark.length) + 1] === boundMark

/** Why a stored text cannot be read, if it is still encrypted. */
export const whySealed = (text: string | null): EncryptionError | undefined =>
  text !== null && isSealed(text) ? cannotDecrypt(keyIdOf(text), lacksKey(text) ? "missing" : "damaged") : undefined

/** Gives back a text, unless it is still encrypted. */
export const refuseSealed = (text: string): string => {
  const error = whySealed(text)
  if (error !== undefined) throw error
  return text
}

/** A text as it is, or without its secrets if it is still encrypted. */
export const withoutSecrets = (text: string): string => (isSealed(text) ? text.slice(text.indexOf("\n") + 1) : text)

/** The kind of a text. JSON is stored with a copy that has no secrets, beside its ciphertext. */
export type Format = "json" | "words"

/** Encrypts with one key, and decrypts with any that it has. */
export interface Cipher {
  /** Set if the cipher only decrypts, so that `seal` gives plain text. */
  readonly writesPlain?: true
  /**
   * Encrypts a text. The result decrypts only for the same `owner`, such as a run, and the same `place` within that
   * owner.
   */
  seal(text: string, owner: string, format: Format, place: string): string
  /** Decrypts a stored text. A plain text is returned unchanged, and a text that cannot be decrypted stays sealed. */
  open(stored: string, owner: string, place: string): string
}

/** Whether there is a cipher, and it encrypts. Only then may a secret be stored. */
export const isEncrypting = (cipher: Cipher | undefined): boolean => cipher !== undefined && !cipher.writesPlain
