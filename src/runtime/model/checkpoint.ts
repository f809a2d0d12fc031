// A stored checkpoint is its own JSON. If its attempt has made inner calls or written to a feed, it is wrapped together with
// their keys and records and the counts of those values, so that these can never be stored apart.
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type { FeedCounts } from "./feed.ts"

/** An inner call's fingerprint, and what tells its key from those of equal calls. */
export type InnerCall = readonly [fingerprint: string, ordinal: string]

/** The keys that an attempt's inner calls had taken at its checkpoint. */
export type TakenKeys = {
  /** How often `counts` has been started afresh. */
  readonly generation: number
  /** How many keys each fingerprint has taken. */
  readonly counts: Readonly<Record<string, number>>
  /** The calls that the checkpoint does not cover. An equal call takes such a key again. */
  readonly open: ReadonlyArray<InnerCall>
  /** The fingerprints of the first calls after the checkpoint. */
  readonly next: ReadonlyArray<string>
}

/** How far an inner call has come that must not be made twice, such as an upload: its checkpoint, or else its result. */
export type InnerRecord = {
  /** What the call is about, so that a call which undoes it can find it. */
  readonly subject: string
  readonly checkpoint?: Schema.Json
  readonly result?: Schema.Json
}

/** The records of an attempt's inner calls, by a hash of their keys. */
export type InnerRecords = Readonly<Record<string, InnerRecord>>

/** The feed values that a checkpoint covers. A later call may take the checkpoint over, and has none of them. */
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
