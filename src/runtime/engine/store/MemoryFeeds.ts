import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { Mutable } from "effect/Types"
import { type BatchHead, batchesInPage, type BatchRow, type FeedTables, type StoredFeeds } from "./feeds.ts"

/** The feed logs of the memory store. */
export class MemoryFeeds implements FeedTables {
  /** Each run's log, by run key. */
  readonly logs = new Map<string, Array<Mutable<BatchRow>>>()

  readonly methods: StoredFeeds = {
    feedBatches: (key, from, bytes) =>
      Effect.sync(() => {
        const rows = this.logs.get(key)?.slice(from, from + batchesInPage) ?? []
        return Arr.takeWhile(rows, (row) => row.bytes <= rows[0]!.bytes + bytes).map((row) => ({ ...row }))
      })
  }

  last(run: string): BatchHead | undefined {
    return this.logs.get(run)?.at(-1)
  }

  lastOfStep(run: string, step: number): BatchHead | undefined {
    return this.logs.get(run)?.findLast((batch) => batch.step === step)
  }

  add(batch: BatchRow): void {
    const log = this.logs.get(batch.run) ?? []
    log.push({ ...batch })
    this.logs.set(batch.run, log)
  }
}
