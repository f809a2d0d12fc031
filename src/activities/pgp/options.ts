import type * as Redacted from "effect/Redacted"
import { type OptionNames, optionsProblem } from "../../internal/options.ts"
import type { Secret } from "../secret.ts"

/**
 * A key as `gpg --export` or `gpg --export-secret-keys` gives it, armored or binary. It may hold several keys.
 *
 * DSA, ElGamal, RSA under 2,048 bits and version 5 keys fail with `INVALID_KEY`. A signature on SHA-1 fails with
 * `BAD_SIGNATURE`.
 */
export type Key = string | Uint8Array | Redacted.Redacted<string | Uint8Array>

/**
 * One key, or several while a key is being replaced. A key that is expired or revoked today is refused, your own too.
 */
export type Keys = Key | ReadonlyArray<Key>

/** What unlocks the private keys. Each of several passphrases is tried on each key. */
export type Passphrases = Secret | ReadonlyArray<Secret>

/** Whose files `decrypt` accepts. */
export type Sender =
  | {
      /** The sender's public key. Of several keys, one must have signed the file. */
      readonly signedBy: Keys
      readonly unsigned?: never
    }
  | {
      /** Checks no signature, so anyone who has your public key may have written the file. */
      readonly unsigned: true
      readonly signedBy?: never
    }

/** The options of `decrypt`. */
export type DecryptOptions = Sender & {
  /** Your private key. Of several keys, the file must be encrypted to one. */
  readonly key: Keys
  readonly passphrase?: Passphrases | undefined
  /** The most bytes that a file may hold once it is decompressed, and so the most disk that it takes. 8 GiB by default. */
  readonly maxBytes?: number | undefined
  /**
   * Where content past 1 MiB waits until it is verified. The default is the system's temporary folder, which may be in
   * memory.
   */
  readonly spoolFolder?: string | undefined
}

/** The options of `encrypt`. */
export interface EncryptOptions {
  /** The receiver's public key. Each of several keys can open the file. */
  readonly to: Keys
  /** Your private key. Each of several keys signs. Leave it out for a file that is not signed. */
  readonly signWith?: Keys
  readonly passphrase?: Passphrases | undefined
  /** Writes ASCII armor, as in an `.asc` file. The default is binary. */
  readonly armor?: boolean | undefined
}

export const defaultMaxBytes = 8 * 1024 ** 3

const decryptNames: OptionNames<DecryptOptions> = {
  key: true,
  passphrase: true,
  signedBy: true,
  unsigned: true,
  maxBytes: true,
  spoolFolder: true
}
const encryptNames: OptionNames<EncryptOptions> = { to: true, signWith: true, passphrase: true, armor: true }

/** Says what is wrong with the options of `decrypt`, if anything is. */
export const decryptProblem = (options: DecryptOptions): string | undefined => {
  const problem = optionsProblem("Pgp.decrypt", options, decryptNames)
  if (problem !== undefined) return problem
  const { maxBytes = defaultMaxBytes, signedBy, unsigned } = options
  if ((signedBy !== undefined) === (unsigned === true))
    return "Pgp.decrypt needs either signedBy, the sender's public key, or unsigned: true to accept a file from anyone."
  return typeof maxBytes === "number" && maxBytes > 0 ? undefined : "The maxBytes of Pgp.decrypt must be above 0."
}

/** Says what is wrong with the options of `encrypt`, if anything is. */
export const encryptProblem = (options: EncryptOptions): string | undefined => {
  const problem = optionsProblem("Pgp.encrypt", options, encryptNames)
  if (problem !== undefined || options.passphrase === undefined || "signWith" in options) return problem
  return "The passphrase of Pgp.encrypt only unlocks signWith, which is missing. Pass your private key as signWith, or no passphrase for a file that is not signed."
}
