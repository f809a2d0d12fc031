import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { Executor } from "../../runtime/model/activity.ts"
import type { ActivityError } from "../../runtime/model/ActivityError.ts"
import type { CallOptions } from "../../runtime/model/definition.ts"
import type { Limit } from "../../runtime/model/limit.ts"
import type { SftpError } from "../../runtime/model/ServiceErrors.ts"
import type { DeliveryOptions } from "../transfer/calls.ts"
import type { RemoteFile } from "../transfer/RemoteFile.ts"
import type { Sent } from "../transfer/results.ts"
import type { FileVersion } from "../transfer/Volume.ts"

/**
 * One call of an SFTP activity. An error's `path` is the path that was refused or is missing, such as a destination's
 * folder. For a temporary file it is the destination, and the message has both names.
 */
export type Call<A, E = never> = Effect.Effect<A, SftpError | ActivityError | E, Executor>

/** A path on the server. A relative one starts at the folder that the login lands in. */
export interface PathOptions extends CallOptions {
  readonly path: string
}

/** Options of a call that reads a file on the server. */
export interface SourceOptions {
  /**
   * The file as `waitFor`, `list` or `stat` has shown it. With another size or time, it is `SOURCE_REPLACED`. For the
   * file that a watch has started the run for, the default is the version that the watch took.
   */
  readonly expected?: FileVersion | undefined
}

/** Options of `file`. */
export interface FileOptions extends SourceOptions, Pick<TransferOptions, "window"> {}

/** Options of `read`. */
export interface ReadOptions extends PathOptions, SourceOptions {
  /** How the text is encoded, `"utf-8"` by default. A byte order mark is dropped. */
  readonly encoding?: string | undefined
  /** 16 MiB by default. In a workflow, the limit of 2 MiB on a result applies too. */
  readonly maxBytes?: number | undefined
}

/** How a file is moved. */
export interface TransferOptions extends DeliveryOptions, CallOptions {
  /**
   * The most requests in flight. By default as many as make 8 MiB, up to 64. Use 1 for a server that needs it. A call
   * that sets it gets a connection to itself.
   */
  readonly window?: number | undefined
}

/** Options of `upload` and `download`. The local path is on the worker that runs the call. */
export interface CopyOptions extends TransferOptions {
  readonly from: string
  readonly to: string
}

/** Options of `upload`, for a file that is on another server or behind a URL. */
export interface RemoteCopyOptions<E> extends TransferOptions {
  readonly from: RemoteFile<E>
  readonly to: string
}

/**
 * Options of `uploadFolder` and `downloadFolder`. Those of a transfer apply to each file.
 *
 * One activity moves up to 64 files at once, or one at a time if `window` is set. `to` is made if it is missing, and
 * empty folders are not made. Each copy gets the time of its source, and times are compared in whole seconds. A link to
 * a file is copied as that file.
 *
 * The call fails at its end for a file that is refused, has vanished or has a name that is not UTF-8, for an unreadable
 * folder, and for a link to nothing or to a folder elsewhere. A `temporaryName` or `doneFile` that would give two files
 * one name is refused before anything is copied. For one marker for the whole folder, call `write` afterwards.
 */
export interface FolderOptions extends CopyOptions, Pick<ListOptions, "pattern" | "recursive"> {}

/** Options of `remove`. */
export interface RemoveOptions extends PathOptions {
  /** Succeed if nothing is there. */
  readonly ifExists?: boolean | undefined
}

/** Options of `rename`. */
export interface RenameOptions extends CallOptions, Pick<DeliveryOptions, "overwrite" | "createDirectories"> {
  readonly from: string
  readonly to: string
}

/** The limits of a `list` call. */
export interface ListLimit extends Limit {
  /** The most entries to return, after sorting. */
  readonly entries?: number | undefined
}

/** Options of `list`. */
export interface ListOptions extends Omit<PathOptions, "limit"> {
  /**
   * A glob such as `*.csv`, where `*` skips names that start with a dot. A glob with a slash needs `recursive`, and is
   * matched against the path below the folder.
   */
  readonly pattern?: string | undefined
  /** Also lists the folders below. Links are not followed. */
  readonly recursive?: boolean | undefined
  /** `"name"` by default, which orders by path. */
  readonly sort?: "name" | "modifiedAt" | "size" | undefined
  readonly descending?: boolean | undefined
  /**
   * Bounds the call's attempts, as on any other call. Its `entries` is the most entries to return, after sorting, and
   * `limit: 10` is short for `limit: { entries: 10 }`.
   */
  readonly limit?: number | ListLimit | undefined
  /** Leaves out a folder below that cannot be read, with a warning. */
  readonly skipUnreadable?: boolean | undefined
}

/** Options of `waitFor`. The activity options apply to each check. */
export interface WaitOptions extends PathOptions {
  /**
   * A glob such as `ACK_*.xml`. `path` is then the folder to look in. Only the first 100 matches by name are
   * considered, or with `newerThan` the newest 100.
   */
  readonly pattern?: string | undefined
  /**
   * The result of a delivery that had this `path` and `pattern` as its `reply`. Only a file counts whose time on the
   * server is later than that of every reply which was there before the delivery.
   */
  readonly newerThan?: Sent | undefined
  /**
   * How long the file must have kept its size and time. By default as long as `every`, but from 5 to 30 seconds, and a
   * file that has come by the `timeout` still gets that long. Raise it for a sender that pauses, or wait for its marker.
   */
  readonly stableFor?: Duration.Input | undefined
  /**
   * The pause between two checks, 30 seconds by default. In a workflow each check adds four events to history, so after
   * 250 pauses they grow with the time waited, up to a 2,000th of the `timeout`.
   */
  readonly every?: Duration.Input | undefined
  /** After this long, one hour by default, it fails with the code `WAIT_TIMEOUT`. */
  readonly timeout?: Duration.Input | undefined
}

/** Options of `stream`. */
export interface StreamOptions extends PathOptions, SourceOptions {
  /**
   * How many bytes to leave out at the start. The stream cannot know of a change from before it began, so pass
   * `expected` along with an offset from a checkpoint.
   */
  readonly offset?: number | undefined
  /** The most reads in flight, 16 by default. */
  readonly window?: number | undefined
}

/** Options of `writeStream`. */
export interface WriteStreamOptions<E, R> extends PathOptions, TransferOptions {
  /**
   * The file's bytes. A Stream gets one try, since it may not give them again. With `() => stream` a retry starts over.
   * With `(offset) => stream` and `resume: true` it resumes, and must get the same bytes as before from that offset on,
   * which encryption never gives. The offset lies up to 16 KiB before the end of the copy, and if those bytes differ the
   * retry starts over.
   */
  readonly content: Stream.Stream<Uint8Array, E, R> | ((offset: number) => Stream.Stream<Uint8Array, E, R>)
}
