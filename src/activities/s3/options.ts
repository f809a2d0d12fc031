import type * as Stream from "effect/Stream"
import type { CallOptions } from "../../runtime/model/definition.ts"
import type { DeliveryOptions } from "../transfer/calls.ts"
import type { RemoteFile } from "../transfer/RemoteFile.ts"

/** How an object is put in place. */
export interface PutOptions extends CallOptions, Pick<DeliveryOptions, "overwrite" | "doneFile"> {}

/** Options of `upload`. */
export interface UploadOptions<E = never> extends PutOptions {
  /** A path on the worker that runs the call, or another client's `file`. */
  readonly from: string | RemoteFile<E>
  /** The object's key. */
  readonly to: string
  /** `false` has every retry start from the first byte. */
  readonly resume?: boolean | undefined
}

/** Options of `write`. */
export interface WriteOptions extends PutOptions {
  /** The object's key. */
  readonly path: string
  /** Text goes as UTF-8. */
  readonly content: string | Uint8Array
}

/** Options of `writeStream`. */
export interface WriteStreamOptions<E, R> extends PutOptions {
  /** The object's key. */
  readonly path: string
  /** A Stream gets one try, since it may not give its bytes again. With `() => stream` a retry starts over. */
  readonly content: Stream.Stream<Uint8Array, E, R> | (() => Stream.Stream<Uint8Array, E, R>)
}
