import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Piece, readFully, readPieces } from "./copy.ts"
import { FileError, type FileInfo, ifAllowed, type OpenFile, type Volume } from "./Volume.ts"

/** What earlier attempts have copied. */
export interface Resumable {
  readonly bytes: number
  readonly version: string
}

/** A source that is ready to be copied. */
export interface OpenSource<E> {
  /** Where its pieces start: at 0, or where it was asked to resume. */
  readonly offset: number
  readonly total: number | undefined
  /** Changes when its content does. Without one, a copy cannot be resumed. */
  readonly version: string | undefined
  /** The stream fails unless its pieces make up one whole version of the source. */
  readonly pieces: Stream.Stream<Piece, E>
  /** The file behind the pieces, if there is one. A resumed copy is compared with it. */
  readonly original?: { readonly file: OpenFile; readonly volume: Volume }
  /** All of it, if that is one piece and at hand. Many small files go much faster this way. */
  readonly whole?: Uint8Array
}

/** Where a transfer's bytes come from. No piece may be longer than `requestSize`. */
export type Source<E> = (
  resumable: Resumable | undefined,
  requestSize: number
) => Effect.Effect<OpenSource<E>, E, Scope.Scope>

const inOnePiece = (whole: Uint8Array): OpenSource<never> => ({
  offset: 0,
  total: whole.length,
  version: undefined,
  pieces: Stream.succeed({ position: 0, bytes: whole }),
  whole
})

/** Bytes that are in memory. */
export const bytesSource =
  (bytes: Uint8Array): Source<never> =>
  (_, requestSize) => {
    if (bytes.length <= requestSize) return Effect.succeed(inOnePiece(bytes))
    const pieces = Array.from({ length: Math.ceil(bytes.length / requestSize) }, (_, index) => {
      const position = index * requestSize
      return { position, bytes: bytes.subarray(position, position + requestSize) }
    })
    return Effect.succeed({ offset: 0, total: bytes.length, version: undefined, pieces: Stream.fromArray(pieces) })
  }

const versionOf = (info: FileInfo | undefined): string | undefined => info && `${info.size}@${info.modifiedAt}`

const unstableSource = (path: string, code: string, problem: string): FileError =>
  new FileError({ category: "SERVER_ERROR", code, path, message: `${JSON.stringify(path)} ${problem}.` })

/** A file on a volume. It is read to its end, whatever size is stated. */
export const fileSource = (
  connect: Effect.Effect<Volume, FileError, Scope.Scope>,
  path: string,
  window?: number
): Source<FileError> =>
  Effect.fnUntraced(function* (resumable, limit) {
    const volume = yield* connect
    const both = [ifAllowed(volume.stat(path)), Effect.exit(volume.open(path, "read"))] as const
    const [info, opened] = yield* Effect.all(both, { concurrency: window ?? 2 })
    if (info?.type === "directory") {
      return yield* new FileError({
        category: "CLIENT_ERROR",
        code: "NOT_A_FILE",
        path,
        message: `${JSON.stringify(path)} is a folder.`
      })
    }
    const file = yield* opened
    const version = versionOf(info)
    const offset = resumable !== undefined && resumable.version === version ? resumable.bytes : 0
    const size = info?.size ?? 0
    const requestSize = Math.min(limit, volume.requestSize)
    let head: Piece | undefined
    if (info !== undefined && size < requestSize && offset === 0) {
      const bytes = yield* readFully(file, new Uint8Array(size + 1), 0, size)
      if (bytes.length === size) return inOnePiece(bytes)
      // The stated size was wrong. Not every server can go back, so these bytes are not read again.
      head = { position: 0, bytes }
    }
    let end = offset
    const verify = Effect.gen(function* () {
      const now = yield* ifAllowed(volume.stat(path))
      // Some servers remove a file as soon as it has been read.
      if (now !== undefined && versionOf(now) !== version)
        return yield* unstableSource(path, "SOURCE_CHANGED", "changed while it was read")
      if (end < size) return yield* unstableSource(path, "SIZE_MISMATCH", `ended after ${end} of its ${size} bytes`)
    })
    const from = head?.bytes.length ?? offset
    const rest = readPieces(file, { from, size, requestSize, window: window ?? volume.window })
    const pieces = (head ? Stream.prepend(rest, [head]) : rest).pipe(
      // After a piece that came up short, the next would leave a gap.
      Stream.takeWhile((piece) => piece.position === end && (end += piece.bytes.length) >= 0),
      Stream.onEnd(verify)
    )
    return { offset, total: info?.size, version, pieces, original: { file, volume } }
  })
