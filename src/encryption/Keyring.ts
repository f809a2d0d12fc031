import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import {
  createCipheriv,
  createDecipheriv,
  createHmac,
  createSecretKey,
  type KeyObject,
  randomFillSync
} from "node:crypto"
import { StoreError } from "../runtime/model/WorkflowError.ts"

/** An encryption key, and the id that is stored with every value that it encrypts. */
export interface EncryptionKey {
  /** At most 64 letters, digits, `_`, `.` and `-`. */
  readonly id: string
  /** 32 random bytes in base64, as `openssl rand -base64 32` gives them. */
  readonly key: Redacted.Redacted<string>
}

/** Encrypts every payload, result, error, checkpoint, signal, request and state with AES-256-GCM. */
export interface Encryption {
  /** The first key encrypts, and all keys decrypt. */
  readonly keys: ReadonlyArray<EncryptionKey>
}

const [algorithm, nonceBytes, authTagLength] = ["aes-256-gcm", 12, 16] as const

const toKey = ({ id, key }: EncryptionKey, index: number): Result.Result<[string, KeyObject], string> => {
  // The message leaves out the id, which may be a key that was given by mistake.
  if (typeof id !== "string" || !/^[\w.-]{1,64}$/.test(id))
    return Result.fail(
      `The id of encryption key number ${index + 1} must be 1 to 64 letters, digits, "_", "." and "-".`
    )
  const text: unknown = Redacted.isRedacted(key) ? Redacted.value(key) : key
  return typeof text === "string" && /^[\w+/-]{43}=?$/.test(text.trim())
    ? Result.succeed([id, createSecretKey(Buffer.from(text, "base64"))])
    : Result.fail(`The encryption key "${id}" must be 32 bytes in base64. openssl rand -base64 32 makes one.`)
}

/** Encryption keys by their ids. An encrypted value consists of a nonce, the ciphertext and an authentication tag. */
export class Keyring {
  /** The id of the key that encrypts. A ring that is empty, or that only decrypts, has none. */
  readonly current: string | undefined
  readonly #keys: ReadonlyMap<string, KeyObject>
  /** Nonces are drawn in bulk, because each call for random bytes costs as much as encrypting. */
  readonly #random = Buffer.alloc(256 * nonceBytes)
  #used = Infinity

  constructor(keys: ReadonlyMap<string, KeyObject>, encrypts = true) {
    this.#keys = keys
    this.current = encrypts ? keys.keys().next().value : undefined
  }

  get isEmpty(): boolean {
    return this.#keys.size === 0
  }

  /**
   * Each key's id, with a digest that distinguishes it from another key with that id and reveals nothing about the key.
   */
  get fingerprints(): Record<string, string> {
    const digestOf = (key: KeyObject): string =>
      createHmac("sha256", key).update("fingerprint").digest("hex").slice(0, 16)
    return Object.fromEntries(Array.from(this.#keys, ([id, key]) => [id, digestOf(key)]))
  }

  /** `context` is authenticated but not stored. Decrypting needs the same context. */
  encrypt(plain: Uint8Array | string, context: string): Buffer {
    if (this.#used >= this.#random.length) {
      randomFillSync(this.#random)
      this.#used = 0
    }
    const nonce = this.#random.subarray(this.#used, (this.#used += nonceBytes))
    const cipher = createCipheriv(algorithm, this.#keys.get(this.current!)!, nonce).setAAD(Buffer.from(context))
    return Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()])
  }

  decrypt(id: string, bytes: Uint8Array, context: string): Result.Result<Buffer, "missing" | "damaged"> {
    const key = this.#keys.get(id)
    if (key === undefined) return Result.fail("missing")
    return Result.try({
      try() {
        const decipher = createDecipheriv(algorithm, key, bytes.subarray(0, nonceBytes), { authTagLength })
        decipher.setAAD(Buffer.from(context)).setAuthTag(bytes.subarray(-authTagLength))
        const plain = decipher.update(bytes.subarray(nonceBytes, -authTagLength))
        decipher.final()
        return plain
      },
      catch: () => "damaged" as const
    })
  }
}

/** Checks the keys. Without `encryption` the ring is empty. With `encrypts` false it only decrypts. */
export const makeKeyring = (
  encryption: Encryption | undefined,
  encrypts = true
): Effect.Effect<Keyring, StoreError> => {
  if (encryption === undefined) return Effect.succeed(new Keyring(new Map()))
  const given = Array.isArray(encryption.keys) ? encryption.keys : []
  const keys = Result.flatMap(Result.all(given.map(toKey)), (entries) => {
    const byId = new Map(entries)
    if (byId.size === 0) return Result.fail("encryption.keys must have a key.")
    return byId.size < entries.length ? Result.fail("Two encryption keys have the same id.") : Result.succeed(byId)
  })
  return Effect.fromResult(
    Result.mapBoth(keys, {
      onSuccess: (byId) => new Keyring(byId, encrypts),
      onFailure: (message) => new StoreError({ message })
    })
  )
}
