/**
 * Activities for one S3 bucket. A client holds only a name and defaults, so workflows may import it. Its bucket and
 * credentials go to `NodeS3.implement`, on a worker.
 */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { checkOptionNames } from "../../internal/options.ts"
import type { ActivityError } from "../../runtime/model/ActivityError.ts"
import { callOptionNames, type CallOptions } from "../../runtime/model/definition.ts"
import type { StreamExecutor } from "../../runtime/model/marks.ts"
import type { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { checkAmong, withoutNames } from "../sftp/checkCall.ts"
import type { Call } from "../sftp/options.ts"
import * as Sftp from "../sftp/Sftp.ts"
import type { UploadOptions, WriteOptions, WriteStreamOptions } from "./options.ts"

export { SftpError } from "../../runtime/model/ServiceErrors.ts"
export type { Transferred } from "../transfer/calls.ts"
export type { OnTransfer, TransferRecord } from "../transfer/audit.ts"
export { Entry } from "../transfer/list.ts"
export type { RemoteFile } from "../transfer/RemoteFile.ts"
export type { FileInfo, FileVersion } from "../transfer/Volume.ts"
export type * from "./options.ts"

/** What a transfer gives: its `bytes`, and with `checksum` its `sha256`. */
export type Result<Sum> = Sftp.ResultOf<Sftp.Transferred, Sum>

/** The activities for one bucket. A path is a key, and a folder is the start of keys up to a slash. */
export interface S3 extends Pick<Sftp.Sftp, "watched"> {
  readonly name: string
  /** The same activities for one tenant, whose options the handler looks up. Only the tenant's key is stored. */
  readonly for: (tenant: string) => S3
  /** Names an object here, for another client's `upload` or `put`. */
  readonly file: (path: string, options?: Sftp.SourceOptions) => Sftp.RemoteFile
  /** Reads a small object into memory, as text or with `as: "bytes"`. */
  readonly read: {
    (options: Sftp.ReadOptions & { readonly as: "bytes" }): Call<Uint8Array>
    (options: Sftp.ReadOptions & { readonly as?: "text" | undefined }): Call<string>
  }
  /** Writes a small object from memory. */
  readonly write: <Sum extends boolean = false>(options: WriteOptions & Sftp.ChecksumOption<Sum>) => Call<Result<Sum>>
  /** An object's bytes, as fast as they are taken. It works inside a handler or under `Activity.layerLocal`. */
  readonly stream: (
    options: Omit<Sftp.StreamOptions, "window">
  ) => Stream.Stream<Uint8Array, SftpError | ActivityError, StreamExecutor>
  /** Writes a stream to an object, which appears only once it is whole. It works where `stream` does. */
  readonly writeStream: <E = never, R = never, Sum extends boolean = false>(
    options: WriteStreamOptions<E, R> & Sftp.ChecksumOption<Sum>
  ) => Effect.Effect<Result<Sum>, SftpError | ActivityError | E, StreamExecutor | R>
  /**
   * Sends a file of any size, from the local disk or from another client's `file`. A retry resumes. If the source has
   * changed, which an object's ETag shows, the retry starts over. An upload buffers about 50 MiB, and more for an
   * object above 78 GiB.
   */
  readonly upload: <E = never, Sum extends boolean = false>(
    options: UploadOptions<E> & Sftp.ChecksumOption<Sum>
  ) => Call<Result<Sum>, E>
  /** Fetches an object of any size to the local disk. A retry resumes. */
  readonly download: <Sum extends boolean = false>(
    options: Omit<Sftp.CopyOptions, "window"> & Sftp.SourceOptions & Sftp.ChecksumOption<Sum>
  ) => Call<Result<Sum>>
  /** Lists a folder. `"/"` is the whole bucket's, and a folder with no objects is empty. */
  readonly list: (options: Sftp.ListOptions) => Call<ReadonlyArray<Sftp.Entry>>
  /** Fails with `NO_SUCH_FILE` if no object has the key. */
  readonly stat: (options: Sftp.PathOptions) => Call<Sftp.FileInfo>
  readonly exists: (options: Sftp.PathOptions) => Call<boolean>
  readonly remove: (options: Sftp.RemoveOptions) => Call<void>
  /**
   * Starts one run for each object that is ready in a folder. List it among a worker's handlers. A watch moves an
   * object by copying it through the worker, and then removes only that version.
   */
  readonly watch: Sftp.Sftp["watch"]
}

const sftpOnly = ["createDirectories", "temporaryName", "fsync", "mode", "window", "reply"]

/** The options of each operation, which are SFTP's less those that mean nothing to a bucket. */
const known = {
  file: withoutNames("file", ["window"]),
  read: withoutNames("read", []),
  write: withoutNames("write", [...sftpOnly, "resume"]),
  stream: withoutNames("stream", ["window"]),
  writeStream: withoutNames("writeStream", [...sftpOnly, "resume"]),
  upload: withoutNames("upload", sftpOnly),
  download: withoutNames("download", ["window"]),
  list: withoutNames("list", []),
  stat: withoutNames("stat", []),
  exists: withoutNames("exists", []),
  remove: withoutNames("remove", [])
}

const checkNames = (operation: keyof typeof known, options: object): Effect.Effect<void, SftpError> =>
  checkAmong("S3", operation, options, known[operation])

const checked =
  <Options extends object, A, E, R>(operation: keyof typeof known, run: (options: Options) => Effect.Effect<A, E, R>) =>
  (options: Options): Effect.Effect<A, E | SftpError, R> =>
    Effect.andThen(checkNames(operation, options), () => run(options))

/** A bucket has the same activities and errors as an SFTP server. Only their handler and some options differ. */
const clientOf = (files: Sftp.Sftp): S3 => ({
  name: files.name,
  for: (tenant) => clientOf(files.for(tenant)),
  file: (path, options = {}) => ({
    address: Effect.andThen(Effect.orDie(checkNames("file", options)), files.file(path, options).address)
  }),
  read: checked("read", files.read) as S3["read"],
  write: checked("write", files.write),
  stream: (options) => Stream.unwrap(Effect.as(checkNames("stream", options), files.stream({ ...options, window: 1 }))),
  writeStream: checked("writeStream", files.writeStream),
  upload: checked("upload", files.upload) as S3["upload"],
  download: checked("download", files.download),
  list: checked("list", files.list),
  stat: checked("stat", files.stat),
  exists: checked("exists", files.exists),
  remove: checked("remove", files.remove),
  watch: files.watch,
  watched: files.watched
})

/**
 * Defines the activities `name.read`, `name.upload` and so on. `defaults` apply to all of them. Throws a `RangeError` on
 * an invalid option.
 *
 * @example
 * ```ts
 * import { Sftp } from "effect-pulse"
 * import * as S3 from "effect-pulse/S3"
 *
 * const Drop = S3.make("drop")
 * const archive = Drop.upload({ from: Sftp.make("partner").file("/out/orders.csv"), to: "orders/today.csv" })
 * ```
 */
export const make = (name: string, defaults?: CallOptions): S3 => {
  checkOptionNames(`The S3 client "${name}"`, defaults, callOptionNames)
  return clientOf(Sftp.make(name, defaults))
}
