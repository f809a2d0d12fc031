/**
 * Activities for one SFTP server. A client holds only a name and defaults, so workflows may import it. Its host and
 * credentials go to `NodeSftp.implement`, on a worker.
 */
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { formatMillis, positiveMillis } from "../../internal/duration.ts"
import type { Executor } from "../../runtime/model/activity.ts"
import type { ActivityError } from "../../runtime/model/ActivityError.ts"
import type { CallOptions } from "../../runtime/model/definition.ts"
import { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { fromContent, toContent } from "../content.ts"
import { defined, type DeliveryOptions, discarding, toDestination, type Transferred } from "../transfer/calls.ts"
import { type FileInfo, noSuchFile } from "../transfer/Volume.ts"
import { definitionsOf, type Entry, type Operation } from "./definitions.ts"
import { toSftpError } from "./remote.ts"

export { SftpError } from "../../runtime/model/ServiceErrors.ts"
export type { DeliveryOptions, Transferred } from "../transfer/calls.ts"
export type { Progress } from "../transfer/deliver.ts"
export type { OnProgress } from "../transfer/Transfer.ts"
export type { FileInfo } from "../transfer/Volume.ts"
export type { Entry } from "./definitions.ts"

/** One call of an SFTP activity. */
export type Call<A> = Effect.Effect<A, SftpError | ActivityError, Executor>

/** A path on the server. A relative one starts at the folder that the login lands in. */
export interface PathOptions extends CallOptions {
  readonly path: string
}

/** Options of `read`. */
export interface ReadOptions extends PathOptions {
  /** How the text is encoded, `"utf-8"` by default. A byte order mark is dropped. */
  readonly encoding?: string | undefined
  /** 16 MiB by default. In a workflow, the limit of 2 MiB on a result applies too. */
  readonly maxBytes?: number | undefined
}

/** How a file is moved. */
export interface TransferOptions extends DeliveryOptions, CallOptions {
  /** The most requests in flight. By default as many as make 8 MiB, up to 64. Use 1 for a server that needs it. */
  readonly window?: number | undefined
}

/** Options of `upload` and `download`. The local path is on the worker that runs the call. */
export interface CopyOptions extends TransferOptions {
  readonly from: string
  readonly to: string
}

/** Options of `list`. */
export interface ListOptions extends Omit<PathOptions, "limit"> {
  /** A glob such as `*.csv`. One with a slash needs `recursive`, and is matched against the path below the folder. */
  readonly pattern?: string | undefined
  /** Also lists the folders below. Links are not followed. */
  readonly recursive?: boolean | undefined
  /** `"name"` by default, which orders by path. */
  readonly sort?: "name" | "modifiedAt" | "size" | undefined
  readonly descending?: boolean | undefined
  /** The most entries to return, after sorting. */
  readonly limit?: number | undefined
}

/** Options of `waitFor`. The activity options apply to each check. */
export interface WaitOptions extends PathOptions {
  /** The pause between two checks, 30 seconds by default. */
  readonly every?: Duration.Input | undefined
  /** After this long, one hour by default, it fails with the code `WAIT_TIMEOUT`. */
  readonly timeout?: Duration.Input | undefined
}

/** The activities for one server. */
export interface Sftp {
  readonly name: string
  /** Reads a small file into memory, as text or with `as: "bytes"`. */
  readonly read: {
    (options: ReadOptions & { readonly as: "bytes" }): Call<Uint8Array>
    (options: ReadOptions & { readonly as?: "text" | undefined }): Call<string>
  }
  /** Writes a small file from memory. Text goes as UTF-8. */
  readonly write: (
    options: PathOptions & TransferOptions & { readonly content: string | Uint8Array }
  ) => Call<Transferred>
  /** Sends a local file of any size. A retry resumes. */
  readonly upload: (options: CopyOptions) => Call<Transferred>
  /** Fetches a file of any size to the local disk. A retry resumes. */
  readonly download: (options: CopyOptions) => Call<Transferred>
  /** Lists a folder, without the temporary files of transfers. */
  readonly list: (options: ListOptions) => Call<ReadonlyArray<Entry>>
  /** Follows links. Fails with `NO_SUCH_FILE` if nothing is there. */
  readonly stat: (options: PathOptions) => Call<FileInfo>
  readonly exists: (options: PathOptions) => Call<boolean>
  /** Polls until the path (not a glob) exists. It holds no slot in between, and finding nothing is not a failure. */
  readonly waitFor: (options: WaitOptions) => Call<FileInfo>
  /** Removes a file, a link or an empty folder. */
  readonly remove: (options: PathOptions) => Call<void>
  readonly rename: (
    options: CallOptions & { readonly from: string; readonly to: string; readonly overwrite?: boolean | undefined }
  ) => Call<void>
  /** Makes a folder and its parents. It may exist. */
  readonly makeDirectory: (options: PathOptions) => Call<void>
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
  const activities = definitionsOf(name, defaults)
  const statOrNull = (options: PathOptions): Call<FileInfo | null> =>
    activities.stat.execute({ path: options.path }, options)

  const copy =
    (direction: "upload" | "download") =>
    (options: CopyOptions): Call<Transferred> => {
      const destination = toDestination(options.to, options)
      const discard = direction === "upload" ? activities.discardRemote : activities.discardLocal
      return activities[direction].execute(
        { from: options.from, destination },
        options,
        discarding(discard, destination, options)
      )
    }

  const read = (options: ReadOptions & { readonly as?: "text" | "bytes" | undefined }): Call<string | Uint8Array> => {
    const { as, encoding = "utf-8", maxBytes, path } = options
    return Effect.map(
      activities.read.execute(defined({ path, encoding: as === "bytes" ? null : encoding, maxBytes }), options),
      fromContent
    )
  }

  return {
    name,
    read: read as Sftp["read"],
    write(options) {
      const destination = toDestination(options.path, options)
      const payload = { destination, content: toContent(options.content) }
      return activities.write.execute(payload, options, discarding(activities.discardRemote, destination, options))
    },
    upload: copy("upload"),
    download: copy("download"),
    list(options) {
      const { descending, limit, path, pattern, recursive, sort } = options
      return activities.list.execute(defined({ path, pattern, recursive, sort, descending, limit }), {
        ...options,
        limit: undefined
      })
    },
    stat: (options) =>
      Effect.flatMap(statOrNull(options), (info) =>
        info ? Effect.succeed(info) : toSftpError(noSuchFile(options.path))
      ),
    exists: (options) => Effect.map(statOrNull(options), (info) => info !== null),
    waitFor: Effect.fnUntraced(function* (options) {
      const { path } = options
      const every = positiveMillis("every", options.every ?? "30 seconds")
      const timeout = positiveMillis("timeout", options.timeout ?? "1 hour")
      const endsAt = (yield* Clock.currentTimeMillis) + timeout
      while (true) {
        const info = yield* statOrNull(options)
        if (info !== null) return info
        const left = endsAt - (yield* Clock.currentTimeMillis)
        if (left <= 0) break
        yield* Effect.sleep(Math.min(every, left))
      }
      const message = `${JSON.stringify(path)} did not appear within ${formatMillis(timeout)}.`
      return yield* new SftpError({ category: "TIMEOUT", code: "WAIT_TIMEOUT", path, message })
    }),
    remove: (options) => activities.remove.execute({ path: options.path }, options),
    rename: (options) =>
      activities.rename.execute(defined({ from: options.from, to: options.to, overwrite: options.overwrite }), options),
    makeDirectory: (options) => activities.makeDirectory.execute({ path: options.path }, options)
  } satisfies Sftp & Record<Operation, unknown>
}
