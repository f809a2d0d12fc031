// Replacements for openpgp's classes of the packets inside the encryption, where its own would fill the memory or hang.
import { pipeline } from "node:stream/promises"
import { createInflate, createInflateRaw, type Inflate } from "node:zlib"
import * as OpenPgp from "openpgp"
import type { Bounds } from "./Bounds.ts"
import { pulling } from "./bridge.ts"
import { damaged, trailingData } from "./PgpError.ts"

const { compression, packet } = OpenPgp.enums

/** openpgp's class, with the members that its types leave out. */
export const CompressedPacket = OpenPgp.CompressedDataPacket as unknown as {
  readonly tag: OpenPgp.enums.packet
  new (): {
    algorithm: OpenPgp.enums.compression
    compressed: AsyncIterable<Uint8Array>
    readonly packets: unknown
    readonly fromStream: boolean
    decompress(config: OpenPgp.Config): Promise<void>
  }
}

const inflaters = new Map([
  [compression.zip, createInflateRaw],
  [compression.zlib, createInflate]
])

/** Node's `DecompressionStream`, which openpgp would use, queues up to 65,536 chunks of its input. */
async function* inflate(input: AsyncIterable<Uint8Array>, zlib: Inflate, bounds: Bounds): AsyncGenerator<Uint8Array> {
  let length = 0
  async function* counted(): AsyncGenerator<Uint8Array> {
    for await (const bytes of input) {
      length += bytes.length
      yield bytes
    }
  }
  const fed = pipeline(counted, zlib)
  fed.catch(() => {})
  yield* zlib
  // zlib ignores whatever follows the compressed data.
  if (length > zlib.bytesWritten) bounds.refuse(trailingData())
  await fed
}

/**
 * The value of `additionalAllowedPackets` for one file. If the first packet of content is wrong, openpgp keeps its error
 * until it has read to the end, and waits for ever for that packet's reader. So each such error also goes to `bounds`.
 */
export const innerPackets = (bounds: Bounds): OpenPgp.Config["additionalAllowedPackets"] => {
  let isFirst = true
  class Compressed extends CompressedPacket {
    override async decompress(config: OpenPgp.Config): Promise<void> {
      // openpgp does not check the place of a packet whose class is ours.
      if (!isFirst || !this.fromStream) bounds.refuse(trailingData())
      isFirst = false
      const zlib = inflaters.get(this.algorithm)?.({ chunkSize: 64 * 1024 })
      if (zlib !== undefined) {
        this.compressed = pulling(inflate(this.compressed, zlib, bounds))
        this.algorithm = compression.uncompressed
      }
      // openpgp reads its limit anew for each chunk. Its bzip2 decoder reads it once before that, for the whole file.
      let isForDecoder = this.algorithm === compression.bzip2
      const bounded = {
        ...config,
        get maxDecompressedMessageSize() {
          const limit = isForDecoder ? Infinity : bounds.maxDecompressed
          isForDecoder = false
          return limit
        }
      }
      await super.decompress(bounded).catch(() => bounds.refuse(damaged()))
    }
  }
  const encrypted = [
    packet.symmetricallyEncryptedData,
    packet.symEncryptedIntegrityProtectedData,
    packet.aeadEncryptedData
  ]
  const misplaced = encrypted.map(
    (tag) =>
      class {
        static readonly tag = tag
        read(): never {
          return bounds.refuse(damaged())
        }
      }
  )
  return [Compressed, ...misplaced]
}
