// What a transfer gives, and the options that add to that.
import * as Schema from "effect/Schema"
import { Path } from "./Volume.ts"

/** Where the receiver of a file puts its answer, as `waitFor` takes it: a file, or a folder and a glob. */
export const ReplyPlace = Schema.Struct({ path: Path, pattern: Schema.optionalKey(Schema.String) })
export type ReplyPlace = typeof ReplyPlace.Type

/** The server's time of the newest reply that was there before a delivery, or `null` if there was none. */
export const LastReplyAt = Schema.NullOr(Schema.Finite)

/** The result of a delivery with the option `reply`, which `waitFor` takes as `newerThan`. */
export const Sent = Schema.Struct({ reply: Schema.Struct({ ...ReplyPlace.fields, lastAt: LastReplyAt }) })
export type Sent = typeof Sent.Type

/** What a transfer gives: the size of the whole file, and whatever `checksum` and `reply` have asked for. */
export const Transferred = Schema.Struct({
  bytes: Schema.Finite,
  sha256: Schema.optionalKey(Schema.String),
  reply: Schema.optionalKey(Sent.fields.reply)
})
export type Transferred = typeof Transferred.Type

/** The option that asks for a checksum. */
export interface ChecksumOption<Sum extends boolean = boolean> {
  /** Adds `sha256` to the result: the SHA-256 of the delivered bytes, in hex. */
  readonly checksum?: Sum | undefined
}

/** The option that prepares for `waitFor` with `newerThan`. */
export interface ReplyOption<Reply extends ReplyPlace | undefined = ReplyPlace | undefined> {
  /**
   * Where the receiver will answer. The replies that are there just before the delivery are noted in the result, so that
   * `waitFor` with `newerThan` can pass over them. If there is one, the delivery waits for the server's next second.
   */
  readonly reply?: Reply
}

/** A result, with the fields that its call's options have asked for. */
export type ResultOf<Result, Sum, Reply = undefined> = Result &
  ([Sum] extends [true] ? { readonly sha256: string } : unknown) &
  ([Reply] extends [ReplyPlace] ? Sent : unknown)
