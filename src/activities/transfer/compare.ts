// Compares a partial copy with its source by samples. Reading all of it back would cost as much as sending it again.
import * as Bytes from "effect/Bytes"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { readFully } from "./copy.ts"
import type { FileError, OpenFile } from "./Volume.ts"

/** Two files that should start with the same bytes. */
export interface Comparison {
  readonly source: OpenFile
  readonly copy: OpenFile
  /** How many bytes the copy took in one write. */
  readonly blockSize: number
  /** The most reads in flight. */
  readonly window: number
  readonly beat: Effect.Effect<void>
}

const endSampleSize = 16 * 1024

/** How many bytes are compared on each side of the border between two blocks. */
const borderSampleSize = 64

/** The bytes from `start` to `end`, if both files have them and they are the same. */
const commonBytes = Effect.fnUntraced(function* ({ beat, copy, source }: Comparison, start: number, end: number) {
  const read = (file: OpenFile): Effect.Effect<Uint8Array, FileError> =>
    readFully(file, new Uint8Array(end - start), start)
  const expected = yield* read(source)
  const isSame = expected.length === end - start && Bytes.Equivalence(expected, yield* read(copy))
  yield* beat
  return isSame ? expected : undefined
})

/** Whether the first `length` bytes begin and end alike. */
export const endsMatch = Effect.fnUntraced(function* (files: Comparison, length: number) {
  const size = Math.min(endSampleSize, length)
  const startsAlike = (yield* commonBytes(files, 0, size)) !== undefined
  return startsAlike && (yield* commonBytes(files, length - size, length)) !== undefined
})

const everyBlock = (
  { blockSize, window }: Comparison,
  length: number,
  holds: (start: number, end: number) => Effect.Effect<boolean, FileError>
): Effect.Effect<boolean, FileError> =>
  Stream.range(0, Math.ceil(length / blockSize) - 1).pipe(
    Stream.mapEffect((index) => holds(index * blockSize, Math.min((index + 1) * blockSize, length)), {
      concurrency: window
    }),
    Stream.takeUntil((matches) => !matches),
    Stream.runFold(
      () => true,
      (all, matches) => all && matches
    )
  )

/** Whether each block of the first `length` bytes ends alike, and the next begins alike. Any lost write shows here. */
export const blocksMatch = (files: Comparison, length: number): Effect.Effect<boolean, FileError> => {
  const blockMatches = Effect.fnUntraced(function* (start: number, end: number) {
    const sampleAt = Math.max(start, end - borderSampleSize)
    const sample = yield* commonBytes(files, sampleAt, Math.min(end + borderSampleSize, length))
    if (sample === undefined) return false
    // A hole reads as zeros, so a sample of zeros says nothing about its block.
    const isConclusive = sample.subarray(0, end - sampleAt).some((byte) => byte !== 0)
    return isConclusive || (yield* commonBytes(files, start, end)) !== undefined
  })
  return everyBlock(files, length, blockMatches)
}

/** Whether two files of this length are the same in every byte. */
export const allMatch = (files: Comparison, length: number): Effect.Effect<boolean, FileError> =>
  everyBlock(files, length, (start, end) => Effect.map(commonBytes(files, start, end), Predicate.isNotUndefined))

/** Whether a file has nothing from `length` on. A read shows this where a stated size may be stale or refused. */
export const endsBy = (file: OpenFile, length: number): Effect.Effect<boolean, FileError> =>
  Effect.map(file.read(new Uint8Array(1), length), (count) => count === 0)
