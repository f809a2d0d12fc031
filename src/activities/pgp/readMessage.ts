// Finds the one message in a file, binary or armored.
import * as OpenPgp from "openpgp"
import type { Bounds } from "./Bounds.ts"
import { pulling } from "./bridge.ts"
import { isBinary } from "./keys.ts"
import { refusal, trailingData } from "./PgpError.ts"

const armorBegin = "-----BEGIN PGP MESSAGE-----"
const armorEnd = "-----END PGP MESSAGE-----"
/** How many characters may come before the armor, such as the headers of a mail. */
const maxPreamble = 64 * 1024

/** The text up to the end of the armor. openpgp would drop whatever follows, a second message too. */
async function* armorIn(input: AsyncIterable<Uint8Array>, bounds: Bounds): AsyncGenerator<string> {
  const decoder = new TextDecoder()
  let [head, hasBegun] = ["", false]
  let [tail, hasEnded] = ["", false]
  for await (const bytes of input) {
    const text = decoder.decode(bytes, { stream: true })
    hasBegun ||= (head += text).includes(armorBegin)
    if (!hasBegun && head.length > maxPreamble) break
    const at: number = hasEnded ? -1 : (tail + text).indexOf(armorEnd)
    const end = hasEnded ? 0 : at < 0 ? text.length : at + armorEnd.length - tail.length
    // Some systems pad a file with NUL, or end it with Ctrl-Z.
    if (/[^\s\p{Cc}]/u.test(text.slice(end))) bounds.refuse(trailingData())
    hasEnded ||= at >= 0
    tail = (tail + text).slice(-armorEnd.length)
    if (end > 0) yield text.slice(0, end)
  }
  if (!hasBegun)
    bounds.refuse(
      refusal(
        "NOT_ENCRYPTED",
        `The file is not encrypted: it is not binary PGP, and does not begin with ${armorBegin}.`
      )
    )
}

/** Reads the head of a message. The rest is read as the message's content is. */
export const readMessage = async (
  input: ReadableStream<Uint8Array>,
  bounds: Bounds
): Promise<OpenPgp.Message<OpenPgp.MaybeStream<Uint8Array | string>>> => {
  const reader = input.getReader()
  const { value: first } = await reader.read()
  if (first === undefined) throw refusal("NOT_ENCRYPTED", "The file is empty, so it holds no PGP message.")
  async function* all(): AsyncGenerator<Uint8Array> {
    for (let bytes = first; bytes !== undefined; bytes = (await reader.read()).value) {
      bounds.countInput(bytes)
      yield bytes
    }
  }
  // Compressed data outside the encryption is refused anyway, so little of it is unpacked.
  const config = { maxDecompressedMessageSize: 1024 * 1024 }
  if (isBinary(first)) return OpenPgp.readMessage({ binaryMessage: pulling(all()), config })

  return OpenPgp.readMessage({ armoredMessage: pulling(armorIn(all(), bounds)), config })
}
