import * as Schema from "effect/Schema"
import { defineActivity, type WithCleanup } from "../../runtime/model/activity.ts"
import type { PayloadOf, PayloadSchema, Plain } from "../../runtime/model/codec.ts"
import { type CallOptions, mergeOptions } from "../../runtime/model/definition.ts"
import { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { Content } from "../content.ts"
import { Transferred } from "../transfer/calls.ts"
import { Checkpoint, Destination, Leftovers } from "../transfer/checkpoint.ts"
import { FileInfo } from "../transfer/Volume.ts"

/** OpenSSH ends the whole session over a NUL in a path. */
const path = Schema.String.check(
  Schema.makeFilter((text) => (text !== "" && !text.includes("\0")) || "Expected a path")
)
const destination = Schema.Struct({ ...Destination.fields, to: path })
const count = Schema.Int.check(Schema.isGreaterThan(0))

/** A file or folder in a listing. */
export const Entry = Schema.Struct({ name: Schema.String, path: Schema.String, ...FileInfo.fields })
export type Entry = typeof Entry.Type

/** What to list. */
export const Listing = Schema.Struct({
  path,
  pattern: Schema.optionalKey(Schema.String),
  recursive: Schema.optionalKey(Schema.Boolean),
  sort: Schema.optionalKey(Schema.Literals(["name", "modifiedAt", "size"])),
  descending: Schema.optionalKey(Schema.Boolean),
  limit: Schema.optionalKey(count)
})
export type Listing = typeof Listing.Type

const transfer = { success: Transferred, checkpoint: Checkpoint }
/**
 * For a request that must not run twice. `"sent"` is stored just before it goes out, so a retry that finds the work
 * done knows that an earlier attempt did it.
 */
const once = { success: Schema.Void, checkpoint: Schema.Literal("sent") }
const simple = { success: Schema.Void, checkpoint: Schema.Never }

const shapes = {
  read: {
    ...simple,
    payload: { path, encoding: Schema.NullOr(Schema.String), maxBytes: Schema.optionalKey(count) },
    success: Content
  },
  write: { ...transfer, payload: { destination, content: Content } },
  upload: { ...transfer, payload: { from: path, destination } },
  download: { ...transfer, payload: { from: path, destination } },
  list: { ...simple, payload: Listing, success: Schema.Array(Entry) },
  stat: { ...simple, payload: { path }, success: Schema.NullOr(FileInfo) },
  remove: { ...once, payload: { path } },
  rename: { ...once, payload: { from: path, to: path, overwrite: Schema.optionalKey(Schema.Boolean) } },
  makeDirectory: { ...simple, payload: { path } },
  discardRemote: { ...simple, payload: Leftovers },
  discardLocal: { ...simple, payload: Leftovers }
} satisfies Record<string, { payload: PayloadSchema; success: Plain; checkpoint: Plain }>

type Shapes = typeof shapes

/** The activities that users call. The other two clean up after a failed transfer. */
export type Operation = Exclude<keyof Shapes, "discardRemote" | "discardLocal">

/** The activities behind one SFTP client. */
export type Definitions = {
  readonly [Name in keyof Shapes]: WithCleanup<
    PayloadOf<Shapes[Name]["payload"]>,
    Shapes[Name]["success"]["Type"],
    SftpError,
    Shapes[Name]["checkpoint"]["Type"]
  >
}

/** Every operation sends heartbeats as it makes progress, so one timeout fits them all, whatever the file's size. */
const builtIn: CallOptions = { timeouts: { heartbeat: "30 seconds" } }

/** Defines `name.read`, `name.upload` and the rest. */
export const definitionsOf = (name: string, defaults?: CallOptions): Definitions =>
  Object.fromEntries(
    Object.entries<{ payload: PayloadSchema; success: Plain; checkpoint: Plain }>(shapes).map(([operation, shape]) => [
      operation,
      defineActivity(`${name}.${operation}`, {
        ...mergeOptions({ ...builtIn, limit: { name } }, defaults),
        ...shape,
        error: SftpError
      })
    ])
  ) as never
