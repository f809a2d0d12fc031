// The statements on an outbox. A row is new, and then either has a turn, or is held behind a refused row of its run.
// Rows do not commit in the order of their numbers, but they get their turns in order, under the lock of one row. So the
// lowest turn in the table says that all before it are settled, which is what a receipt needs.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import { Trace } from "../runtime/model/history.ts"
import type { Receipt } from "../runtime/model/Receipt.ts"
import { StoredStart } from "../runtime/model/StoredStart.ts"
import { prepareTables, turnsOf } from "./schema.ts"

/** What a row asks for. It is stored: add optional keys, and change none. */
export const Request = Schema.Union([
  Schema.TaggedStruct("Start", { ...StoredStart.fields, trace: Schema.optionalKey(Trace) }),
  Schema.TaggedStruct("Signal", { signal: Schema.String, value: Schema.Json, key: Schema.String })
])
export type Request = typeof Request.Type

/** A row as the app adds it. */
export interface NewRow {
  readonly id: string
  /** The id of its run. */
  readonly run: string
  /** A `Request` as JSON, which is encrypted if the engine encrypts. */
  readonly request: string
  /** 1 for a start, and 0 for a signal. */
  readonly starts: number
}

/** A row that has its turn. A change to it does nothing once it has lost that turn. */
export interface Row extends NewRow {
  readonly turn: number
  readonly receipt: Receipt
}

/** A signal that has been refused because its run did not exist. */
export interface Early extends Pick<Row, "id" | "run"> {
  /** When it was refused, and when to look for its run again. */
  readonly refused: number
  readonly recheck: number
}

type Sql<A> = Effect.Effect<A, SqlError>

/** The statements on one outbox. */
export interface Table {
  readonly insert: (row: NewRow) => Sql<unknown>
  /** The rows whose turn it is, in order. Up to `most` have one at a time. `hasMore` is set if new rows may be waiting. */
  readonly due: (most: number) => Sql<{ readonly rows: ReadonlyArray<Row>; readonly hasMore: boolean }>
  /** Removes rows that the engine has taken, and says whether a signal has been waiting for one of them. */
  readonly remove: (rows: ReadonlyArray<Row>) => Sql<boolean>
  /** Marks a row as refused, and says whether it still had its turn. */
  readonly refuse: (row: Row, reason: string, isEarly: boolean) => Sql<boolean>
  readonly refused: Sql<ReadonlyArray<Pick<Row, "id" | "run"> & { readonly reason: string }>>
  /** The early signals whose runs are to be looked for now. */
  readonly early: (most: number) => Sql<ReadonlyArray<Early>>
  readonly postpone: (row: Early, until: number) => Sql<unknown>
  /** Each lets the rows behind a refused one go on, and says whether there was such a row. */
  readonly retry: (id: string) => Sql<boolean>
  readonly discard: (id: string) => Sql<boolean>
}

/** A relay that is paused with the lock loses its connection after this time, so that the others go on. */
const lockTimeout = "5s"

/** After a whole batch of rows that are held, so many more are looked at in one statement. */
const heldAtOnce = 20_000

const sortable = (number: number): string => String(number).padStart(16, "0")

/** Opens an outbox, and makes its tables if they are missing. */
export const openTable = Effect.fnUntraced(function* (sql: SqlClient, name: string): Effect.fn.Return<Table, SqlError> {
  const [table, turns, sender] = [sql.literal(name), sql.literal(turnsOf(name)), yield* prepareTables(sql, name)]
  const isNew = sql`turn IS NULL AND reason IS NULL AND held = 0`
  const hasRows = Effect.map((rows: ReadonlyArray<unknown>) => rows.length > 0)
  const limitPause = sql.onDialectOrElse({
    pg: () => sql`, set_config('idle_in_transaction_session_timeout', ${lockTimeout}, true)`,
    orElse: () => sql``
  })

  /**
   * Takes the lock and the next turn. That keeps up with the clock, so a database from a backup repeats no turn. It is a whole
   * number, or it would not sort as text.
   */
  const locked = <A>(change: (turn: number, now: number) => Sql<A>, settings: Fragment = limitPause): Sql<A> =>
    Effect.flatMap(Effect.map(Clock.currentTimeMillis, Math.floor), (now) => {
      const next = sql<{
        turn: number
      }>`UPDATE ${turns} SET turn = CASE WHEN turn < ${now} THEN ${now} ELSE turn + 1 END
        RETURNING turn ${settings}`
      return sql.withTransaction(Effect.flatMap(next, ([row]) => change(row!.turn, now)))
    })

  /** A start passes the signals that wait for it. */
  const isBehindRefused = sql`(SELECT 1 FROM ${table} AS earlier WHERE earlier.run = own.run AND earlier.number < own.number
    AND earlier.reason IS NOT NULL AND (own.starts = 0 OR earlier.recheck IS NULL) LIMIT 1) IS NOT NULL`
  const firstNew = (count: number): Fragment =>
    sql`number IN (SELECT number FROM ${table} WHERE ${isNew} ORDER BY number LIMIT ${count})`
  const admit = (count: number): Sql<ReadonlyArray<unknown>> =>
    locked(
      Effect.fnUntraced(function* (turn) {
        const rows = yield* sql<{ held: number }>`UPDATE ${table} AS own
          SET held = CASE WHEN ${isBehindRefused} THEN 1 ELSE 0 END,
            turn = CASE WHEN ${isBehindRefused} THEN NULL ELSE CAST(${turn} AS double precision) END
          WHERE ${firstNew(count)} RETURNING held`
        if (rows.length === count && rows.every(({ held }) => Number(held) === 1))
          yield* sql`UPDATE ${table} AS own SET held = 1 WHERE ${firstNew(heldAtOnce)} AND ${isBehindRefused}`
        return rows
      })
    )

  const due: Table["due"] = Effect.fnUntraced(function* (most) {
    const [counts] = yield* sql<Record<"ready" | "waiting", number>>`SELECT
      (SELECT CAST(count(*) AS integer) FROM (SELECT 1 FROM ${table} WHERE turn IS NOT NULL ORDER BY turn LIMIT ${most}) AS some_rows) AS ready,
      coalesce((SELECT 1 FROM ${table} WHERE ${isNew} ORDER BY number LIMIT 1), 0) AS waiting`
    const [ready, waiting] = [Number(counts!.ready), Number(counts!.waiting)]
    if (ready + waiting === 0) return { rows: [], hasMore: false }
    const admitted = waiting > 0 && ready < most ? (yield* admit(most - ready)).length : 0
    const found = yield* sql<Omit<Row, "receipt"> & { place: number }>`
      SELECT id, run, request, starts, turn, CAST(number AS double precision) AS place FROM ${table}
      WHERE turn IS NOT NULL ORDER BY turn, number LIMIT ${most}`
    const rows = found.map(({ place, ...row }): Row => {
      const number = `${sortable(row.turn)}.${sortable(place)}.${row.id}`
      return { ...row, receipt: { sender, number, settledBelow: sortable(found[0]!.turn), at: row.turn } }
    })
    return { rows, hasMore: ready + admitted >= most }
  })

  const remove: Table["remove"] = Effect.fnUntraced(function* (rows) {
    const started = rows.flatMap(({ run, starts }) => (Number(starts) === 1 ? run : []))
    const wasAwaited =
      started.length > 0 &&
      (yield* hasRows(sql`UPDATE ${table} SET recheck = CASE WHEN recheck > 0 THEN 0 ELSE recheck - 1 END
        WHERE run IN ${sql.in(started)} AND reason IS NOT NULL AND recheck IS NOT NULL RETURNING id`))
    for (const [turn, own] of Map.groupBy(rows, (row) => row.turn))
      yield* sql`DELETE FROM ${table} WHERE turn = ${turn} AND id IN ${sql.in(own.map(({ id }) => id))}`
    return wasAwaited
  })

  /** The rows of its run that were to follow it lose their turns. None of them has been sent. */
  const refuse: Table["refuse"] = ({ id, run, turn }, reason, isEarly) =>
    locked(
      Effect.fnUntraced(function* (_, now) {
        const isRefused = yield* hasRows(sql`UPDATE ${table} SET turn = NULL, reason = ${reason}, refused = ${now},
          recheck = ${isEarly ? sql`${now}` : sql`NULL`} WHERE id = ${id} AND turn = ${turn} RETURNING id`)
        if (isRefused)
          yield* sql`UPDATE ${table} SET turn = NULL WHERE run = ${run} AND turn >= ${turn}
            AND (turn > ${turn} OR number > (SELECT number FROM ${table} WHERE id = ${id}))`
        return isRefused
      })
    )

  /** It may run in the app's own transaction, whose settings it leaves alone. */
  const settle = (change: Sql<ReadonlyArray<{ readonly run: string }>>): Sql<boolean> => {
    const release = ({ run }: { readonly run: string }) =>
      sql`UPDATE ${table} SET held = 0 WHERE run = ${run} AND held = 1`
    return locked(() => hasRows(Effect.flatMap(change, Effect.forEach(release))), sql``)
  }

  return {
    insert: ({ id, request, run, starts }) =>
      sql`INSERT INTO ${table} (id, run, request, starts) VALUES (${id}, ${run}, ${request}, ${starts})`,
    due,
    remove,
    refuse,
    refused: sql`SELECT id, run, reason FROM ${table} WHERE reason IS NOT NULL ORDER BY number`,
    early: (most) =>
      Effect.flatMap(
        Clock.currentTimeMillis,
        (now) =>
          sql<Early>`SELECT id, run, refused, recheck FROM ${table} WHERE recheck <= ${now} ORDER BY recheck LIMIT ${most}`
      ),
    postpone: ({ id, recheck }, until) =>
      sql`UPDATE ${table} SET recheck = ${until} WHERE id = ${id} AND recheck = ${recheck}`,
    retry: (id) =>
      settle(sql`UPDATE ${table} SET reason = NULL, refused = NULL, recheck = NULL
        WHERE id = ${id} AND reason IS NOT NULL RETURNING run`),
    discard: (id) => settle(sql`DELETE FROM ${table} WHERE id = ${id} AND reason IS NOT NULL RETURNING run`)
  }
})
