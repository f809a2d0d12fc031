// Encryption as Temporal's payload codec. Its metadata is stored.
import { defaultPayloadConverter, type Payload, type PayloadCodec } from "@temporalio/common"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { toCipher } from "../../encryption/cipher.ts"
import type { Keyring } from "../../encryption/Keyring.ts"
import { messageOf, oneLine } from "../../internal/text.ts"
import { cannotDecrypt, EncryptionError, withoutSecrets } from "../../runtime/model/sealed.ts"

const encrypted = "binary/encrypted"

const [toBytes, toText] = [
  (text: string): Uint8Array => Buffer.from(text),
  (bytes: Uint8Array | undefined): string => Buffer.from(bytes ?? []).toString()
]

const encrypt = (keyring: Keyring, { data, metadata }: Payload): Payload => ({
  metadata: {
    ...metadata,
    encoding: toBytes(encrypted),
    "encryption-key-id": toBytes(keyring.current!),
    "plain-encoding": metadata!.encoding!
  },
  data: keyring.encrypt(data ?? "", toText(metadata!.encoding))
})

/** Decrypts a payload, and returns a plain payload unchanged. It throws an `EncryptionError` if decryption fails. */
const decrypt = (keyring: Keyring, payload: Payload): Payload => {
  const { "encryption-key-id": key, "plain-encoding": encoding, ...metadata } = payload.metadata ?? {}
  if (encoding === undefined) return payload
  const data = Result.getOrThrowWith(keyring.decrypt(toText(key), payload.data!, toText(encoding)), (why) =>
    cannotDecrypt(toText(key), why)
  )
  return { metadata: { ...metadata, encoding }, data }
}

/** The codec of a worker. A payload that it cannot decrypt fails the task. */
export const strictCodec = (keyring: Keyring): PayloadCodec => ({
  encode: async (payloads) =>
    keyring.current === undefined ? payloads : payloads.map((payload) => encrypt(keyring, payload)),
  decode: async (payloads) => payloads.map((payload) => decrypt(keyring, payload))
})

/** Takes the place of a value that a client cannot decrypt or decode, and holds the reason. */
const unreadableKey = "$pulse/unreadable"

/** Throws on a payload from another application's codec. */
const checked = (payload: Payload): Payload => (defaultPayloadConverter.fromPayload(payload), payload)

/**
 * The codec of a client, which decodes the memo of each run that it lists and so must not throw. Pass each decoded
 * value through `readable`.
 */
export const lenientCodec = (keyring: Keyring): PayloadCodec => ({
  ...strictCodec(keyring),
  decode: async (payloads) =>
    payloads.map((payload) =>
      Result.getOrElse(
        Result.try(() => checked(decrypt(keyring, payload))),
        (error) => defaultPayloadConverter.toPayload({ [unreadableKey]: messageOf(error) })
      )
    )
})

/** Returns a value unchanged, or throws if it is the placeholder for a value that could not be decrypted. */
export const readable = <A>(value: A): A => {
  if (Predicate.hasProperty(value, unreadableKey)) throw new EncryptionError(String(value[unreadableKey]))
  return value
}

/** Every payload in a raw reply. */
export function* payloadsIn(reply: unknown): Generator<Payload> {
  if (!Predicate.isObjectKeyword(reply) || ArrayBuffer.isView(reply)) return
  if ("metadata" in reply && "data" in reply) return yield reply as Payload
  for (const part of Object.values(reply)) yield* payloadsIn(part)
}

/** The id of the key that a payload is encrypted with, or `null` for a plain payload. */
export const keyOfPayload = ({ metadata }: Payload): string | null =>
  metadata?.["plain-encoding"] === undefined ? null : toText(metadata["encryption-key-id"])

/** Decrypts every payload in a raw reply, in place. Throws if it cannot. */
export const reveal = <A>(keyring: Keyring, reply: A): A => {
  for (const payload of payloadsIn(reply)) Object.assign(payload, decrypt(keyring, payload))
  return reply
}

/** Encrypts the reason of a cancellation or a termination. Such a reason is not a payload, so no codec sees it. */
export const sealNote = (keyring: Keyring, note: string): string =>
  (note && toCipher(keyring)?.seal(oneLine(note), "", "words", "note")) ?? note

/** The opposite of `sealNote`. A note that cannot be decrypted names its key. */
export const openNote = (keyring: Keyring, stored: string): string =>
  withoutSecrets(toCipher(keyring)?.open(stored, "", "note") ?? stored)
