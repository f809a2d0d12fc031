/**
 * Activities for one SFTP server. A client holds only a name and defaults, so workflows may import it. Its host and
 * credentials go to `NodeSftp.implement`, on a worker.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Stream from "effect/Stream"
import { defined } from "../../internal/options.ts"
import { field } from "../../internal/errors.ts"
import type { ActivityError } from "../../runtime/model/ActivityError.ts"
import type { CallOptions } from "../../runtime/model/definition.ts"
import type { Handler } from "../../runtime/model/handler.ts"
import type { StreamExecutor } from "../../runtime/model/marks.ts"
import { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { fromContent, toContent } from "../content.ts"
import { forTenant } from "../tenants.ts"
import { expectedBy, replyOf, toDestination, type Transferred } from "../transfer/calls.ts"
import type { FolderTransferred } from "../transfer/folder.ts"
import type { Entry } from "../transfer/list.ts"
import type { RemoteFile } from "../transfer/RemoteFile.ts"
import type { ChecksumOption, ReplyOption, ReplyPlace, ResultOf, Sent } from "../transfer/results.ts"
import { type FileInfo, noSuchFile } from "../transfer/Volume.ts"
import { checkDefaults, checked, checkNames } from "./checkCall.ts"
import { afterFile, afterFolder, afterRename } from "./cleanUps.ts"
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
import type { Watchable } from "../watch/client.ts"
import type { WatchOptions } from "../watch/options.ts"
import { watch } from "../watch/watch.ts"

export { SftpError } from "../../runtime/model/ServiceErrors.ts"
export type { DeliveryOptions, Transferred } from "../transfer/calls.ts"
export type { FolderTransferred } from "../transfer/folder.ts"
export { Entry } from "../transfer/list.ts"
export type { FileAddress, RemoteFile } from "../transfer/RemoteFile.ts"
export { Sent } from "../transfer/results.ts"
export type { ChecksumOption, ReplyOption, ReplyPlace, ResultOf } from "../transfer/results.ts"
export type { OnTransfer, TransferRecord } from "../transfer/audit.ts"
export type { OnProgress, Progress } from "../transfer/Transfer.ts"
export type { FileInfo, FileVersion } from "../transfer/Volume.ts"
export type * from "./options.ts"
export type { AfterRun, Readiness, WatchOptions } from "../watch/options.ts"

/** The activities for one server. */
export interface Sftp extends Watchable {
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
  readonly write: <Sum extends boolean = false, Reply extends ReplyPlace | undefined = undefined>(
    options: PathOptions &
      TransferOptions &
      ChecksumOption<Sum> &
      ReplyOption<Reply> & { readonly content: string | Uint8Array }
  ) => Call<ResultOf<Transferred, Sum, Reply>>
  /**
   * A file's bytes, as fast as they are taken. It works inside a handler or under `Activity.layerLocal`. A retry
   * continues where the stream was, and a slow reader does not time it out. If the file changes, the stream fails with
   * `SOURCE_CHANGED`, at the latest at its end.
   */
  readonly stream: (options: StreamOptions) => Stream.Stream<Uint8Array, SftpError | ActivityError, StreamExecutor>
  /**
   * Writes a stream to a file, which appears only once it is whole. It works where `stream` does. If the Stream fails,
   * the call fails with that error. A Stream that gives nothing for 30 seconds is a heartbeat timeout.
   */
  readonly writeStream: <
    E = never,
    R = never,
    Sum extends boolean = false,
    Reply extends ReplyPlace | undefined = undefined
  >(
    options: WriteStreamOptions<E, R> & ChecksumOption<Sum> & ReplyOption<Reply>
  ) => Effect.Effect<ResultOf<Transferred, Sum, Reply>, SftpError | ActivityError | E, StreamExecutor | R>
  /** Sends a file of any size, from the local disk or from another client's `file`. A retry resumes. */
  readonly upload: {
    <E, Sum extends boolean = false, Reply extends ReplyPlace | undefined = undefined>(
      options: RemoteCopyOptions<E> & ChecksumOption<Sum> & ReplyOption<Reply>
    ): Call<ResultOf<Transferred, Sum, Reply>, E>
    <Sum extends boolean = false, Reply extends ReplyPlace | undefined = undefined>(
      options: CopyOptions & ChecksumOption<Sum> & ReplyOption<Reply>
    ): Call<ResultOf<Transferred, Sum, Reply>>
  }
  /** Fetches a file of any size to the local disk. A retry resumes. */
  readonly download: <Sum extends boolean = false>(
    options: CopyOptions & SourceOptions & ChecksumOption<Sum>
  ) => Call<ResultOf<Transferred, Sum>>
  /**
   * Sends the files of a local folder, except those that are there already and unchanged. It copies all that it can,
   * and then fails for any other. A retry resumes.
   */
  readonly uploadFolder: <Reply extends ReplyPlace | undefined = undefined>(
    options: FolderOptions & ReplyOption<Reply>
  ) => Call<ResultOf<FolderTransferred, false, Reply>>
  /**
   * Copies a folder as `uploadFolder` does, from the server to the local disk. Inside a retried handler it always lists
   * the folder again.
   */
  readonly downloadFolder: (options: FolderOptions) => Call<FolderTransferred>
  /**
   * Lists a folder, without the temporary files of transfers. It gives up to 200,000 entries. In a workflow the result
   * must fit into 2 MiB, which is about 15,000. A name that is not UTF-8 can be listed, but not opened.
   */
  readonly list: (options: ListOptions) => Call<ReadonlyArray<Entry>>
  /** Follows links. Fails with `NO_SUCH_FILE` if nothing is there. */
  readonly stat: (options: PathOptions) => Call<FileInfo>
  readonly exists: (options: PathOptions) => Call<boolean>
  /**
   * Polls until the path, or a file in it that matches `pattern`, is there and has stopped changing. It lasts through
   * outages, and holds no slot in between.
   */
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
   *   ready: { marker: "{name}.done" },
   *   workflow: Workflow.make("ImportFile", { payload: Sftp.Entry }),
   *   payload: (file) => file,
   *   onSuccess: { moveTo: "/archive" }
   * })
   * ```
   */
  readonly watch: <Payload>(name: string, options: WatchOptions<Payload>) => Handler
  /** Removes a file, a link or an empty folder. */
  readonly remove: (options: RemoveOptions) => Call<void>
  readonly rename: {
    (options: RenameOptions & Required<ReplyOption<ReplyPlace>>): Call<Sent>
    (options: RenameOptions): Call<void>
  }
  /** Makes a folder and its parents. It may exist. */
  readonly makeDirectory: (options: PathOptions) => Call<void>
}

const clientOf = (name: string, activities: Definitions, whose: { tenant?: string }, forOne: Sftp["for"]): Sftp => {
  const statOrNull = ({ path }: PathOptions, call: CallOptions): Call<FileInfo | null> =>
    activities.stat.execute({ path }, call)

  const upload = <E>(options: CopyOptions | RemoteCopyOptions<E>, call: CallOptions): Call<Transferred, E> => {
    const { from, to } = options
    const destination = toDestination(to, options)
    const discard = afterFile(activities, destination, call)
    if (!Predicate.hasProperty(from, "address")) return activities.upload.execute({ from, destination }, call, discard)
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
        : activities.copy.execute({ from, destination }, call, discard)
    )
  }

  const folder = (operation: "uploadFolder" | "downloadFolder") =>
    checked(operation, (options: FolderOptions, call): Call<FolderTransferred> => {
      const { from, pattern, recursive, to } = options
      const destination = toDestination(to, options)
      const payload = defined({ from, pattern, recursive, destination })
      const cleanUp = afterFolder(activities, destination, call, operation === "downloadFolder" ? from : undefined)
      return activities[operation].execute(payload, call, cleanUp)
    })

  const read = checked("read", (options: ReadOptions & { readonly as?: "text" | "bytes" | undefined }, call) => {
    const { as, encoding = "utf-8", maxBytes, path } = options
    const payload = defined({
      path,
      encoding: as === "bytes" ? null : encoding,
      maxBytes,
      expected: expectedBy(options)
    })
    return Effect.map(activities.read.execute(payload, call), fromContent)
  })

  const watched = { name, activities, ...whose }
  return {
    name,
    for: forOne,
    file(path, options = {}) {
      const location = defined({ path, window: options.window, expected: expectedBy(options) })
      return { address: Effect.as(Effect.orDie(checkNames("file", options)), { client: name, location, ...whose }) }
    },
    read: read as Sftp["read"],
    write: checked("write", (options: Parameters<Sftp["write"]>[0], call) => {
      const destination = toDestination(options.path, options)
      const payload = { destination, content: toContent(options.content) }
      return activities.write.execute(payload, call, afterFile(activities, destination, call))
    }) as Sftp["write"],
    stream: (options) => stream(activities, options),
    writeStream: ((options) => writeStream(activities, options)) as Sftp["writeStream"],
    upload: checked("upload", upload) as Sftp["upload"],
    download: checked("download", (options: CopyOptions & SourceOptions, call) => {
      const destination = toDestination(options.to, options)
      const payload = defined({ from: options.from, destination, expected: expectedBy(options) })
      return activities.download.execute(payload, call, afterFile(activities, destination, call, options.from))
    }) as Sftp["download"],
    uploadFolder: folder("uploadFolder") as Sftp["uploadFolder"],
    downloadFolder: folder("downloadFolder"),
    list: checked("list", ({ descending, limit, path, pattern, recursive, skipUnreadable, sort }, call) => {
      const { entries, ...ofAttempts } = Predicate.isObjectKeyword(limit) ? limit : { entries: limit }
      const listing = defined({ path, pattern, recursive, sort, descending, limit: entries, skipUnreadable })
      return activities.list.execute(listing, { ...call, limit: ofAttempts })
    }),
    stat: checked("stat", (options, call) =>
      Effect.flatMap(statOrNull(options, call), (info) =>
        info ? Effect.succeed(info) : toSftpError(noSuchFile(options.path))
      )
    ),
    exists: checked("exists", (options, call) => Effect.map(statOrNull(options, call), (info) => info !== null)),
    waitFor: checked("waitFor", (options: WaitOptions, call) => waitFor(activities, options, call)) as Sftp["waitFor"],
    watch: (watchName, options) => watch(watched, watchName, options),
    watched,
    remove: checked("remove", ({ ifExists, path }, call) =>
      activities.remove.execute(defined({ path, ifExists }), call)
    ),
    rename: checked("rename", (options: RenameOptions & ReplyOption, call): Call<Sent | void> => {
      const { createDirectories, from, overwrite, to } = options
      const [renaming, reply] = [defined({ from, to, overwrite, createDirectories }), replyOf(options)]
      const cleanUp = afterRename(activities, from, to, call)
      return reply
        ? activities.sendByRename.execute({ ...renaming, reply }, call, cleanUp)
        : activities.rename.execute(renaming, call, cleanUp)
    }) as Sftp["rename"],
    makeDirectory: checked("makeDirectory", ({ path }, call) => activities.makeDirectory.execute({ path }, call))
  } satisfies Sftp & Record<Operation, unknown>
}

/**
 * Defines the activities `name.read`, `name.upload` and so on. `defaults` apply to all of them, and a `startToClose`
 * among them also caps each attempt of a transfer. Throws a `RangeError` on an invalid option. All operations share one
 * `limit`.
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
  checkDefaults(name, defaults)
  const shared = definitionsOf(name, defaults)
  const forOne = (tenant: string): Sftp => clientOf(name, forTenant(shared, tenant, defaults), { tenant }, forOne)
  return clientOf(name, shared, {}, forOne)
}
