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
  /** The task of its attempt, and which of that attempt's batches it is. */
  readonly task: number
  readonly serial: number
  /** The size of its values and those of all earlier batches. */
  readonly bytes: number
}

/** A stored batch. */
export interface BatchRow extends BatchHead {
  readonly text: string
}

/**
 * Adds a batch to a run's log. Refused unless the task's token is this one, if the run has ended since the task was made, and if
 * the log would pass `feedLimit`. A batch without values is left out if its step has stored nothing.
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
  /** A run's batches from a number on: the first, and perhaps some more whose values have at most `bytes` together. */
  readonly feedBatches: (key: string, from: number, bytes: number) => Effect.Effect<ReadonlyArray<BatchRow>, StoreError>
}

/** Marks the attempts that still run when their run is resumed. The run's new attempts take their place in its feeds. */
export const retireAttempts = (tables: Tables, key: string): void => {
  for (const task of tables.tasks(key)) if (task.claim !== null) tables.saveTask(Object.assign(task, { dueAt: never }))
}

/** Does what `AppendToFeed` says. */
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
