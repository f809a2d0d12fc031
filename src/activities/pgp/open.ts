// Decrypts and verifies a message. The content comes before the verification ends, so the caller must hold the content
// back.
import * as OpenPgp from "openpgp"
import { Bounds } from "./Bounds.ts"
import { checkUsable, settings, showIds } from "./keys.ts"
import { useNativeOcb } from "./ocb.ts"
import { innerPackets } from "./packets.ts"
import { damaged, PgpError, reasonOf, refusal, trailingData } from "./PgpError.ts"
import { readMessage } from "./readMessage.ts"

/** The private keys that can decrypt a file, and the public keys of which one must have signed it. */
export interface Keyring {
  readonly own: Array<OpenPgp.PrivateKey>
  readonly signers: Array<OpenPgp.Key> | undefined
}

type Message = Awaited<ReturnType<typeof readMessage>>
type Signature = OpenPgp.DecryptMessageResult["signatures"][number]

/** How far the sender's clock may be ahead, in milliseconds. openpgp refuses a signature from the future. */
const clockSkew = 60 * 60 * 1000

/** Throws the error of the first check, unless one of the checks passes. */
const anyOf = (checks: ReadonlyArray<Promise<unknown>>): Promise<unknown> =>
  Promise.any(checks).catch((error: AggregateError) => Promise.reject(error.errors[0]))

const checkEncryption = ({ packets }: Message): void => {
  const { aeadEncryptedData, symEncryptedIntegrityProtectedData, symmetricallyEncryptedData } = OpenPgp.enums.packet
  if (packets.findPacket(symmetricallyEncryptedData))
    throw refusal(
      "NO_INTEGRITY",
      "The file has no integrity protection, so a change to it would not show. The sender must turn on the integrity check (MDC)."
    )
  if (packets.filterByTag(symEncryptedIntegrityProtectedData, aeadEncryptedData).length > 0) return
  if (packets.findPacket(OpenPgp.enums.packet.publicKeyEncryptedSessionKey)) throw damaged()
  throw refusal("NOT_ENCRYPTED", "The file is a PGP message that is not encrypted. The sender must encrypt it.")
}

/** Some programs take a key's first part, which is meant for signing, in place of its subkey for encryption. */
const checkOwnKey = (key: OpenPgp.PrivateKey, id: OpenPgp.KeyID): Promise<unknown> =>
  checkUsable("key", key, "getEncryptionKey", id).catch(async (error: PgpError) => {
    if (error.code !== "INVALID_KEY") throw error
    const right = await checkUsable("key", key, "getEncryptionKey")
    throw refusal(
      "WRONG_RECIPIENT",
      `The file is encrypted to ${showIds([id])}, a part of your key that is not for encryption. The sender must encrypt to ${showIds([right.getKeyID()])}.`
    )
  })

const checkRecipient = (message: Message, own: Keyring["own"]): Promise<unknown> => {
  const recipients = message.getEncryptionKeyIDs()
  const checks = own.flatMap((key) =>
    key
      .getKeyIDs()
      // The id of a hidden recipient matches every key.
      .filter((id) => recipients.some((recipient) => id.equals(recipient, true)))
      .map((id) => checkOwnKey(key, id))
  )
  if (checks.length > 0) return anyOf(checks)
  const theirs = recipients.length === 0 ? "with a password" : `to ${showIds(recipients)}`
  const ours = showIds(own.flatMap((key) => key.getKeyIDs()))
  throw refusal(
    "WRONG_RECIPIENT",
    `The file is encrypted ${theirs}, but key has ${ours}. Send the sender your public key.`
  )
}

const unreadableSignature = (): PgpError =>
  refusal(
    "BAD_SIGNATURE",
    "The file's signature has a form that is not supported, such as version 3. Ask the sender for a signature of version 4, with SHA-256."
  )

const isUnreadableSignature = (packet: unknown): boolean =>
  packet instanceof OpenPgp.UnparseablePacket && packet.tag === OpenPgp.enums.packet.signature

const checkSignature = async ({ keyID, signature, verified }: Signature, key: OpenPgp.Key): Promise<void> => {
  // openpgp judges a key at the date in its signature, which the holder of an expired key can choose.
  await checkUsable("signedBy", key, "getSigningKey", keyID)
  await verified.catch(async (error) => {
    const [packet] = (await signature).packets
    if (isUnreadableSignature(packet)) throw unreadableSignature()
    const isWeak = settings().rejectMessageHashAlgorithms.has(packet?.hashAlgorithm as OpenPgp.enums.hash)
    const fix = isWeak ? " Ask the sender to sign with SHA-256. The key can stay." : ""
    throw refusal(
      "BAD_SIGNATURE",
      `The file's signature by ${showIds([keyID])} is not valid (${reasonOf(error)}).${fix}`
    )
  })
}

const checkSigner = (
  signatures: Array<Signature>,
  signers: Array<OpenPgp.Key>,
  { packets }: Message
): Promise<unknown> => {
  if (signatures.length === 0 && packets.some(isUnreadableSignature)) throw unreadableSignature()
  if (signatures.length === 0)
    throw refusal("NOT_SIGNED", "The file is not signed. The sender must sign and encrypt it in one step.")
  const checks = signatures.flatMap((signature) => {
    const key = signers.find((signer) => signer.getKeys(signature.keyID).length > 0)
    return key === undefined ? [] : [checkSignature(signature, key)]
  })
  if (checks.length > 0) return anyOf(checks)
  const [theirs, known] = [signatures.map(({ keyID }) => keyID), signers.flatMap((key) => key.getKeyIDs())].map(showIds)
  throw refusal(
    "UNKNOWN_SIGNER",
    `The file names ${theirs} as its signer, but signedBy has ${known}. If the sender confirms a new key, add that.`
  )
}

/**
 * Reads the packets after the content in each layer of a message, which runs the integrity check. `OpenPgp.decrypt` reads
 * the outer layer first, and so waits for ever if an inner layer has failed.
 */
const readToEnd = (layers: ReadonlyArray<Message>): Promise<unknown> => {
  const lists = new Set(layers.map(({ packets }) => packets as unknown as { readonly stream: ReadableStream }))
  return Promise.all([...lists].map(({ stream }) => stream.pipeTo(new WritableStream())))
}

const toRefusal = (error: unknown): PgpError => {
  if (error instanceof PgpError) return error
  return String(error).startsWith("GrammarError: Unexpected packet") ? trailingData() : damaged()
}

/** Gives a file's unproven content, and ends without an error only if the whole file is genuine. */
export async function* open(
  input: ReadableStream<Uint8Array>,
  { own, signers }: Keyring,
  maxBytes: number
): AsyncGenerator<Uint8Array, void> {
  const bounds = new Bounds(maxBytes)
  try {
    const message = await readMessage(input, bounds)
    checkEncryption(message)
    await checkRecipient(message, own)
    useNativeOcb(message.packets)
    const date = new Date(Date.now() + clockSkew)
    const config = {
      ...settings(),
      allowUnauthenticatedStream: true,
      additionalAllowedPackets: innerPackets(bounds)
    }
    const decrypted = await Promise.race([message.decrypt(own, undefined, undefined, date, config), bounds.stopped])
    const signatures = await decrypted.verify(signers ?? [], date, config)
    // openpgp has replaced this stream's methods to hash it, but not its async iterator.
    const content = (decrypted.getLiteralData() as ReadableStream<Uint8Array>).getReader()
    for (let part = await content.read(); !part.done; part = await content.read()) {
      bounds.countContent(part.value)
      yield part.value
    }
    await readToEnd([message, decrypted, decrypted.unwrapCompressed()])
    if (bounds.refusal !== undefined) throw bounds.refusal
    if (signers !== undefined) await checkSigner(signatures, signers, decrypted.unwrapCompressed())
  } catch (error) {
    throw bounds.refusal ?? toRefusal(error)
  }
}
