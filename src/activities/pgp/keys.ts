// Reads and unlocks keys, and judges whether they may be used. A key's dates are real ones, so `Clock` is not asked.
import * as Arr from "effect/Array"
import * as Redacted from "effect/Redacted"
import * as OpenPgp from "openpgp"
import { reveal, withLineBreaks } from "../secret.ts"
import type { Key, Keys, Passphrases } from "./options.ts"
import { reasonOf, refusal } from "./PgpError.ts"

/** Keys' ids, as `gpg --list-keys --keyid-format long` shows them. */
export const showIds = (ids: ReadonlyArray<OpenPgp.KeyID>): string =>
  ids.map((id) => id.toHex().toUpperCase()).join(", ")

/** openpgp's settings, which accept two kinds of key as GnuPG does. */
export const settings = (): OpenPgp.Config => ({
  ...OpenPgp.config,
  // Many Java programs make keys that do not state their uses. RFC 9580 does not require it.
  allowMissingKeyFlags: true,
  // A key that has been extended lacks its earlier self-signature, so it can only be judged as it is today.
  allowInsecureVerificationWithReformattedKeys: true
})

/**
 * A binary packet has its first bit set. A UTF-8 byte order mark does too, but no packet in use begins with that byte.
 */
export const isBinary = (bytes: Uint8Array): boolean => bytes[0]! >= 0x80 && bytes[0] !== 0xef

const parse = async (key: Key): Promise<Array<OpenPgp.Key>> => {
  const data = Redacted.isRedacted(key) ? Redacted.value(key) : key
  if (typeof data !== "string" && isBinary(data)) return OpenPgp.readKeys({ binaryKeys: data })
  const text = withLineBreaks(typeof data === "string" ? data : new TextDecoder().decode(data))
  // openpgp would read only the first of several armored blocks.
  const blocks = text.split(/(?=-----BEGIN PGP )/)
  const armored = blocks.filter((block) => block.startsWith("-----BEGIN PGP "))
  if (armored.length === 0) throw new Error("No key")
  return (await Promise.all(armored.map((armoredKeys) => OpenPgp.readKeys({ armoredKeys })))).flat()
}

/** Joins the copies of each key, so an old copy hides neither a revocation nor a later expiry. */
const merged = async (keys: Array<OpenPgp.Key>): Promise<Array<OpenPgp.Key>> => {
  const byFingerprint = new Map<string, OpenPgp.Key>()
  for (const key of keys) {
    const earlier = byFingerprint.get(key.getFingerprint())
    byFingerprint.set(key.getFingerprint(), earlier === undefined ? key : await earlier.update(key))
  }
  return [...byFingerprint.values()]
}

/** The keys in an option. */
export const readKeys = async (option: string, given: Keys): Promise<Array<OpenPgp.Key>> => {
  // The parser's own message is left out, because it could quote the key.
  const keys = await Promise.all(Arr.ensure(given).map(parse)).catch(() => [])
  if (keys.length > 0) return merged(keys.flat())
  throw refusal(
    "INVALID_KEY",
    `The option ${option} is not a readable PGP key. Pass the content of an exported key, with its line breaks, and not a path. A key of version 5, such as GnuPG's Ed448, cannot be read.`
  )
}

const unlock = async (option: string, privateKey: OpenPgp.Key, given: Passphrases): Promise<OpenPgp.PrivateKey> => {
  const name = `Key ${showIds([privateKey.getKeyID()])} in ${option}`
  if (!privateKey.isPrivate())
    throw refusal("INVALID_KEY", `${name} is a public key. Pass what gpg --export-secret-keys gives.`)
  if (privateKey.isDecrypted()) return privateKey
  const passphrases = Arr.ensure(given).map(reveal)
  for (const passphrase of passphrases) {
    const unlocked = await OpenPgp.decryptKey({ privateKey, passphrase }).catch(() => undefined)
    if (unlocked !== undefined) return unlocked
  }
  const problem = passphrases.length === 0 ? "Pass its passphrase" : "No passphrase that was given unlocks it"
  throw refusal("WRONG_PASSPHRASE", `${name} is locked. ${problem}.`)
}

/** The private keys in an option, unlocked. */
export const readPrivateKeys = async (
  option: string,
  given: Keys,
  passphrases: Passphrases = []
): Promise<Array<OpenPgp.PrivateKey>> =>
  Promise.all((await readKeys(option, given)).map((key) => unlock(option, key, passphrases)))

/** The day on which a key or a subkey expired, if it has. */
const expiryOf = async (part: OpenPgp.Key | OpenPgp.Subkey): Promise<string | undefined> => {
  const time = await part.getExpirationTime()
  return time instanceof Date && time <= new Date() ? time.toISOString().slice(0, 10) : undefined
}

const isRevoked = (part: OpenPgp.Key | OpenPgp.Subkey): Promise<boolean> =>
  part instanceof OpenPgp.Subkey ? part.isRevoked(part.bindingSignatures[0]!, part.mainKey.keyPacket) : part.isRevoked()

const { encryptCommunication, encryptStorage, signData } = OpenPgp.enums.keyFlags
const flagsFor = { getSigningKey: signData, getEncryptionKey: encryptCommunication | encryptStorage }
const verbFor = { getSigningKey: "sign", getEncryptionKey: "encrypt" }

/** Gives the part of a key that is fit for a use today, or throws. With an `id`, only that part will do. */
export const checkUsable = async (
  option: string,
  key: OpenPgp.Key,
  use: "getSigningKey" | "getEncryptionKey",
  id?: OpenPgp.KeyID
): Promise<OpenPgp.Key | OpenPgp.Subkey> => {
  try {
    return await key[use](id, undefined, undefined, settings())
  } catch (error) {
    const name = `Key ${showIds([key.getKeyID()])} in ${option}`
    const subkeys = key
      .getSubkeys(id)
      .filter(({ bindingSignatures }) =>
        bindingSignatures.some(({ keyFlags }) => (keyFlags?.[0] ?? 0xff) & flagsFor[use])
      )
    for (const part of [key, ...subkeys.toReversed()]) {
      const subject = part === key ? name : `${name} has a subkey ${showIds([part.getKeyID()])} that`
      if (await isRevoked(part)) throw refusal("KEY_REVOKED", `${subject} is revoked. Its owner must issue a new key.`)
      const day = await expiryOf(part)
      if (day !== undefined)
        throw refusal("KEY_EXPIRED", `${subject} expired on ${day}. Its owner must extend it and export it again.`)
    }
    throw refusal(
      "INVALID_KEY",
      `${name} cannot ${verbFor[use]} (${reasonOf(error)}). Ask its owner for a key that can: RSA of 2,048 bits or more, or Curve25519.`
    )
  }
}

/** Throws unless a private key can sign today. */
export const checkSigns = async (option: string, key: OpenPgp.PrivateKey): Promise<void> => {
  const { keyPacket } = await checkUsable(option, key, "getSigningKey")
  if ((keyPacket as OpenPgp.SecretKeyPacket).isDummy())
    throw refusal(
      "INVALID_KEY",
      `Key ${showIds([key.getKeyID()])} in ${option} lacks the secret that signs. Pass what gpg --export-secret-keys gives, of a key that is not on a card.`
    )
}
