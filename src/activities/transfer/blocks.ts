// A stream gives chunks of any size, and a server takes writes of one size best.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Piece } from "./copy.ts"
import type { Source } from "./sources.ts"

/** Cuts and joins chunks of any size into blocks of one size. */
const toBlocks = <E>(chunks: Stream.Stream<Uint8Array, E>, start: number, blockSize: number): Stream.Stream<Piece, E> =>
  Stream.suspend(() => {
    let position = start
    const spare: Array<Uint8Array> = []
    let block: Uint8Array = new Uint8Array(blockSize)
    let filled = 0
    const finish = (): Piece => {
      const [full, bytes] = [block, block.subarray(0, filled)]
      block = spare.pop() ?? new Uint8Array(blockSize)
      filled = 0
      return { position: (position += bytes.length) - bytes.length, bytes, done: () => spare.push(full) }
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

/**
 * Cuts a source that is not a file into blocks for a server. Heartbeats are sent as bytes arrive, since a block may
 * take long to fill.
 */
export const inBlocks =
  <E>(source: Source<E>, beat: Effect.Effect<void>): Source<E> =>
  (resumable, blockSize, opensLate) =>
    Effect.map(source(resumable, blockSize, opensLate), (open) => {
      if (open.volume !== undefined || open.whole !== undefined) return open
      const chunks = Stream.mapArrayEffect(open.pieces, (pieces) =>
        Effect.as(
          beat,
          Arr.map(pieces, ({ bytes }) => bytes)
        )
      )
      return { ...open, pieces: toBlocks(chunks, open.offset, blockSize) }
    })
