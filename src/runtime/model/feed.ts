// The feeds of one run share one log of batches. An attempt appends to it, and a reader picks out the values of its feed.
import { memoize } from "effect/Function"
import * as Schema from "effect/Schema"
import { shortHash } from "../../internal/ids.ts"
import type { AttemptTiming, Reason } from "./ActivityError.ts"
import { WorkflowError } from "./WorkflowError.ts"

/** The most bytes that one value may have as JSON, together with the name of its feed. */
export const feedValueLimit = 256 * 1024

/** How many values a step has in each feed, by the feed's name. */
export const FeedCounts = Schema.Array(Schema.Tuple([Schema.String, Schema.Int]))
export type FeedCounts = typeof FeedCounts.Type

/** The stored form of a batch: each value with the name of its feed. Encryption hides a field that is named `value`. */
export const StoredBatch = Schema.Struct({
  value: Schema.Array(Schema.Tuple([Schema.String, Schema.Json])),
  keeps: Schema.optionalKey(FeedCounts)
})

/** Values that one attempt has written. A batch without values says that a retry of the step has begun. */
export interface FeedBatch {
  /** The key of the batch's run. No other run with the same id has that key. */
  readonly run: string
  /** Counts the run's batches from 0, without gaps. */
  readonly number: number
  /** The same for all attempts of a call, and different for each call of the run. */
  readonly step: number
  /** Higher than the number of every earlier attempt of the step, even of an attempt that was handed over or voided. */
  readonly attempt: number
  readonly values: (typeof StoredBatch.Type)["value"]
  /** In a batch without values: the values that were written before the checkpoint from which the retry goes on. */
  readonly keeps?: FeedCounts | undefined
}

/** A batch on its way to the engine. */
export interface NewBatch {
  /** Counts the attempt's batches from 0, so that the engine can recognise a repeat. */
  readonly serial: number
  /** A `StoredBatch` as JSON. */
  readonly text: string
  /**
   * The size of the batch's values, which counts against the limit of the run's feeds. It is 0 for a batch without
   * values.
   */
  readonly bytes: number
}

/**
 * The position of a value in a run's log. `run` is a hash of the run's key, because that key is part of the run's
 * idempotency keys.
 */
export interface FeedPosition {
  readonly run: string
  readonly batch: number
  readonly index: number
}

/** The position of a batch's first value. Readers that share the batch share this too. */
export const positionOf: (batch: FeedBatch) => FeedPosition = memoize(({ number, run }: FeedBatch) => ({
  run: shortHash(run),
  batch: number,
  index: 0
}))

/** A position as the text that a reader keeps. */
export const toOffset = ({ batch, index, run }: FeedPosition): string => `${run}-${batch}-${index}`

/** The opposite of `toOffset`, or `undefined` if the text is no offset. */
export const fromOffset = (offset: string): FeedPosition | undefined => {
  const match = /^([0-9a-f]{16})-(\d{1,9})-(\d{1,9})$/.exec(offset)
  return match ? { run: match[1]!, batch: Number(match[2]), index: Number(match[3]) } : undefined
}

/** The error for an offset that no reader of this run has been given. */
export const unknownOffset = (id: string): WorkflowError => {
  const message =
    "its feeds have no such offset, which may be that of an earlier run with this id. " +
    'Discard what you have read, and read again without "after".'
  return new WorkflowError({ id, reason: { _tag: "Invalid", message } })
}

/** The failure of an attempt whose feed write is refused. A retry would fail in the same way. */
export const feedRefusal = (code: "INVALID_FEED_VALUE" | "FEED_FULL", message: string): Reason => ({
  _tag: "Failed",
  category: "VALIDATION",
  code,
  message
})

/** The failure of an attempt whose values would take its run's feeds to `size` bytes. */
export const feedFull = (size: number, limit: number): Reason =>
  feedRefusal(
    "FEED_FULL",
    `Its values would bring the feeds of its run to ${size} bytes, above the limit of ${limit}. ` +
      "Write less, or go on in another run, such as a child."
  )

/** Whether an attempt may have written to a feed. Only the attempt's own worker can rule that out. */
export const mayHaveFed = (attempt: AttemptTiming & { readonly cause?: Reason }): boolean => {
  const { cause, fed = false, startedAt, worker, workerSeenAt } = attempt
  const isEndedByOthers = worker === undefined || workerSeenAt !== undefined || cause?._tag === "WorkerLost"
  return fed || (startedAt !== undefined && isEndedByOthers)
}
