// A file that one client reads and another sends on, with no disk between them.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { defineActivity, type Executor, type WithCleanup } from "../../runtime/model/activity.ts"
import type { ActivityError } from "../../runtime/model/ActivityError.ts"
import type { RestError } from "../../runtime/model/ServiceErrors.ts"
import { activityName } from "../activityName.ts"
import { tenantField } from "../tenants.ts"
import type { Source } from "./sources.ts"
import type { FileError } from "./Volume.ts"

/** A client's name, and where the file is: a `Location` for SFTP, and a `Request` for REST. */
export const FileAddress = Schema.Struct({ client: Schema.String, location: Schema.Json, ...tenantField })
export type FileAddress = typeof FileAddress.Type

/** A file on an SFTP server, in a bucket or behind a URL, as `file` gives it. It is read only by the call that it is passed to. */
export interface RemoteFile<out E = never> {
  /** Read only by the call that receives this file. The address is not part of the public API. */
  readonly address: Effect.Effect<FileAddress, E>
}

/** The Schema of a value that is passed within one process, and never stored. */
export const inProcess = <A>(): Schema.Codec<A, unknown> => Schema.Unknown as unknown as Schema.Codec<A, unknown>

/** The transfer that reads a file. `beat` keeps its attempt alive, and `to` is the name that the copy will have. */
export interface Reader {
  readonly beat: Effect.Effect<void>
  readonly to: string
}

/** Makes the source of a file. */
export type Opener = (reader: Reader) => Source<FileError | RestError>

/**
 * Defines the activity `name/file`. Another client's handler on the same worker calls it to read this client's files.
 */
export const defineFile = (name: string): WithCleanup<FileAddress, Opener, never> =>
  defineActivity(activityName(name, "file"), { payload: FileAddress, success: inProcess<Opener>() })

const definitions = new Map<string, ReturnType<typeof defineFile>>()

/** The source of a file, for a handler. */
export const sourceAt = (
  address: FileAddress,
  reader: Reader
): Effect.Effect<Source<FileError | RestError>, ActivityError, Executor> => {
  const { client } = address
  if (!definitions.has(client)) definitions.set(client, defineFile(client))
  return Effect.map(definitions.get(client)!.execute(address), (open) => open(reader))
}
