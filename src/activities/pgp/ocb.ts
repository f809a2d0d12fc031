// Decrypts the OCB packet that GnuPG writes since 2.3 with Node's cipher. openpgp's own cipher reads 3 MB/s, and blocks
// for seconds at a time.
import { type CipherOCBTypes, createDecipheriv, getCiphers } from "node:crypto"
import * as OpenPgp from "openpgp"
import { pulling } from "./bridge.ts"
import { CompressedPacket } from "./packets.ts"

const { aead, compression, packet: tags, symmetric } = OpenPgp.enums
const tagBytes = 16
const ciphers = new Map<number, CipherOCBTypes>([
  [symmetric.aes128, "aes-128-ocb"],
  [symmetric.aes192, "aes-192-ocb"],
  [symmetric.aes256, "aes-256-ocb"]
])

/** openpgp's `AEADEncryptedDataPacket`, with the members that its types leave out. */
interface AeadPacket {
  readonly version: number
  readonly cipherAlgorithm: number
  readonly aeadAlgorithm: number
  readonly chunkSizeByte: number
  readonly iv: Uint8Array
  encrypted: AsyncIterable<Uint8Array> | null
  packets: unknown
  decrypt(algorithm: number, key: Uint8Array, config: OpenPgp.Config): Promise<void>
}

const uint64 = (value: number): Uint8Array => Buffer.from(value.toString(16).padStart(16, "0"), "hex")

/** Each chunk has a tag that covers its index, and a last tag covers the total length (LibrePGP, "OCB Encrypted Data Packet"). */
async function* chunksOf(
  input: AsyncIterable<Uint8Array>,
  { aeadAlgorithm, chunkSizeByte, cipherAlgorithm, iv, version }: AeadPacket,
  cipher: CipherOCBTypes,
  key: Uint8Array
): AsyncGenerator<Uint8Array> {
  const header = Uint8Array.of(0xc0 | tags.aeadEncryptedData, version, cipherAlgorithm, aeadAlgorithm, chunkSizeByte)
  const chunkBytes = 2 ** (chunkSizeByte + 6) + tagBytes
  let [index, total] = [0, 0]
  const decrypt = (chunk: Uint8Array, ...covered: Array<Uint8Array>): Uint8Array => {
    const position = uint64(index++)
    const nonce = iv.map((byte, at) => byte ^ (position[at + 8 - iv.length] ?? 0))
    const decipher = createDecipheriv(cipher, key, nonce, { authTagLength: tagBytes })
    decipher.setAuthTag(chunk.subarray(-tagBytes)).setAAD(Buffer.concat([header, position, ...covered]))
    const bytes = Buffer.concat([decipher.update(chunk.subarray(0, -tagBytes)), decipher.final()])
    total += bytes.length
    return bytes
  }

  let waiting: Array<Uint8Array> = []
  let length = 0
  for await (const bytes of input) {
    waiting.push(bytes)
    length += bytes.length
    if (length < chunkBytes + tagBytes) continue
    let rest = Buffer.concat(waiting)
    for (; rest.length >= chunkBytes + tagBytes; rest = rest.subarray(chunkBytes))
      yield decrypt(rest.subarray(0, chunkBytes))
    ;[waiting, length] = [[rest], rest.length]
  }
  const rest = Buffer.concat(waiting)
  if (rest.length > tagBytes) yield decrypt(rest.subarray(0, -tagBytes))
  decrypt(rest.subarray(-tagBytes), uint64(total))
}

/** Makes Node decrypt a message's OCB packet, if there is one. Any other cipher is left to openpgp. */
export const useNativeOcb = (packets: OpenPgp.PacketList<OpenPgp.AnyPacket>): void => {
  const packet = packets.findPacket(tags.aeadEncryptedData) as unknown as AeadPacket | undefined
  const cipher = packet?.aeadAlgorithm === aead.ocb ? ciphers.get(packet.cipherAlgorithm) : undefined
  if (packet === undefined || cipher === undefined || !getCiphers().includes(cipher)) return
  packet.decrypt = async (_, key, config) => {
    // openpgp exports its parser of a message's inner packets only as a part of this class.
    const parser = new CompressedPacket()
    parser.algorithm = compression.uncompressed
    parser.compressed = pulling(chunksOf(packet.encrypted!, packet, cipher, key))
    // Otherwise openpgp would cancel the stream.
    packet.encrypted = null
    await parser.decompress(config)
    packet.packets = parser.packets
  }
}
