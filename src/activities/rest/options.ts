import type * as Schema from "effect/Schema"
import type { Category } from "../../policy/category.ts"
import type { CallOptions } from "../../runtime/model/definition.ts"
import type { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { Secret } from "../secret.ts"
import type { DeliveryOptions } from "../transfer/calls.ts"
import type { RemoteFile } from "../transfer/RemoteFile.ts"
import type { ChecksumOption } from "../transfer/results.ts"
import type { Reply } from "./reply.ts"

/** A value in a path, a query or a form. A `Date` goes in ISO form. */
export type Value = string | number | bigint | boolean | Date

/** A list repeats its name, and `undefined` leaves it out. */
export type Fields = Readonly<Record<string, Value | ReadonlyArray<Value> | undefined>>

/** A file in a multipart body: from memory, or from a path on the worker. */
export type FilePart = { readonly filename?: string | undefined; readonly contentType?: string | undefined } & (
  | { readonly content: string | Uint8Array }
  | { readonly file: string }
)

/** The defaults of a client's activities, and what is known of its API. */
export interface ClientOptions extends CallOptions {
  /**
   * Says that the API acts once on requests with the same idempotency key. A POST or a PATCH is then also retried after
   * a timeout, a reset, a 500, a 502 or a 504. Otherwise it fails with `OUTCOME_UNKNOWN`. A policy may instead list the
   * one failure to repeat after, such as `502`, in `retryableErrorCodes`. A call's own `idempotencyKey` or
   * `Idempotency-Key` header allows a repeat too.
   */
  readonly honoursIdempotencyKeys?: boolean | undefined
}

/** What any request may have. */
export interface RequestOptions extends CallOptions {
  /** The values for the `{name}` places in the URL. Each stays within its segment. `.`, `..`, an empty and an unused one are refused. */
  readonly path?: Readonly<Record<string, Value>> | undefined
  /** A list repeats its name. */
  readonly query?: Fields | undefined
  /**
   * A workflow stores a call's headers, so it refuses credentials here with `SECRET_IN_WORKFLOW`. It does the same in
   * `query`, `form`, `multipart` and `path`.
   */
  readonly headers?: Readonly<Record<string, Secret | undefined>> | undefined
  /** Gives statuses another category: `{ 409: "SERVER_ERROR" }` has a conflict retried. */
  readonly statuses?: Readonly<Record<number, Category>> | undefined
}

/** Options of `file`. */
export type FileOptions = Pick<RequestOptions, "path" | "query" | "headers" | "statuses">

/** Options of the verbs. At most one of `body`, `form`, `multipart` and `file` may be given. */
export interface VerbOptions extends RequestOptions {
  /**
   * A string goes as text, a `Uint8Array` as bytes, and anything else as JSON, with a `bigint` as a number. A value
   * that would change on its way is refused, such as `NaN`, a `Map`, a function, or a `number` beyond 2^53.
   */
  readonly body?: unknown
  /** Fields to send URL-encoded. */
  readonly form?: Fields | undefined
  /** Fields and files. A `{ file }` is a path on the worker, of up to 256 MiB. */
  readonly multipart?:
    | Readonly<Record<string, Value | FilePart | ReadonlyArray<Value | FilePart> | undefined>>
    | undefined
  /** A path on the worker, or another client's `file`. It is streamed, under a heartbeat timeout in place of `startToClose`. */
  readonly file?: string | RemoteFile<RestError> | undefined
  /** Statuses that count as a success, as well as 200 to 299. */
  readonly accept?: ReadonlyArray<number> | undefined
  /**
   * Reads the reply as JSON and decodes it. For a status in `accept`, `body` is `undefined`: see `acceptedBody`. The
   * caller does the decoding, so a body that fails its Schema never repeats the request.
   *
   * An integer that a number would round is kept exact. With no Schema or `Schema.Unknown` it is a `bigint`.
   * `Schema.BigInt` also takes a small integer, and `Schema.String` gives the digits of a large one only. A number
   * Schema, `Schema.Json` or a union's member that would drop the integer fails with `INVALID_REPLY`.
   */
  readonly schema?: Schema.Codec<unknown, unknown> | undefined
  /**
   * How to read the reply. By default its content type decides. A binary type such as `application/pdf` comes as bytes,
   * and so does a reply with no type that is not UTF-8. Text is decoded in its declared charset, or as UTF-8, and
   * invalid text fails with `NOT_TEXT`. `gzip`, `deflate` and `br` are decompressed, and `zstd` fails with
   * `UNKNOWN_ENCODING`.
   */
  readonly as?: "json" | "text" | "bytes" | undefined
  /** The longest reply, 16 MiB by default. In a workflow, the limit of 2 MiB on a result applies too. */
  readonly maxBytes?: number | undefined
}

/** Options of `download`. */
export interface DownloadOptions extends RequestOptions, DeliveryOptions, ChecksumOption {
  /**
   * A path on the worker that runs the call. A reply with a `Content-Encoding` is saved decompressed, but stays a gzip
   * file if the path ends in `.gz`, `.gzip`, `.tgz` or `.svgz`.
   */
  readonly to: string
}

/** Where the next page is. `query` and `path` are added to those of the first page, or to `url`. */
export interface NextPage extends Pick<RequestOptions, "path" | "query"> {
  /** Resolved against the page that named it, as a browser would. The rules for redirects apply. */
  readonly url?: string | undefined
  /**
   * For a POST: fields that replace those of the first page's body, where `undefined` removes one. Nested objects are not
   * merged. With a `url`, it is the whole body.
   */
  readonly body?: Readonly<Record<string, unknown>> | undefined
}

/** Options of `pages`. The activity options apply to each page. */
export interface PagesOptions<A> extends RequestOptions, Pick<VerbOptions, "body" | "maxBytes"> {
  /** `"GET"` by default. A POST for a page counts as a read, so it is retried as a GET is. */
  readonly method?: "GET" | "POST" | undefined
  readonly schema?: Schema.Codec<A, unknown> | undefined
  /**
   * A function gives the next page, or nothing after the last. `"link"` follows the `rel="next"` of the `Link` header,
   * and fails with `BAD_LINK` if that is malformed or leads to another origin.
   */
  readonly next: "link" | ((reply: Reply<NoInfer<A>>) => NextPage | undefined | null | false)
  /** The `cursor` of the last page that was dealt with. */
  readonly from?: string | undefined
  /**
   * How many pages in a row may bring no new rows before paging fails with `PAGE_LOOP`, 250 by default. A page's rows
   * are the lists in its JSON, or its whole body if it has none.
   */
  readonly maxEmptyPages?: number | undefined
}

/** One page. */
export interface Page<A> extends Reply<A> {
  /**
   * Pass this cursor as `from` to continue after this page. The last page's cursor gives an empty Stream. A cursor
   * holds no credential from the query of the call or the handler.
   */
  readonly cursor: string
}
