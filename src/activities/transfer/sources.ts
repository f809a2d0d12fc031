import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Piece } from "./copy.ts"
import type { Sha256 } from "./sha256.ts"
import type { Volume } from "./Volume.ts"

/** What earlier attempts have copied. */
export interface Resumable {
  readonly bytes: number
  readonly version: string
  /** How many of those bytes a source gives again, to prove that it goes on at the right place with the same content. */
  readonly overlap: number
}

/** A source that is ready to be copied. None of its bytes has been read, because reading may use it up. */
export interface OpenSource<E> {
  /** Where its pieces start: at 0, or where it was asked to resume, less the overlap unless HTTP vouches for the place. */
  readonly offset: number
  readonly total: number | undefined
  /** Changes when its content does. Without one, a copy cannot be resumed. */
  readonly version: string | undefined
  /** The stream fails unless its pieces make up one whole version of the source. */
  readonly pieces: Stream.Stream<Piece, E>
  /**
   * For a small source, in place of `pieces`: reads all of it at once. Many small files go much faster this way. If
   * its stated size was wrong this gives nothing, and `pieces` then gives all.
   */
  readonly whole?: Effect.Effect<Uint8Array | undefined, E> | undefined
  /** For a file: its volume, and its permissions if that states them. */
  readonly volume?: Volume
  readonly permissions?: number | undefined
  /** For a file on the worker's disk: the checksum of its first bytes. A copy of any other source keeps its own. */
  readonly checksumOf?:
    | ((length: number, beat: Effect.Effect<void>, hash?: Sha256) => Effect.Effect<number, E>)
    | undefined
}

/**
 * Where a transfer's bytes come from. No piece of a file is longer than `requestSize`. With `opensLate`, a file that a
 * server's `stat` shows is opened only for its first read, since some servers count any open as its download.
 */
export type Source<E> = (
  resumable: Resumable | undefined,
  requestSize: number,
  opensLate?: boolean
) => Effect.Effect<OpenSource<E>, E, Scope.Scope>

/** Bytes that are in memory. */
export const bytesSource =
  (bytes: Uint8Array): Source<never> =>
  (_, requestSize) =>
    Effect.succeed({
      offset: 0,
      total: bytes.length,
      version: undefined,
      pieces: Stream.succeed({ position: 0, bytes }),
      whole: bytes.length <= requestSize ? Effect.succeed(bytes) : undefined
    })

/** Gives chunks their places, from an offset on. */
const toPieces = <E>(chunks: Stream.Stream<Uint8Array, E>, offset: number): Stream.Stream<Piece, E> =>
  Stream.mapAccum(
    chunks,
    () => offset,
    (position, bytes) => [position + bytes.length, [{ position, bytes }]]
  )

/** A caller's bytes from an offset on. That is 0 unless the caller has asked to resume. */
export interface Supply<E> {
  readonly from: (offset: number) => Stream.Stream<Uint8Array, E>
  readonly canResume: boolean
}

/** The `Source` of a `Supply`. */
export const streamSource =
  <E>({ canResume, from }: Supply<E>): Source<E> =>
  (resumable) =>
    Effect.sync(() => {
      const offset = canResume && resumable ? resumable.bytes - resumable.overlap : 0
      return {
        offset,
        total: undefined,
        version: canResume ? "stream" : undefined,
        pieces: toPieces(from(offset), offset)
      }
    })
