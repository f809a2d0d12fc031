import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { FileError, OpenFile } from "./Volume.ts"

/** Bytes and their place in a file. */
export interface Piece {
  readonly position: number
  readonly bytes: Uint8Array
  /** Releases the piece's buffer for reuse. */
  readonly done?: () => void
}

/**
 * Adds bytes to a CRC-32, which starts at 0 and can go on from a stored value. Only handlers call this, so `node:zlib`
 * stays out of the main entry point and of Temporal's bundle.
 */
export const addToChecksum = (checksum: number, bytes: Uint8Array): number =>
  bytes.length === 0 ? checksum : process.getBuiltinModule("node:zlib").crc32(bytes, checksum)

/**
 * Fills a buffer, however short the reads are. The result is shorter only at the end of the file. A short read that
 * ends exactly at the stated `size` counts as the end, which saves one request.
 */
export const readFully = Effect.fnUntraced(function* (
  file: OpenFile,
  buffer: Uint8Array,
  position: number,
  size?: number
) {
  let filled = 0
  while (filled < buffer.length) {
    const count = yield* file.read(buffer.subarray(filled), position + filled)
    filled += count
    if (count === 0 || position + filled === size) break
  }
  return buffer.subarray(0, filled)
})

/** The most bytes in one read, and the most reads in flight. */
export interface Pace {
  readonly requestSize: number
  readonly window: number
}

/** A file's bytes in order, from `start` up to `end` or to the end of the file. */
export const readRange = (
  file: OpenFile,
  start: number,
  end: number,
  { requestSize, window }: Pace
): Stream.Stream<Piece, FileError> => {
  const spare: Array<Uint8Array> = []
  const read = (position: number): Effect.Effect<Piece, FileError> => {
    const length = Math.min(requestSize, end - position)
    const buffer = length < requestSize ? new Uint8Array(length) : (spare.pop() ?? new Uint8Array(requestSize))
    const done = (): void => void (length === requestSize && spare.push(buffer))
    return Effect.map(readFully(file, buffer, position), (bytes) => ({ position, bytes, done }))
  }
  return Stream.iterate(start, (position) => position + requestSize).pipe(
    Stream.takeWhile((position) => position < end),
    Stream.mapEffect(read, { concurrency: window }),
    Stream.takeUntil((piece) => piece.bytes.length < requestSize)
  )
}

/**
 * A file's bytes in order and to its real end, whatever `size` its volume states. The last byte is not read ahead,
 * because a mailbox server removes a file once it has given that byte.
 */
export const readPieces = (file: OpenFile, from: number, size: number, pace: Pace): Stream.Stream<Piece, FileError> =>
  Stream.suspend(() => {
    let position = from
    const upTo = (end: number, isDue: () => boolean): Stream.Stream<Piece, FileError> =>
      Stream.suspend(() => (position < end && isDue() ? readRange(file, position, end, pace) : Stream.empty)).pipe(
        Stream.map((piece) => ((position += piece.bytes.length), piece))
      )
    const stated = Math.max(from, size)
    return upTo(stated - 1, () => true).pipe(
      Stream.concat(upTo(stated, () => position === stated - 1)),
      // Nothing is asked for beyond the stated size until one byte more than that has turned up.
      Stream.concat(upTo(stated + 1, () => position === stated)),
      Stream.concat(upTo(Infinity, () => position === stated + 1))
    )
  })

/**
 * Writes pieces in order, with up to `window` writes in flight. `confirm` is called for a piece once it and all earlier
 * pieces are written. If the source fails, the pieces that it gave are still written, since it may not give them again.
 */
export const writePieces = <E>(
  pieces: Stream.Stream<Piece, E>,
  file: OpenFile,
  window: number,
  confirm: (piece: Piece) => Effect.Effect<void>
): Effect.Effect<void, E | FileError> =>
  Effect.suspend(() => {
    let ending: Effect.Effect<void, E> = Effect.void
    return pieces.pipe(
      Stream.catch((error) => ((ending = Effect.fail(error)), Stream.empty)),
      Stream.filter((piece) => piece.bytes.length > 0),
      Stream.mapEffect((piece) => Effect.as(file.write(piece.bytes, piece.position), piece), { concurrency: window }),
      Stream.runForEach((piece) => {
        const confirmed = confirm(piece)
        piece.done?.()
        return confirmed
      }),
      Effect.flatMap(() => ending)
    )
  })
