// Bounds the memory that decrypting a file takes. openpgp streams a file's content, but holds any other packet whole.
import { availableParallelism } from "node:os"
import { damaged, type PgpError, refusal } from "./PgpError.ts"

const MiB = 1024 * 1024
/** The most bytes that may pass without any content. openpgp reads ahead by an AEAD chunk of 4 MiB for each core. */
const maxHeld = (64 + 4 * availableParallelism()) * MiB

/** Counts the bytes of one file on their way into openpgp and out of it, and stops the file at a bound. */
export class Bounds {
  /** Why the file was stopped, if it was. openpgp rewords an error that passes through it, and may never report it. */
  refusal: PgpError | undefined
  readonly #stop = Promise.withResolvers<never>()
  readonly #maxBytes: number
  #content = 0
  #held = 0

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes
    this.stopped.catch(() => {})
  }

  /** Rejects once the file is stopped. */
  get stopped(): Promise<never> {
    return this.#stop.promise
  }

  /** The most bytes that may have been decompressed by now. One in a hundred allows for headers within the content. */
  get maxDecompressed(): number {
    return this.#content * 1.01 + maxHeld
  }

  refuse(error: PgpError): never {
    this.#stop.reject((this.refusal ??= error))
    throw this.refusal
  }

  countInput(bytes: Uint8Array): void {
    this.#held += bytes.length
    if (this.#held > maxHeld) this.refuse(damaged())
  }

  countContent(bytes: Uint8Array): void {
    this.#held = 0
    this.#content += bytes.length
    if (this.#content > this.#maxBytes)
      this.refuse(refusal("TOO_LARGE", `The file holds over ${this.#maxBytes} bytes. If it should, raise maxBytes.`))
  }
}
