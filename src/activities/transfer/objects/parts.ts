// Cuts a source into the parts of a multipart upload.
import type * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Piece } from "../copy.ts"

const MiB = 1024 * 1024

/** S3 takes 10,000 parts of 5 MiB to 5 GiB. */
const mostParts = 10_000
const usualPartSize = 8 * MiB

/** The size of the largest object. A part is held in memory, and this keeps it to 1 GiB. */
export const largestObject = mostParts * 1024 * MiB

/**
 * The size of a part, by its number from 1. For a source of unknown size it doubles every 1,000 parts up to 1 GiB,
 * which holds about 3.9 TiB.
 *
 * A server may allow less. Cloudflare's R2 takes only parts of one size, and so 7.8 GiB from a stream.
 */
export const partSize = (number: number, total: number | undefined): number =>
  total
    ? Math.max(usualPartSize, Math.ceil(total / mostParts / MiB) * MiB)
    : usualPartSize * 2 ** Math.min(7, Math.floor((number - 1) / 1000))

/** How many parts are in flight: four of the usual size, and fewer if parts are larger. */
export const partsInFlight = (total: number | undefined): number =>
  Math.max(1, Math.min(4, Math.floor((128 * MiB) / partSize(1, total))))

/** A part that is ready to be sent. `done` lets its buffer be used again. */
export interface Cut {
  readonly number: number
  readonly bytes: Uint8Array
  readonly done: () => void
}

/**
 * Joins pieces into the parts that follow the first `stored` parts. Heartbeats are sent as bytes arrive, since a part
 * may take long to fill.
 */
export const toParts = <E>(
  pieces: Stream.Stream<Piece, E>,
  stored: number,
  total: number | undefined,
  beat: Effect.Effect<void>
): Stream.Stream<Cut, E> =>
  Stream.suspend(() => {
    const spare: Array<Uint8Array> = []
    let number = stored + 1
    let buffer: Uint8Array | undefined
    let filled = 0
    const finish = (): Cut => {
      const [full, length] = [buffer!, filled]
      buffer = undefined
      filled = 0
      return { number: number++, bytes: full.subarray(0, length), done: () => void spare.push(full) }
    }
    const newBuffer = (): Uint8Array => {
      const [size, used] = [partSize(number, total), spare.pop()]
      return used?.length === size ? used : new Uint8Array(size)
    }
    // One piece may be a whole file in memory, so its parts are cut only as they are taken.
    function* cut({ bytes, done }: Piece): Generator<Cut> {
      for (let at = 0; at < bytes.length;) {
        buffer ??= newBuffer()
        const slice = bytes.subarray(at, at + buffer.length - filled)
        buffer.set(slice, filled)
        at += slice.length
        if ((filled += slice.length) === buffer.length) yield finish()
      }
      done?.()
    }
    return pieces.pipe(
      Stream.tap(() => beat),
      Stream.flatMap((piece) => Stream.fromIterable(cut(piece), { chunkSize: 1 })),
      Stream.concat(Stream.suspend(() => (filled === 0 ? Stream.empty : Stream.succeed(finish()))))
    )
  })
