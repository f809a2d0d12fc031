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
  /**
   * How many copied bytes the source must give again, to prove that it continues at the right place with the same
   * content.
   */
  readonly overlap: number
}

/** A source that is ready to be copied. None of its bytes has been read, because reading may use it up. */
export interface OpenSource<E> {
  /**
   * Where the pieces start: at 0, or at the resume position. The overlap is subtracted, unless HTTP's `Content-Range`
   * confirms the position.
   */
  readonly offset: number
  readonly total: number | undefined
  /** A value that changes with the content. Without a version, a copy cannot be resumed. */
  readonly version: string | undefined
  /** The stream fails unless its pieces make up one whole version of the source. */
  readonly pieces: Stream.Stream<Piece, E>
  /**
   * Reads a small source at once, in place of `pieces`, which is much faster for many small files. If the stated size
   * was wrong this gives `undefined`, and `pieces` then gives the whole content.
   */
  readonly whole?: Effect.Effect<Uint8Array | undefined, E> | undefined
  /** For a file: its volume, and its permissions if that states them. */
  readonly volume?: Volume
  readonly permissions?: number | undefined
  /**
   * For a file on the worker's disk: the checksum of its first `length` bytes. For any other source, the transfer keeps
   * a running checksum.
   */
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

/** Gives each chunk its position, starting at an offset. */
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
