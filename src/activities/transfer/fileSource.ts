import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { emptySum, sumUpTo } from "./compare.ts"
import { type Piece, readFully, readPieces, readRange } from "./copy.ts"
import type { OpenSource, Source } from "./sources.ts"
import {
  FileError,
  type FileVersion,
  ifAllowed,
  isVersion,
  lookAt,
  type OpenFile,
  type Stat,
  versionOf,
  type Volume
} from "./Volume.ts"

/** A `version` that matches every version, for reading a file from an offset whatever its earlier content was. */
export const anyVersion = "*"

/** How to read a file. */
export interface FileSourceOptions {
  readonly window?: number | undefined
  /** The version that the file must have. */
  readonly expected?: FileVersion | undefined
  /**
   * The file's attributes from an earlier listing or `stat`. A small file that still has this size needs no further
   * `stat`.
   */
  readonly known?: Stat | undefined
  /**
   * Reads even a small file's last byte separately, so that a mailbox server keeps the file if the reader refuses the
   * earlier bytes.
   */
  readonly readsEndApart?: boolean | undefined
}

const replaced = (path: string): FileError =>
  new FileError({
    category: "CLIENT_ERROR",
    code: "SOURCE_REPLACED",
    path,
    message: `${JSON.stringify(path)} no longer has the size and time that were expected, so a retry or a resume cannot help. In a watched folder, the new version gets a run of its own.`
  })

const unstableSource = (path: string, code: string, problem: string): FileError =>
  new FileError({ category: "SERVER_ERROR", code, path, message: `${JSON.stringify(path)} ${problem}.` })

const isAFolder = (path: string): FileError =>
  new FileError({ category: "CLIENT_ERROR", code: "NOT_A_FILE", path, message: `${JSON.stringify(path)} is a folder.` })

/** A file on a volume. It is read to its end, whatever size is stated. */
export const fileSource = (
  connect: Effect.Effect<Volume, FileError, Scope.Scope>,
  path: string,
  { expected, known, readsEndApart, window }: FileSourceOptions = {}
): Source<FileError> =>
  Effect.fnUntraced(function* (resumable, limit, opensLate): Effect.fn.Return<
    OpenSource<FileError>,
    FileError,
    Scope.Scope
  > {
    const volume = yield* connect
    const pace = { requestSize: Math.min(limit, volume.requestSize), window: window ?? volume.window }
    const isSmall = (file: Stat | undefined): boolean => file !== undefined && file.size < pace.requestSize
    const stat = expected ? lookAt(volume, path) : ifAllowed(volume.stat(path))
    const open = Scope.provide(volume.open(path, "read"), yield* Effect.scope)
    const isKnown = isSmall(known) && !resumable && !expected
    const shown = !opensLate || !volume.isRemote ? undefined : isKnown ? known : yield* stat
    // The expected version is checked after the file is opened, so that no other version can replace it in between.
    const [opened, info] =
      shown?.type === "file"
        ? [undefined, shown]
        : isKnown
          ? [yield* Effect.exit(open), known]
          : yield* Effect.all([Effect.exit(open), stat], { concurrency: expected ? 1 : (window ?? 2) })
    if (info?.type === "directory") return yield* isAFolder(path)
    let file: OpenFile | undefined = opened && (yield* opened)
    const version = versionOf(info)
    // An equal ETag proves equal content. Times are not compared then, because some buckets give different times in a
    // listing and a `HEAD`.
    const hasSameEtag = info?.etag !== undefined && info.etag === expected?.etag
    if (expected && info && !hasSameEtag && !isVersion(info, expected)) return yield* replaced(path)
    const resumes = resumable !== undefined && [version, anyVersion].includes(resumable.version)
    const offset = resumes ? resumable.bytes - resumable.overlap : 0

    const openLate = Effect.gen(function* () {
      file = yield* open
      if (expected && versionOf((yield* stat) ?? info) !== version) return yield* replaced(path)
      return file
    })
    const openFile = Effect.suspend(() => (file ? Effect.succeed(file) : openLate))

    let stated = info
    let end = offset
    const verify = Effect.gen(function* () {
      const [now] = yield* Effect.all([stat, ifAllowed(file!.close)], { concurrency: window ?? 2 })
      // A mailbox server has removed the file by now.
      if (now !== undefined && versionOf(now) !== versionOf(stated))
        return yield* expected ? replaced(path) : unstableSource(path, "SOURCE_CHANGED", "changed while it was read")
      if (stated === undefined && expected && end !== expected.size) return yield* replaced(path)
      if (stated !== undefined && end < stated.size)
        return yield* unstableSource(path, "SIZE_MISMATCH", `ended after ${end} of its ${stated.size} bytes`)
    })

    /** What `whole` has read of a file whose stated size was wrong. Not every server can go back to read it again. */
    let head: Piece | undefined
    const readWhole = Effect.fnUntraced(function* (size: number) {
      const bytes = yield* readFully(yield* openFile, new Uint8Array(size + 1), 0, size)
      end = bytes.length
      if (end === size) return yield* Effect.as(expected ? verify : Effect.void, bytes)
      head = { position: 0, bytes }
      if (isKnown) stated = yield* stat
      return undefined
    })
    const restOf = (file: OpenFile): Stream.Stream<Piece, FileError> =>
      (resumes ? readRange(file, offset, resumable.bytes, pace) : Stream.empty).pipe(
        Stream.concat(Stream.suspend(() => readPieces(file, end, stated?.size ?? 0, pace))),
        Stream.map((piece) => ((end += piece.bytes.length), piece)),
        Stream.prepend(head ? [head] : []),
        Stream.onEnd(verify)
      )
    const whole = isSmall(info) && offset === 0 && !readsEndApart ? readWhole(info!.size) : undefined
    const checksumOf: OpenSource<FileError>["checksumOf"] = (length, beat, hash) =>
      Effect.scoped(
        Effect.flatMap(volume.open(path, "read"), (again) => sumUpTo(again, emptySum, length, pace, () => beat, hash))
      ).pipe(Effect.map(({ checksum }) => checksum))
    return {
      offset,
      total: info?.size,
      version,
      pieces: Stream.unwrap(Effect.map(openFile, restOf)),
      whole,
      volume,
      permissions: info?.permissions,
      checksumOf: volume.isRemote ? undefined : checksumOf
    }
  })
