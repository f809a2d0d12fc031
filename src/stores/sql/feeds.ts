// The logs of feeds in a database.
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type { Fragment } from "effect/sql/Statement"
import * as Struct from "effect/Struct"
import {
  type AppendToFeed,
  type BatchHead,
  batchesInPage,
  type BatchRow,
  type FeedTables,
  type StoredFeeds
} from "../../runtime/engine/store/feeds.ts"
import { integer, text } from "./columns.ts"
import type { Dialect } from "./Dialect.ts"
import { late, prepare } from "./prepared.ts"
import { columnList, rowsAsSelect } from "./selects.ts"
import * as Tables from "./tables.ts"

type Range = Parameters<StoredFeeds["feedBatches"]>

const stepOfWrite = {
  key: text((write: AppendToFeed) => write.key),
  call: integer((write: AppendToFeed) => write.step)
}

/** SQL for the number of feed batches of the run whose key is in the column `key`. It is null if there are none. */
export const countBatches = ({ sql, table }: Dialect, key: string): Fragment =>
  sql`(SELECT number + 1 FROM ${table("feed_batches")} WHERE run = ${sql.literal(key)} ORDER BY number DESC LIMIT 1)`

/** For each write, reads the last batch of its run and the last batch of its step. The runs must already be locked. */
export const selectLastBatches = memoize((dialect: Dialect) => {
  const { isServer, sql, table } = dialect
  const given = rowsAsSelect(dialect, stepOfWrite, (writes: ReadonlyArray<AppendToFeed>) => writes)
  const head = columnList(dialect, Struct.omit(Tables.all.feed_batches, ["text"]))
  const last = (condition: string): Fragment => {
    const rows = sql`FROM ${table("feed_batches")} WHERE run = given.key ${sql.literal(condition)} ORDER BY number DESC LIMIT 1`
    return isServer
      ? sql`SELECT ${head} FROM given CROSS JOIN LATERAL (SELECT ${head} ${rows}) AS found`
      : sql`SELECT ${head} FROM given CROSS JOIN ${table("feed_batches")} WHERE run = given.key AND number = (SELECT number ${rows})`
  }
  return prepare<ReadonlyArray<AppendToFeed>, BatchHead>(
    dialect,
    sql`WITH given AS (${given}) ${last("")} UNION ALL ${last("AND step = given.call")}`
  )
})

/** The last batches that a transaction has read, and the batches that its writes add. */
export class FeedChanges implements FeedTables {
  readonly added: Array<BatchRow> = []
  readonly #known: Array<BatchHead>

  constructor(found: ReadonlyArray<BatchHead> = []) {
    this.#known = found.toSorted((a, b) => a.number - b.number)
  }

  last(run: string): BatchHead | undefined {
    return this.#known.findLast((batch) => batch.run === run)
  }

  lastOfStep(run: string, step: number): BatchHead | undefined {
    return this.#known.findLast((batch) => batch.run === run && batch.step === step)
  }

  add(batch: BatchRow): void {
    this.#known.push(batch)
    this.added.push(batch)
  }
}

/** The part of a database's store that reads the logs. */
export const feedMethods = (dialect: Dialect): StoredFeeds => {
  const { sql, table } = dialect
  const [key, from, bytes] = [0, 1, 2].map((index) => late<Range>((range) => range[index]))
  const end = late<Range>(([, first]) => first + batchesInPage)
  const rows = sql`FROM ${table("feed_batches")} WHERE run = ${key}`
  const page = prepare<Range, BatchRow>(
    dialect,
    sql`SELECT * ${rows} AND number >= ${from} AND number < ${end}
      AND bytes <= (SELECT bytes ${rows} AND number = ${from}) + ${bytes} ORDER BY number`
  )
  return {
    feedBatches: (...range) =>
      Effect.map(dialect.read({ rows: page(range) }), (found) => found.rows.map((row) => ({ ...row })))
  }
}
