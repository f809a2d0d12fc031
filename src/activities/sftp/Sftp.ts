/**
 * Activities for one SFTP server. A client holds only a name and defaults, so workflows may import it. Its host and
 * credentials go to `NodeSftp.implement`, on a worker.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Stream from "effect/Stream"
import { field } from "../../internal/errors.ts"
import type { Executor } from "../../runtime/model/activity.ts"
import type { ActivityError } from "../../runtime/model/ActivityError.ts"
import type { CallOptions } from "../../runtime/model/definition.ts"
import type { Handler } from "../../runtime/model/handler.ts"
import { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { fromContent, toContent } from "../content.ts"
import { forTenant } from "../tenants.ts"
import { defined, discarding, expectedBy, toDestination, type Transferred } from "../transfer/calls.ts"
import type { FolderTransferred } from "../transfer/folder.ts"
import type { Entry } from "../transfer/list.ts"
import type { RemoteFile } from "../transfer/RemoteFile.ts"
import { type FileInfo, noSuchFile } from "../transfer/Volume.ts"
import { type Definitions, definitionsOf, type Operation } from "./definitions.ts"
import type {
  Call,
  CopyOptions,
  FileOptions,
  FolderOptions,
  ListOptions,
  PathOptions,
  ReadOptions,
  RemoteCopyOptions,
  RemoveOptions,
  RenameOptions,
  SourceOptions,
  StreamOptions,
  TransferOptions,
  WaitOptions,
  WriteStreamOptions
} from "./options.ts"
import { toSftpError } from "./remote.ts"
import { stream, writeStream } from "./streams.ts"
import { waitFor } from "./waitFor.ts"
import type { WatchOptions } from "./watch/options.ts"
import { watch } from "./watch/watch.ts"

export { SftpError } from "../../runtime/model/ServiceErrors.ts"
export type { DeliveryOptions, Transferred } from "../transfer/calls.ts"
export type { Progress } from "../transfer/deliver.ts"
export type { FolderTransferred } from "../transfer/folder.ts"
export { Entry } from "../transfer/list.ts"
export type { FileAddress, RemoteFile } from "../transfer/RemoteFile.ts"
export type { OnProgress } from "../transfer/Transfer.ts"
export type { FileInfo, FileVersion } from "../transfer/Volume.ts"
export type * from "./options.ts"
export type { AfterRun, Readiness, WatchOptions } from "./watch/options.ts"

/** The activities for one server. */
export interface Sftp {
  readonly name: string
  /** The same activities for one tenant, whose options the handler looks up. Only the key is stored. */
  readonly for: (tenant: string) => Sftp
  /** Names a file here, for another client's `upload` or `put`. */
  readonly file: (path: string, options?: FileOptions) => RemoteFile
  /** Reads a small file into memory, as text or with `as: "bytes"`. */
  readonly read: {
    (options: ReadOptions & { readonly as: "bytes" }): Call<Uint8Array>
    (options: ReadOptions & { readonly as?: "text" | undefined }): Call<string>
  }
  /** Writes a small file from memory. Text goes as UTF-8. */
  readonly write: (
    options: PathOptions & TransferOptions & { readonly content: string | Uint8Array }
  ) => Call<Transferred>
  /** A file's bytes, as fast as they are taken. It works inside a handler or under `Activity.layerLocal`. */
  readonly stream: (options: StreamOptions) => Stream.Stream<Uint8Array, SftpError | ActivityError, Executor>
  /** Writes a stream to a file, which appears only once it is whole. It works where `stream` does. */
  readonly writeStream: <E = never, R = never>(
    options: WriteStreamOptions<E, R>
  ) => Effect.Effect<Transferred, SftpError | ActivityError | E, Executor | R>
  /** Sends a file of any size, from the local disk or from another client's `file`. A retry resumes. */
  readonly upload: {
    <E>(options: RemoteCopyOptions<E>): Call<Transferred, E>
    (options: CopyOptions): Call<Transferred>
  }
  /** Fetches a file of any size to the local disk. A retry resumes. */
  readonly download: (options: CopyOptions & SourceOptions) => Call<Transferred>
  /** Sends the files of a local folder, except those that are there already and unchanged. A retry resumes. */
  readonly uploadFolder: (options: FolderOptions) => Call<FolderTransferred>
  /** The same, from the server to the local disk. */
  readonly downloadFolder: (options: FolderOptions) => Call<FolderTransferred>
  /** Lists a folder, without the temporary files of transfers. */
  readonly list: (options: ListOptions) => Call<ReadonlyArray<Entry>>
  /** Follows links. Fails with `NO_SUCH_FILE` if nothing is there. */
  readonly stat: (options: PathOptions) => Call<FileInfo>
  readonly exists: (options: PathOptions) => Call<boolean>
  /** Polls until the path exists, or a file in it that matches `pattern`. It holds no slot in between. */
  readonly waitFor: {
    (options: WaitOptions & ({ readonly pattern: string } | { readonly stableFor: Duration.Input })): Call<Entry>
    (options: WaitOptions): Call<FileInfo>
  }
  /**
   * Starts one run for each file that is ready in a folder. List it among a worker's handlers. Throws if an option is
   * invalid.
   *
   * @example
   * ```ts
   * import { Sftp, Workflow } from "effect-pulse"
   *
   * const inbox = Sftp.make("partner").watch("orders", {
   *   path: "/out",
   *   pattern: "*.csv",
   *   workflow: Workflow.make("ImportFile", { payload: Sftp.Entry }),
   *   payload: (file) => file,
   *   onSuccess: { moveTo: "/archive" }
   * })
   * ```
   */
  readonly watch: <Payload>(name: string, options: WatchOptions<Payload>) => Handler
  /** Removes a file, a link or an empty folder. */
  readonly remove: (options: RemoveOptions) => Call<void>
  readonly rename: (options: RenameOptions) => Call<void>
  /** Makes a folder and its parents. It may exist. */
  readonly makeDirectory: (options: PathOptions) => Call<void>
}

const clientOf = (name: string, activities: Definitions, whose: { tenant?: string }, forOne: Sftp["for"]): Sftp => {
  const statOrNull = (options: PathOptions): Call<FileInfo | null> =>
    activities.stat.execute({ path: options.path }, options)

  const upload = <E>(options: CopyOptions | RemoteCopyOptions<E>): Call<Transferred, E> => {
    const { from, to } = options
    const destination = toDestination(to, options)
    const discard = discarding(activities.discardRemote, destination, options)
    if (!Predicate.hasProperty(from, "address"))
      return activities.upload.execute({ from, destination }, options, discard)
    return Effect.flatMap(from.address, (from) =>
      options.temporaryName === false &&
      from.client === name &&
      from.tenant === whose.tenant &&
      field(from.location, "path") === to
        ? new SftpError({
            category: "VALIDATION",
            code: "INVALID_OPTION",
            path: to,
            message: "A file cannot be copied onto itself."
          })
        : activities.copy.execute({ from, destination }, options, discard)
    )
  }

  const folder =
    (copy: Definitions["uploadFolder"], discard: Definitions["discardRemoteFolder"]) =>
    (options: FolderOptions): Call<FolderTransferred> => {
      const { from, pattern, recursive, to } = options
      const destination = toDestination(to, options)
      return copy.execute(
        defined({ from, pattern, recursive, destination }),
        options,
        discarding(discard, destination, options)
      )
    }

  const read = (options: ReadOptions & { readonly as?: "text" | "bytes" | undefined }): Call<string | Uint8Array> => {
    const { as, encoding = "utf-8", maxBytes, path } = options
    return Effect.map(
      activities.read.execute(
        defined({ path, encoding: as === "bytes" ? null : encoding, maxBytes, expected: expectedBy(options) }),
        options
      ),
      fromContent
    )
  }

  return {
    name,
    for: forOne,
    file(path, options = {}) {
      const location = defined({ path, window: options.window, expected: expectedBy(options) })
      return { address: Effect.succeed({ client: name, location, ...whose }) }
    },
    read: read as Sftp["read"],
    write(options) {
      const destination = toDestination(options.path, options)
      const payload = { destination, content: toContent(options.content) }
      return activities.write.execute(payload, options, discarding(activities.discardRemote, destination, options))
    },
    stream: (options) => stream(activities, options),
    writeStream: (options) => writeStream(activities, options),
    upload,
    download(options) {
      const destination = toDestination(options.to, options)
      const discard = discarding(activities.discardLocal, destination, options)
      return activities.download.execute(
        defined({ from: options.from, destination, expected: expectedBy(options) }),
        options,
        discard
      )
    },
    uploadFolder: folder(activities.uploadFolder, activities.discardRemoteFolder),
    downloadFolder: folder(activities.downloadFolder, activities.discardLocalFolder),
    list(options) {
      const { descending, limit, path, pattern, recursive, skipUnreadable, sort } = options
      return activities.list.execute(defined({ path, pattern, recursive, sort, descending, limit, skipUnreadable }), {
        ...options,
        limit: undefined
      })
    },
    stat: (options) =>
      Effect.flatMap(statOrNull(options), (info) =>
        info ? Effect.succeed(info) : toSftpError(noSuchFile(options.path))
      ),
    exists: (options) => Effect.map(statOrNull(options), (info) => info !== null),
    waitFor: ((options) => waitFor(activities, options)) as Sftp["waitFor"],
    watch: (watchName, options) => watch(activities, watchName, options, whose.tenant),
    remove: (options) =>
      activities.remove.execute(defined({ path: options.path, ifExists: options.ifExists }), options),
    rename(options) {
      const { createDirectories, from, overwrite, to } = options
      return activities.rename.execute(defined({ from, to, overwrite, createDirectories }), options)
    },
    makeDirectory: (options) => activities.makeDirectory.execute({ path: options.path }, options)
  } satisfies Sftp & Record<Operation, unknown>
}

/**
 * Defines the activities `name.read`, `name.upload` and so on. `defaults` apply to all of them.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Sftp } from "effect-pulse"
 *
 * const Bank = Sftp.make("bank")
 * const deliver = Effect.gen(function* () {
 *   yield* Bank.upload({ from: "payments.csv", to: "/in/payments.csv" })
 *   yield* Bank.waitFor({ path: "/out/payments.ack", timeout: "2 hours" })
 * })
 * ```
 */
export const make = (name: string, defaults?: CallOptions): Sftp => {
  const shared = definitionsOf(name, defaults)
  const forOne = (tenant: string): Sftp => clientOf(name, forTenant(shared, tenant, defaults), { tenant }, forOne)
  return clientOf(name, shared, {}, forOne)
}
