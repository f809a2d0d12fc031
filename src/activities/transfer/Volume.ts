import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { withoutSlash } from "../../internal/paths.ts"
import type { Category } from "../../policy/category.ts"
import type { Metadata, Uploads } from "./objects/Uploads.ts"

/** A file operation failed. Each activity passes it on as its own error. */
export class FileError extends Data.TaggedError("FileError")<{
  readonly category: Category
  readonly code: string
  readonly message: string
  readonly path?: string
  readonly noEffect?: boolean
}> {}

/** OpenSSH ends the whole session over a NUL in a path. */
export const Path = Schema.String.check(
  Schema.makeFilter((text) => (text !== "" && !text.includes("\0")) || "Expected a path")
)

/** What tells one version of a file from the next. */
export const FileVersion = Schema.Struct({
  size: Schema.Finite,
  modifiedAt: Schema.Finite,
  /** Only for an object in a bucket: a digest of its ETag. */
  etag: Schema.optionalKey(Schema.String)
})
export type FileVersion = typeof FileVersion.Type

/** What is known about a file. `modifiedAt` is in milliseconds since the epoch; SFTP has whole seconds. */
export const FileInfo = Schema.Struct({
  type: Schema.Literals(["file", "directory", "link", "other"]),
  ...FileVersion.fields
})
export type FileInfo = typeof FileInfo.Type

/** What a volume says of a file. `permissions` are like `0o644`, if it states any. */
export interface Stat extends FileInfo, Metadata {
  readonly permissions?: number | undefined
}

/** The part of a `Stat` that callers get. */
export const toFileInfo = (file: Stat): FileInfo => ({ type: file.type, ...toFileVersion(file) })

/** A file's version, without the rest of what is known about it. */
export const toFileVersion = ({ etag, modifiedAt, size }: FileVersion): FileVersion => ({
  size,
  modifiedAt,
  ...(etag !== undefined && { etag })
})

/** A version as text, for comparing and storing. */
export const versionOf = (file: FileVersion | undefined): string | undefined =>
  file && `${file.size}@${file.modifiedAt}${file.etag === undefined ? "" : `#${file.etag}`}`

/**
 * Whether a file is the given version. An object that a watch has moved has a new time, so its metadata names its old
 * version.
 */
export const isVersion = (found: (FileVersion & Metadata) | undefined, version: FileVersion): boolean =>
  found !== undefined &&
  (found.copyOf === versionOf(version) || versionOf(found) === versionOf({ ...toFileVersion(found), ...version }))

/** An open file. It is closed with its Scope at the latest. */
export interface OpenFile {
  /** Reads some bytes, and says how many. Only 0 means the end. */
  readonly read: (into: Uint8Array, position: number) => Effect.Effect<number, FileError>
  readonly write: (bytes: Uint8Array, position: number) => Effect.Effect<void, FileError>
  /**
   * Ends writing, after writing a small file's `whole` content. A server may report a failed write only now. With no
   * `fsync` given, the file is put on the disk if the volume can do that.
   */
  readonly finish: (fsync: boolean | undefined, whole?: Uint8Array) => Effect.Effect<void, FileError>
  /** Ends reading, or gives up writing, and waits for the server's reply. A mailbox server has removed the file by then. */
  readonly close: Effect.Effect<void, FileError>
}

/** `create` refuses a file that exists, `truncate` empties it, and `resume` needs it and can also read it. */
export type OpenMode = "read" | "create" | "truncate" | "resume"

/** A place that holds files: the worker's disk, an SFTP server, a bucket, or a test's memory. */
export interface Volume {
  /** Whether the volume is a server, whose files may not behave like files on a disk. */
  readonly isRemote: boolean
  /** Whether `replace` overwrites whatever has the name. On some servers that includes a folder. */
  readonly replacesAnything: boolean
  /** The most bytes in one read or write. */
  readonly requestSize: number
  /** How many reads or writes must be in flight to keep the volume busy. */
  readonly window: number
  /** Set for an object store, which is written only through multipart uploads. */
  readonly uploads?: Uploads
  /** Follows links. Gives `undefined` for a file that is not there. */
  readonly stat: (path: string) => Effect.Effect<Stat | undefined, FileError>
  /** Opens a file. A new file gets `permissions`, less the volume's umask. */
  readonly open: (path: string, mode: OpenMode, permissions?: number) => Effect.Effect<OpenFile, FileError, Scope.Scope>
  /** The worker's disk and most servers refuse this if a file is at `to`. Some servers replace the file. */
  readonly rename: (from: string, to: string) => Effect.Effect<void, FileError>
  /** Replaces a file at `to` in one step, where the volume can. */
  readonly replace: (from: string, to: string) => Effect.Effect<void, FileError>
  /**
   * Removes a file. An object store cannot rename the file to a hidden name first, so there only the given `version` is
   * removed.
   */
  readonly remove: (path: string, version?: FileVersion) => Effect.Effect<void, FileError>
  readonly setModifiedAt: (path: string, time: number) => Effect.Effect<void, FileError>
  readonly setPermissions: (path: string, permissions: number) => Effect.Effect<void, FileError>
  /** Puts a file's new name on the disk. SFTP has no request for that. */
  readonly syncName?: (path: string) => Effect.Effect<void, FileError>
  /** The absolute path, with no link in it. */
  readonly realPath: (path: string) => Effect.Effect<string, FileError>
  /** What is in a folder. Links are not followed. */
  readonly entries: (path: string) => Stream.Stream<Stat & { readonly name: string }, FileError>
  /** Makes a folder and its parents. It succeeds if the folder exists. */
  readonly makeDirectory: (path: string, permissions?: number) => Effect.Effect<void, FileError>
  /**
   * Retires the volume's connection, if there is one. The connection takes no new operations, and closes once its
   * current operations end.
   */
  readonly disconnect: Effect.Effect<void>
}

const outages: ReadonlyArray<Category> = ["NETWORK", "TIMEOUT", "SERVICE_UNAVAILABLE", "RATE_LIMITED"]

/** Whether the volume answered, and said no. Otherwise the operation may or may not have happened. */
export const isRefusal = (error: FileError): boolean =>
  !outages.includes(error.category) && error.code !== "PROTOCOL_ERROR"

/** Whether an error says that a file or a folder does not exist. */
export const isMissing = (error: unknown): boolean => error instanceof FileError && error.category === "NOT_FOUND"

/** Gives `undefined` in place of a refusal. Upload-only servers (drop boxes) refuse nearly everything. */
export const ifAllowed = <A, R>(effect: Effect.Effect<A, FileError, R>): Effect.Effect<A | undefined, FileError, R> =>
  Effect.catchIf(effect, isRefusal, () => Effect.undefined)

/** Gives `undefined` if what an operation is about does not exist. */
export const ifFound = <A, R>(effect: Effect.Effect<A, FileError, R>): Effect.Effect<A | undefined, FileError, R> =>
  Effect.catchIf(effect, isMissing, () => Effect.undefined)

/** Gives an operation's refusal, or `undefined` if it worked. */
export const refusalOf = <R>(
  effect: Effect.Effect<unknown, FileError, R>
): Effect.Effect<FileError | undefined, FileError, R> =>
  Effect.catchIf(Effect.as(effect, undefined), isRefusal, Effect.succeed)

/** The error for a file that is not there. */
export const noSuchFile = (path: string): FileError =>
  new FileError({
    category: "NOT_FOUND",
    code: "NO_SUCH_FILE",
    path,
    message: `${JSON.stringify(path)} does not exist.`
  })

/** The folder that a path is in, with its closing separator, or nothing. */
export const folderOf = (path: string): string => path.slice(0, path.lastIndexOf("/") + 1)

/** The path of the folder that a path is in, unless that is the root or the current folder, which are always there. */
export const parentOf = (path: string): string | undefined => withoutSlash(folderOf(path)) || undefined

/** A `stat` that falls back on the folder's listing where a server refuses it. Gives `undefined` if neither shows the file. */
export const lookAt = (volume: Volume, path: string): Effect.Effect<Stat | undefined, FileError> =>
  Effect.catchIf(volume.stat(path), isRefusal, () =>
    volume.entries(folderOf(path) || ".").pipe(
      Stream.filter(({ name }) => folderOf(path) + name === path),
      Stream.runHead,
      Effect.map(Option.getOrUndefined),
      ifAllowed
    )
  )
