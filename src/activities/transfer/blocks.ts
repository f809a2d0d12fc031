// A stream cannot be read again, so a resumed copy of one is compared with a hash of samples that its checkpoint keeps:
// the end of every block that was written.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { type Piece, readFully } from "./copy.ts"
import type { Source } from "./sources.ts"
import type { FileError, OpenFile } from "./Volume.ts"

const sampleSize = 64

/** A hole reads as zeros, so a sample of zeros says nothing, and then the whole block counts. */
const isBlank = (sample: Uint8Array): boolean => sample.every((byte) => byte === 0)

const noSamples = 0x811c9dc5 | 0

/** FNV-1a, which can carry on from a stored hash. */
const addSample = (samples: number, sample: Uint8Array): number => {
  let hash = samples
  for (let index = 0; index < sample.length; index++) hash = Math.imul(hash ^ sample[index]!, 0x01000193)
  return hash
}

/** Cuts and joins chunks of any size into blocks of one size. */
const toBlocks = <E>(
  chunks: Stream.Stream<Uint8Array, E>,
  start: { readonly position: number; readonly samples: number },
  blockSize: number
): Stream.Stream<Piece, E> =>
  Stream.suspend(() => {
    let { position, samples } = start
    const spare: Array<Uint8Array> = []
    let block: Uint8Array = new Uint8Array(blockSize)
    let filled = 0
    const finish = (): Piece => {
      const [full, bytes] = [block, block.subarray(0, filled)]
      const tail = bytes.subarray(-sampleSize)
      samples = addSample(samples, isBlank(tail) ? bytes : tail)
      block = spare.pop() ?? new Uint8Array(blockSize)
      filled = 0
      return { position: (position += bytes.length) - bytes.length, bytes, samples, done: () => spare.push(full) }
    }
    const cut = (chunk: Uint8Array): Array<Piece> => {
      const pieces: Array<Piece> = []
      for (let at = 0; at < chunk.length;) {
        const part = chunk.subarray(at, at + blockSize - filled)
        block.set(part, filled)
        at += part.length
        if ((filled += part.length) === blockSize) pieces.push(finish())
      }
      return pieces
    }
    return Stream.concat(Stream.flattenIterable(Stream.map(chunks, cut)), Stream.sync(finish))
  })

/** Prepares a source that is no file for a server. It beats as bytes arrive, since a block may take long to fill. */
export const inBlocks =
  <E>(source: Source<E>, beat: Effect.Effect<void>): Source<E> =>
  (resumable, blockSize) =>
    Effect.map(source(resumable, blockSize), (open) => {
      if (open.original !== undefined || open.whole !== undefined) return open
      const chunks = Stream.mapArrayEffect(open.pieces, (pieces) =>
        Effect.as(
          beat,
          Arr.map(pieces, ({ bytes }) => bytes)
        )
      )
      const samples = (open.offset > 0 ? resumable?.samples : undefined) ?? noSamples
      return { ...open, pieces: toBlocks(chunks, { position: open.offset, samples }, blockSize) }
    })

/** How to read a copy's samples. */
export interface Sampling {
  readonly copy: OpenFile
  readonly blockSize: number
  readonly window: number
  readonly beat: Effect.Effect<void>
}

/** The hash of the samples of a copy's first `length` bytes. */
export const samplesOf = (
  { beat, blockSize, copy, window }: Sampling,
  length: number
): Effect.Effect<number, FileError> => {
  const read = (start: number, end: number): Effect.Effect<Uint8Array, FileError> =>
    Effect.tap(readFully(copy, new Uint8Array(end - start), start), () => beat)
  const sample = Effect.fnUntraced(function* (index: number) {
    const [start, end] = [index * blockSize, Math.min((index + 1) * blockSize, length)]
    const tail = yield* read(Math.max(start, end - sampleSize), end)
    return isBlank(tail) ? yield* read(start, end) : tail
  })
  return Stream.range(0, Math.ceil(length / blockSize) - 1).pipe(
    Stream.mapEffect(sample, { concurrency: window }),
    Stream.runFold(() => noSamples, addSample)
  )
}
