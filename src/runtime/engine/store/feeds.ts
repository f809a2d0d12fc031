// The log that a run's feeds share. A write locks its run and numbers its batch, so batches become visible in order.
import type * as Effect from "effect/Effect"
import { never } from "../../decider/suspicion.ts"
import type { NewBatch } from "../../model/feed.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { RunState, Tables } from "./Tables.ts"

/** The most bytes that the values of one run's feeds may have together. */
export const feedLimit = 64 * 2 ** 20

/** The most batches that one read gives. */
export const batchesInPage = 1000

/** What is stored beside the values of a batch. */
export interface BatchHead {
  readonly run: string
  /** Counts the run's batches from 0. */
  readonly number: number
  readonly step: number
  readonly attempt: number
  /** The task of the attempt that wrote the batch, and the batch's number within that attempt. They reveal a repeat. */
  readonly task: number
  readonly serial: number
  /** The total size of the values in this batch and in all earlier batches. */
  readonly bytes: number
}

/** A stored batch. */
export interface BatchRow extends BatchHead {
  readonly text: string
}

/**
 * Adds a batch to a run's log. It is refused if the task has another token, if the run has ended since the task was
 * created, or if the log would exceed `feedLimit`. A batch without values marks a retry, and is left out if its step
 * has stored nothing.
 */
export interface AppendToFeed extends NewBatch {
  readonly _tag: "AppendToFeed"
  readonly key: string
  readonly id: number
  readonly token: string
  readonly step: number
  /** The attempt's number. It is raised if an earlier attempt of the step has stored a batch under that number. */
  readonly attempt: number
}

/** The logs of a store, as a batch of writes sees them. */
export interface FeedTables {
  last(run: string): BatchHead | undefined
  lastOfStep(run: string, step: number): BatchHead | undefined
  add(batch: BatchRow): void
}

/** How a store gives access to the logs. */
export interface StoredFeeds {
  /** Reads a run's batch number `from`, and perhaps further batches whose values total at most `bytes`. */
  readonly feedBatches: (key: string, from: number, bytes: number) => Effect.Effect<ReadonlyArray<BatchRow>, StoreError>
}

/**
 * Marks the attempts that are still running when their run is resumed, so that they can no longer write to its feeds.
 */
export const retireAttempts = (tables: Tables, key: string): void => {
  for (const task of tables.tasks(key)) if (task.claim !== null) tables.saveTask(Object.assign(task, { dueAt: never }))
}

/** Applies an `AppendToFeed`. */
export const appendToFeed = (tables: Tables, { row }: RunState, write: AppendToFeed): boolean => {
  const { id, key, serial, step, text } = write
  const [last, ofStep, task] = [tables.feeds.last(key), tables.feeds.lastOfStep(key, step), tables.task(key, id)]
  if (row.endedAt !== null || task?.claim?.token !== write.token || task.dueAt === never) return false
  if (ofStep?.task === id && ofStep.serial >= serial) return true
  if (write.bytes === 0 && ofStep === undefined) return true
  const bytes = (last?.bytes ?? 0) + write.bytes
  if (bytes > feedLimit) return false
  const attempt = ofStep?.task === id ? ofStep.attempt : Math.max(write.attempt, (ofStep?.attempt ?? 0) + 1)
  tables.feeds.add({ run: key, number: (last?.number ?? -1) + 1, step, attempt, task: id, serial, bytes, text })
  tables.notify({ _tag: "Fed", key })
  return true
}
