import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { defineActivity, type WithCleanup } from "../../runtime/model/activity.ts"
import type { PayloadOf, Plain } from "../../runtime/model/codec.ts"
import { type CallOptions, mergeOptions } from "../../runtime/model/definition.ts"
import { RestError, SftpError } from "../../runtime/model/ServiceErrors.ts"
import { PutAway, Scan, Scanned, WasPutAway } from "../../runtime/watches/model.ts"
import { activityName } from "../activityName.ts"
import { Content } from "../content.ts"
import { tenantField } from "../tenants.ts"
import { Transferred } from "../transfer/calls.ts"
import { Checkpoint, Destination, Leftovers } from "../transfer/checkpoint.ts"
import { FolderCheckpoint, FolderTransferred } from "../transfer/folder.ts"
import { Entry, Listing } from "../transfer/list.ts"
import { FileAddress, inProcess } from "../transfer/RemoteFile.ts"
import { ReplyPlace, Sent } from "../transfer/results.ts"
import type { Supply } from "../transfer/sources.ts"
import { Unreported } from "../transfer/unreported.ts"
import { FileInfo, FileVersion, Path } from "../transfer/Volume.ts"

const path = Path
const destination = Schema.Struct({ ...Destination.fields, to: path })
const count = Schema.Int.check(Schema.isGreaterThan(0))
const flag = Schema.optionalKey(Schema.Boolean)
const expected = Schema.optionalKey(FileVersion)

/** Where a file is, and how to read it. */
export const Location = Schema.Struct({ path, expected, window: Destination.fields.window })

/** Takes a stream's next bytes, and returns once there is room for more. */
export type Sink = (bytes: Uint8Array) => Effect.Effect<unknown>

const folder = {
  payload: { from: path, pattern: Listing.fields.pattern, recursive: flag, destination },
  success: FolderTransferred,
  checkpoint: FolderCheckpoint
}
const FolderLeftovers = { destination: Destination, checkpoint: FolderCheckpoint }
const transfer = { success: Transferred, checkpoint: Checkpoint }
/**
 * For a request that must not run twice. `"sent"` is stored just before it goes out, so a retry that finds the work
 * done knows that an earlier attempt did it.
 */
const once = { success: Schema.Void, checkpoint: Schema.Literal("sent") }
const noted = { lastReplyAt: Checkpoint.fields.lastReplyAt }
const renaming = { from: path, to: path, overwrite: flag, createDirectories: flag }
/** Stored once a rename is done, while it is reported. A retry must not rename the next file that has come to `from`. */
export const Renamed = Schema.Struct({
  renamedAt: Schema.Finite,
  tag: Schema.String,
  onTransferError: Checkpoint.fields.onTransferError
})
const simple = { success: Schema.Void, checkpoint: Schema.Never }

interface Shape {
  readonly payload: Readonly<Record<string, Plain>>
  readonly success: Plain
  readonly checkpoint: Plain
}

const shapes = {
  read: {
    ...simple,
    payload: { path, encoding: Schema.NullOr(Schema.String), maxBytes: Schema.optionalKey(count), expected },
    success: Content
  },
  write: { ...transfer, payload: { destination, content: Content } },
  upload: { ...transfer, payload: { from: path, destination } },
  download: { ...transfer, payload: { from: path, destination, expected } },
  copy: { ...transfer, payload: { from: FileAddress, destination } },
  uploadFolder: folder,
  downloadFolder: folder,
  /**
   * The result says whether the file has stayed the same. A change is not an error of the attempt, because no retry
   * could mend it.
   */
  stream: {
    payload: { ...Location.fields, offset: Schema.Natural, sink: inProcess<Sink>() },
    success: Schema.Boolean,
    checkpoint: Schema.Struct({ bytes: Schema.Finite, version: Schema.optionalKey(Schema.String) })
  },
  writeStream: { ...transfer, payload: { destination, content: inProcess<Supply<unknown>>() } },
  list: { ...simple, payload: Listing.fields, success: Schema.Array(Entry) },
  stat: { ...simple, payload: { path }, success: Schema.NullOr(FileInfo) },
  remove: { ...once, payload: { path, ifExists: flag } },
  rename: { ...once, payload: renaming, checkpoint: Schema.Union([once.checkpoint, Renamed]) },
  /** A `rename` with the option `reply`. */
  sendByRename: {
    payload: { ...renaming, reply: ReplyPlace },
    success: Sent,
    checkpoint: Schema.Union([Schema.Struct({ ...Renamed.fields, ...noted }), Schema.Struct(noted)])
  },
  makeDirectory: { ...simple, payload: { path } },
  scan: { ...simple, payload: Scan.fields, success: Scanned },
  putAway: { payload: PutAway.fields, success: WasPutAway, checkpoint: Schema.String },
  report: { ...simple, payload: { files: Schema.Array(Unreported) } },
  discardRemote: { ...simple, payload: Leftovers.fields },
  discardLocal: { ...simple, payload: Leftovers.fields },
  discardRemoteFolder: { ...simple, payload: FolderLeftovers },
  discardLocalFolder: { ...simple, payload: FolderLeftovers }
} satisfies Record<string, Shape>

type Shapes = typeof shapes

/** The activities that users call by their names. */
export type Operation = Exclude<
  keyof Shapes,
  `discard${string}` | "copy" | "sendByRename" | "scan" | "putAway" | "report"
>

/** The activities behind one client, for SFTP or S3. */
export type Definitions = {
  readonly [Name in keyof Shapes]: WithCleanup<
    PayloadOf<Shapes[Name]["payload"]> & { readonly tenant?: string },
    Shapes[Name]["success"]["Type"],
    SftpError,
    Shapes[Name]["checkpoint"]["Type"]
  >
}

/** Every operation sends heartbeats as it makes progress, so one timeout fits them all, whatever the file's size. */
const builtIn: CallOptions = { timeouts: { heartbeat: "30 seconds" } }

const firstOperations: ReadonlyArray<keyof Shapes> = [
  "read",
  "write",
  "upload",
  "download",
  "list",
  "stat",
  "remove",
  "rename",
  "makeDirectory",
  "discardRemote",
  "discardLocal"
]

/** Defines `name.read`, `name.upload` and the rest. */
export const definitionsOf = (name: string, defaults?: CallOptions): Definitions =>
  Object.fromEntries(
    Object.entries<Shape>(shapes).map(([operation, shape]) => [
      operation,
      defineActivity(activityName(name, operation, firstOperations), {
        ...mergeOptions({ ...builtIn, limit: { name } }, defaults),
        ...shape,
        payload: { ...shape.payload, ...tenantField },
        // A copy passes on the errors of its source.
        error: operation === "copy" ? Schema.Union([SftpError, RestError]) : SftpError
      })
    ])
  ) as never
