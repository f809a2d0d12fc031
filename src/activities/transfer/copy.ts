import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { FileError, OpenFile } from "./Volume.ts"

/** Bytes and their place in a file. */
export interface Piece {
  readonly position: number
  readonly bytes: Uint8Array
  /** Lets its buffer be used again. */
  readonly done?: () => void
  /** The hash of the samples up to its end, if the source keeps one. */
  readonly samples?: number
}

/**
 * Fills a buffer however short the reads are. It comes back shorter only at the end of the file. A read that stops
 * short exactly at the stated `size` confirms that, which saves asking again.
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

/** How to read a file. `size` is what the volume says, which may be wrong. */
export interface Reading {
  readonly from: number
  readonly size: number
  readonly requestSize: number
  readonly window: number
}

/** A file's bytes in order and to its real end, with `window` reads in flight. */
export const readPieces = (
  file: OpenFile,
  { from, requestSize, size, window }: Reading
): Stream.Stream<Piece, FileError> => {
  // Nothing is asked for beyond the stated size until one byte more than that has turned up.
  const whole = Math.floor(Math.max(0, size - from) / requestSize)
  const tailAt = from + whole * requestSize
  const tailLength = Math.max(0, size - tailAt) + 1
  const spare: Array<Uint8Array> = []
  const read = (position: number, length: number): Effect.Effect<Piece, FileError> => {
    const buffer = length < requestSize ? new Uint8Array(length) : (spare.pop() ?? new Uint8Array(requestSize))
    const done = (): void => void (length === requestSize && spare.push(buffer))
    return Effect.map(readFully(file, buffer, position), (bytes) => ({ position, bytes, done }))
  }
  const isLast = (piece: Piece): boolean => piece.bytes.length < requestSize
  const pieces = (positions: Stream.Stream<number>): Stream.Stream<Piece, FileError> =>
    Stream.takeUntil(
      Stream.mapEffect(positions, (position) => read(position, requestSize), { concurrency: window }),
      isLast
    )
  const positionsFrom = (start: number): Stream.Stream<number> =>
    Stream.iterate(start, (position) => position + requestSize)

  const tail = Stream.unwrap(
    Effect.map(
      Effect.suspend(() => read(tailAt, tailLength)),
      (piece) =>
        piece.bytes.length < tailLength
          ? Stream.succeed(piece)
          : Stream.concat(Stream.succeed(piece), pieces(positionsFrom(tailAt + tailLength)))
    )
  )
  return whole === 0 ? tail : Stream.concat(pieces(Stream.take(positionsFrom(from), whole)), tail)
}

/**
 * Writes pieces in order with `window` of them in flight. `confirm` hears how far the file is written without a gap.
 */
export const writePieces = <E>(
  pieces: Stream.Stream<Piece, E>,
  file: OpenFile,
  window: number,
  confirm: (bytes: number, samples?: number) => Effect.Effect<void>
): Effect.Effect<void, E | FileError> =>
  pieces.pipe(
    Stream.filter((piece) => piece.bytes.length > 0),
    Stream.mapEffect((piece) => Effect.as(file.write(piece.bytes, piece.position), piece), { concurrency: window }),
    Stream.runForEach((piece) => {
      piece.done?.()
      return confirm(piece.position + piece.bytes.length, piece.samples)
    })
  )
