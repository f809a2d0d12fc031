import type * as Schema from "effect/Schema"
import type { Category } from "../../policy/category.ts"
import type { CallOptions } from "../../runtime/model/definition.ts"
import type { Secret } from "../secret.ts"
import type { DeliveryOptions } from "../transfer/calls.ts"

/** A value in a path, a query or a form. A `Date` goes in ISO form. */
export type Value = string | number | bigint | boolean | Date

/** A list repeats its name, and `undefined` leaves it out. */
export type Fields = Readonly<Record<string, Value | ReadonlyArray<Value> | undefined>>

/** A file in a multipart body: from memory, or from a path on the worker. */
export type FilePart = { readonly filename?: string | undefined; readonly contentType?: string | undefined } & (
  | { readonly content: string | Uint8Array }
  | { readonly file: string }
)

/** What any request may have. */
export interface RequestOptions extends CallOptions {
  /** The values for the `{name}` places in the URL. Each stays within its segment. */
  readonly path?: Readonly<Record<string, Value>> | undefined
  readonly query?: Fields | undefined
  /** A workflow stores these, so there it refuses credentials. Those belong to the handler. */
  readonly headers?: Readonly<Record<string, Secret | undefined>> | undefined
  /** Gives statuses another category: `{ 409: "SERVER_ERROR" }` has a conflict retried. */
  readonly statuses?: Readonly<Record<number, Category>> | undefined
}

/** Options of the verbs. At most one of `body`, `form` and `multipart` may be given. */
export interface VerbOptions extends RequestOptions {
  /** A string goes as text, a `Uint8Array` as bytes, and anything else as JSON, with a `bigint` as a number. */
  readonly body?: unknown
  readonly form?: Fields | undefined
  readonly multipart?:
    | Readonly<Record<string, Value | FilePart | ReadonlyArray<Value | FilePart> | undefined>>
    | undefined
  /** Statuses that count as a success, as well as 200 to 299. */
  readonly accept?: ReadonlyArray<number> | undefined
  /** Reads the reply as JSON and decodes it. For a status in `accept`, `body` is `undefined`: see `acceptedBody`. */
  readonly schema?: Schema.Codec<unknown, unknown> | undefined
  /** How to read the reply. By default its content type decides. */
  readonly as?: "json" | "text" | "bytes" | undefined
  /** The longest reply, 16 MiB by default. In a workflow, the limit of 2 MiB on a result applies too. */
  readonly maxBytes?: number | undefined
}

/** Options of `download`. */
export interface DownloadOptions extends RequestOptions, DeliveryOptions {
  /** A path on the worker that runs the call. If it ends in `.gz` or `.tgz`, a gzip `Content-Encoding` is kept. */
  readonly to: string
}
