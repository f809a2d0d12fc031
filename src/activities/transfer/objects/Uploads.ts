// An object store has no rename. A multipart upload stands for the temporary file, and its completion for the rename.
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { FileError } from "../Volume.ts"

/** A multipart upload, as a transfer's checkpoint has it. */
export const Upload = Schema.Struct({
  id: Schema.String,
  /** A value for the object's metadata, by which a retry recognises the object as its own delivery. */
  mark: Schema.String,
  /**
   * The id of a second, empty upload. A server that has lost or expired the real upload has lost the witness too. So if
   * the real upload is gone and the witness remains, the real upload was completed.
   */
  witness: Schema.optionalKey(Schema.String),
  /** How many parts are stored without a gap. */
  parts: Schema.Int,
  /** The CRC-32 of their ETags. The server lists the ETags themselves, which would not fit into a checkpoint. */
  etags: Schema.Int,
  /** The CRC-32 of the last bytes of those parts, which a resumed source has to give again. */
  tail: Schema.Int
})
export type Upload = typeof Upload.Type

/** What we store with an object. */
export interface Metadata {
  readonly mark?: string | undefined
  /** The version of the file that the object is a moved copy of. */
  readonly copyOf?: string | undefined
}

/** One part of an upload. `beat` is run as its bytes go out. */
export interface Part {
  readonly number: number
  readonly bytes: Uint8Array
  readonly beat: Effect.Effect<void>
}

/** How an object store is written to. A request for an upload that is gone fails with `NO_SUCH_UPLOAD`. */
export interface Uploads {
  /** Whether the server is known to refuse a write to a taken name when it is asked to. */
  readonly honoursConditions: boolean
  /** Gives the id of a new upload. */
  readonly begin: (path: string, metadata: Metadata) => Effect.Effect<string, FileError>
  /** Gives the part's ETag. */
  readonly putPart: (path: string, id: string, part: Part) => Effect.Effect<string, FileError>
  /** The ETags of the parts from the first up to a gap. */
  readonly listParts: (path: string, id: string) => Effect.Effect<ReadonlyArray<string>, FileError>
  readonly complete: (
    path: string,
    id: string,
    etags: ReadonlyArray<string>,
    overwrite: boolean
  ) => Effect.Effect<void, FileError>
  readonly abort: (path: string, id: string) => Effect.Effect<void, FileError>
  /** Makes an empty object in one request. */
  readonly putEmpty: (path: string, metadata: Metadata, overwrite: boolean) => Effect.Effect<void, FileError>
}

/** Whether an error says that an upload has been completed, aborted or lost. */
export const isUploadGone = ({ code }: FileError): boolean => code === "NO_SUCH_UPLOAD"
