// The requests that a bucket answers. The SDK adapter and the fake bucket each implement them, and the rest of S3 is
// built on them.
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Metadata, Uploads } from "../transfer/objects/Uploads.ts"
import { FileError } from "../transfer/Volume.ts"

/** What a bucket says of an object. */
export interface ObjectInfo extends Metadata {
  readonly size: number
  readonly modifiedAt: number
  readonly etag: string
}

/** One page of a listing. Its keys and prefixes are whole. */
export interface Page {
  readonly objects: ReadonlyArray<ObjectInfo & { readonly key: string }>
  readonly prefixes: ReadonlyArray<string>
  readonly next: string | undefined
}

/** Gives the next bytes of an object, or `undefined` at its end. */
export type Download = Effect.Effect<Uint8Array | undefined, FileError>

/** One bucket. Its operations take keys. */
export interface Bucket extends Uploads {
  /** Gives `undefined` for an object that is not there. */
  readonly head: (key: string) => Effect.Effect<ObjectInfo | undefined, FileError>
  /** Reads from an offset on. It fails with `SOURCE_CHANGED` unless the object has this ETag. */
  readonly get: (key: string, etag: string, offset: number) => Effect.Effect<Download, FileError, Scope.Scope>
  /** Lists what is directly below a prefix. */
  readonly list: (prefix: string, after: string | undefined) => Effect.Effect<Page, FileError>
  /** Removes an object. If an ETag is given, any other version of the object stays. */
  readonly remove: (key: string, etag: string | undefined) => Effect.Effect<void, FileError>
}

/** The error for an object whose content goes on after its stated size. */
export const longerThanStated = (key: string, size: number): FileError =>
  new FileError({
    category: "UNSUPPORTED",
    code: "PROTOCOL_ERROR",
    path: key,
    message: `The server sent more than the ${size} bytes of ${JSON.stringify(key)}. Some unpack an object that has a Content-Encoding, so have it stored without one.`
  })

/** The error for an object that is no longer the one whose reading has begun. */
export const sourceChanged = (key: string): FileError =>
  new FileError({
    category: "SERVER_ERROR",
    code: "SOURCE_CHANGED",
    path: key,
    message: `${JSON.stringify(key)} changed while it was read.`
  })
