import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Piece, readFully, readPieces } from "./copy.ts"
import {
  FileError,
  type FileInfo,
  type FileVersion,
  ifAllowed,
  type OpenFile,
  versionOf,
  type Volume
} from "./Volume.ts"

/** What earlier attempts have copied. */
export interface Resumable {
  readonly bytes: number
  readonly version: string
  readonly samples?: number | undefined
}

/** As a `version`, asks a file for its bytes from some offset on, whatever it was before. */
export const anyVersion = "*"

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

/** Where a transfer's bytes come from. No piece of a file is longer than `requestSize`. */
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
    const pieces = Stream.succeed({ position: 0, bytes })
    return Effect.succeed({ offset: 0, total: bytes.length, version: undefined, pieces })
  }

/** Gives chunks their places, from an offset on. */
const toPieces = <E>(chunks: Stream.Stream<Uint8Array, E>, offset: number): Stream.Stream<Piece, E> =>
  Stream.mapAccum(
    chunks,
    () => offset,
    (position, bytes) => [position + bytes.length, [{ position, bytes }]]
  )

/** A caller's bytes from an offset on. It resumes only if that can make them from any offset. */
export interface Supply<E> {
  readonly from: (offset: number) => Stream.Stream<Uint8Array, E>
  readonly canResume: boolean
}

/** The `Source` of a `Supply`. */
export const streamSource =
  <E>({ canResume, from }: Supply<E>): Source<E> =>
  (resumable) =>
    Effect.sync(() => {
      const offset = canResume ? (resumable?.bytes ?? 0) : 0
      return {
        offset,
        total: undefined,
        version: canResume ? "stream" : undefined,
        pieces: toPieces(from(offset), offset)
      }
    })

const replaced = (path: string): FileError =>
  new FileError({
    category: "CLIENT_ERROR",
    code: "SOURCE_REPLACED",
    path,
    message: `${JSON.stringify(path)} no longer has the size and time that were expected.`
  })

/** How to read a file. */
export interface FileSourceOptions {
  readonly window?: number | undefined
  /** The only version that will do. */
  readonly expected?: FileVersion | undefined
  /** A `stat` that has just been made. */
  readonly known?: FileInfo | undefined
}

const unstableSource = (path: string, code: string, problem: string): FileError =>
  new FileError({ category: "SERVER_ERROR", code, path, message: `${JSON.stringify(path)} ${problem}.` })

/** A file on a volume. It is read to its end, whatever size is stated. */
export const fileSource = (
  connect: Effect.Effect<Volume, FileError, Scope.Scope>,
  path: string,
  { expected, known, window }: FileSourceOptions = {}
): Source<FileError> =>
  Effect.fnUntraced(function* (resumable, limit) {
    const volume = yield* connect
    const open = Effect.exit(volume.open(path, "read"))
    const [info, opened] = known
      ? [known, yield* open]
      : yield* Effect.all([ifAllowed(volume.stat(path)), open], { concurrency: window ?? 2 })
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
    if (expected && info && version !== versionOf(expected)) return yield* replaced(path)
    const offset = resumable !== undefined && [version, anyVersion].includes(resumable.version) ? resumable.bytes : 0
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
      if (expected && end !== expected.size && info === undefined) return yield* replaced(path)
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

/** A file that a listing has shown. A small one that still has that size needs no `stat`. */
export const listedSource =
  (
    connect: Effect.Effect<Volume, FileError, Scope.Scope>,
    path: string,
    size: number,
    window?: number
  ): Source<FileError> =>
  (resumable, limit) =>
    Effect.flatMap(connect, (volume) => {
      const anew = fileSource(Effect.succeed(volume), path, { window })
      if (resumable !== undefined || size >= Math.min(limit, volume.requestSize)) return anew(resumable, limit)
      return Effect.flatMap(volume.open(path, "read"), (file) =>
        readFully(file, new Uint8Array(size + 1), 0, size)
      ).pipe(
        Effect.flatMap((bytes) => (bytes.length === size ? Effect.succeed(inOnePiece(bytes)) : anew(resumable, limit)))
      )
    })
