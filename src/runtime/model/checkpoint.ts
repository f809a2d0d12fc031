// A checkpoint is stored as its own JSON. If its attempt has made inner calls or written to a feed, the checkpoint is
// wrapped together with the calls' keys and records and the feeds' counts, so that they are always stored in one write.
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type { FeedCounts } from "./feed.ts"

/** An inner call's fingerprint, and the ordinal that tells its key from the keys of equal calls. */
export type InnerCall = readonly [fingerprint: string, ordinal: string]

/** The keys that an attempt's inner calls had taken at its checkpoint. */
export type TakenKeys = {
  /** How often `counts` has been cleared. */
  readonly generation: number
  /** How many keys each fingerprint has taken. */
  readonly counts: Readonly<Record<string, number>>
  /** The calls that the checkpoint does not cover. An equal call takes such a key again. */
  readonly open: ReadonlyArray<InnerCall>
  /** The fingerprints of the first calls after the checkpoint. */
  readonly next: ReadonlyArray<string>
}

/** The progress of an inner call that must not be made twice, such as an upload: its checkpoint, or else its result. */
export type InnerRecord = {
  /** Names what the call has created or changed, so that a call which undoes that work can find the record. */
  readonly subject: string
  readonly checkpoint?: Schema.Json
  readonly result?: Schema.Json
  /** The size of a stream's content, once the call has read all of it. */
  readonly size?: number
}

/** The records of an attempt's inner calls, by a hash of their keys. */
export type InnerRecords = Readonly<Record<string, InnerRecord>>

/**
 * The feed values that a checkpoint covers. They belong to `call`, and not to a later call that takes the checkpoint
 * over.
 */
export type Fed = { readonly call: number; readonly counts: FeedCounts }

const [keysField, recordsField, fedField] = ["$innerKeys", "$innerRecords", "$fed"] as const

/** The stored form of a checkpoint. An attempt that has records may have no checkpoint of its own. */
export const wrapCheckpoint = (
  value: Schema.Json | undefined,
  keys: TakenKeys | undefined,
  records: InnerRecords | undefined,
  fed?: Fed
): Schema.Json | undefined =>
  keys === undefined && records === undefined && fed === undefined
    ? value
    : {
        ...(value !== undefined && { value }),
        ...(keys && { [keysField]: keys }),
        ...(records && { [recordsField]: records }),
        ...(fed && { [fedField]: fed })
      }

/** The opposite of `wrapCheckpoint`. */
export const unwrapCheckpoint = <A>(
  stored: A
): {
  readonly value: A | undefined
  readonly keys?: TakenKeys
  readonly records?: InnerRecords
  readonly fed?: Fed
} => {
  if (
    !Predicate.hasProperty(stored, keysField) &&
    !Predicate.hasProperty(stored, recordsField) &&
    !Predicate.hasProperty(stored, fedField)
  )
    return { value: stored }
  const {
    value,
    [keysField]: keys,
    [recordsField]: records,
    [fedField]: fed
  } = stored as { value?: A; [keysField]?: TakenKeys; [recordsField]?: InnerRecords; [fedField]?: Fed }
  return { value, ...(keys && { keys }), ...(records && { records }), ...(fed && { fed }) }
}
