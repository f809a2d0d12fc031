// Node's zstd decoder reports no error for a truncated frame, and ignores a second frame in the same chunk. So this
// tracks the frames itself (RFC 8878, 3.1).

/** A number of bytes to pass over, or to read as a little-endian integer, or the end of a frame. */
type Step = { readonly skip: number } | { readonly read: number } | "end"

function* frames(): Generator<Step, never, number> {
  while (true) {
    const isSkippable = (yield { read: 4 }) >>> 4 === 0x184d2a5
    if (isSkippable) yield { skip: yield { read: 4 } }
    else {
      const flags = yield { read: 1 }
      const isSingleSegment = (flags & 0x20) !== 0
      const window = isSingleSegment ? 0 : 1
      const dictionaryId = [0, 1, 2, 4][flags & 3]!
      const contentSize = [1 - window, 2, 4, 8][flags >> 6]!
      yield { skip: window + dictionaryId + contentSize }
      for (let isLast = false; !isLast;) {
        const block = yield { read: 3 }
        const repeatsOneByte = ((block >> 1) & 3) === 1
        isLast = (block & 1) === 1
        yield { skip: repeatsOneByte ? 1 : block >> 3 }
      }
      const checksum = flags & 4 ? 4 : 0
      yield { skip: checksum }
    }
    yield "end"
  }
}

/** Passes a zstd stream on in chunks that end with each frame, and throws if the last frame is not whole. */
export async function* wholeFrames(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const steps = frames()
  let step = steps.next().value
  let [done, value, isWhole] = [0, 0, true]
  for await (const chunk of chunks) {
    let [start, at] = [0, 0]
    while (true) {
      if (step === "end") {
        yield chunk.subarray(start, at)
        start = at
      } else {
        const size = "skip" in step ? step.skip : step.read
        const taken = Math.min(size - done, chunk.length - at)
        if ("read" in step) for (let i = 0; i < taken; i++) value += chunk[at + i]! * 256 ** (done + i)
        at += taken
        done += taken
        if (done < size) break
      }
      step = steps.next(value).value
      done = value = 0
    }
    if (chunk.length > 0) isWhole = start === chunk.length
    if (start < chunk.length) yield chunk.subarray(start)
  }
  if (!isWhole) throw new Error("unexpected end of file")
}
