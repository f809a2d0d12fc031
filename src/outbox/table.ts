// The statements on an outbox: the app's statements, which may run in its transactions, and the relays' statements.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import { mostReported, type OutboxReport } from "../runtime/contract/outboxes.ts"
import { qualified, readCommittedOn, type Sql } from "./appTables.ts"
import { type Admission, isNew, makeRounds, retryWhere, type Rounds } from "./rounds.ts"
import type { NewRow, ReadyRow, Row } from "./rows.ts"
import { indexed, prepareTables } from "./schema.ts"
import { type Statement, toInsert } from "./statement.ts"
import { type Reader, requestOfRow } from "./values.ts"

/** The statements on one outbox. */
export interface Table {
  readonly insert: (row: NewRow) => Sql<unknown>
  /** The statement that adds some rows. `stored` is the time to record in them. */
  readonly statement: (rows: ReadonlyArray<NewRow>, stored: number) => Statement
  readonly refused: Sql<ReadonlyArray<Pick<Row, "id" | "run"> & { readonly reason: string }>>
  /**
   * `retry` and `discard` give a refused row a verdict, which the next round carries out. They return whether the row
   * exists.
   */
  readonly retry: (id: string) => Sql<boolean>
  readonly discard: (id: string) => Sql<boolean>
  /**
   * The ready rows, in order. Up to `most` rows are ready at a time. Rows refused for a key that `reader` has are
   * retried.
   */
  readonly due: (most: number, reader?: Reader) => Sql<Admission & { readonly rows: ReadonlyArray<ReadyRow> }>
  /** Removes rows that the engine has taken. */
  readonly remove: (rows: ReadonlyArray<Row>) => Sql<unknown>
  readonly refuse: Rounds["refuse"]
  readonly countStuck: () => Sql<Omit<OutboxReport, "at">>
}

const sortable = (number: number): string => String(number).padStart(16, "0")

const hasRows = Effect.map((rows: ReadonlyArray<unknown>) => rows.length > 0)

/** When each open transaction stored its first row. Its later rows count as stored at the same time. */
const firstStored = new WeakMap<object, number>()

/** Opens an outbox, and makes its tables if they are missing. */
export const openTable = Effect.fnUntraced(function* (sql: SqlClient, name: string): Effect.fn.Return<Table, SqlError> {
  const [location, fullName] = [yield* prepareTables(sql, name), yield* qualified(sql, name)]
  const table = sql.literal(fullName)
  const rounds = makeRounds(sql, name, location)
  const asRelay = yield* readCommittedOn(sql)
  const isListed = sql`reason IS NOT NULL AND verdict IS NULL`
  /** The order makes the planner use the condition's index. */
  const count = (condition: Fragment, order: string, most: number): Fragment =>
    sql`(SELECT CAST(count(*) AS integer) FROM (
      SELECT 1 FROM ${table} WHERE ${condition} ORDER BY ${sql.literal(order)} LIMIT ${most}) AS some_rows)`

  const statement: Table["statement"] = (rows, stored) => toInsert(sql, fullName, rows, stored)

  const insert: Table["insert"] = Effect.fnUntraced(function* (row) {
    const transaction = Option.getOrElse(yield* Effect.serviceOption(sql.transactionService), () => ({}))
    const stored = firstStored.get(transaction) ?? (yield* Clock.currentTimeMillis)
    firstStored.set(transaction, stored)
    const { text, values } = statement([row], stored)
    yield* sql.unsafe(text, values)
  })

  const decide = (verdict: "retry" | "discard") => (id: string) =>
    hasRows(sql`UPDATE ${table} SET verdict = ${verdict} WHERE id = ${id} AND ${isListed} RETURNING id`)

  const readyRows = Effect.fnUntraced(function* (most: number) {
    const found = yield* sql<Omit<ReadyRow, "receipt"> & { sender: string; ordinal: number }>`
      SELECT id, run, line, request, round, sender, CAST(number AS double precision) AS ordinal FROM ${table}
      WHERE round IS NOT NULL ORDER BY round, number LIMIT ${most}`
    return found.map(({ ordinal, sender, ...row }): ReadyRow => {
      const number = `${sortable(row.round)}.${sortable(ordinal)}.${row.id}`
      return { ...row, receipt: { sender, number, settledBelow: sortable(found[0]!.round), at: row.round } }
    })
  })

  const due: Table["due"] = Effect.fnUntraced(function* (most, reader = {}) {
    const keys = Object.keys(reader.cipher?.fingerprints ?? {})
    const lacksOwnKey = keys.length === 0 ? sql`1 = 0` : sql`lacks IN ${sql.in(keys)}`
    const [counts] = yield* asRelay(sql<Record<"ready" | "waiting" | "decided" | "readable", number>>`SELECT
      ${count(sql`round IS NOT NULL`, "round", most)} AS ready, ${count(sql`${sql.literal(isNew)}`, "number", 1)} AS waiting,
      ${count(sql`verdict IS NOT NULL`, "number", 1)} AS decided, ${count(lacksOwnKey, "lacks", 1)} AS readable`)
    const [ready, readable] = [Number(counts!.ready), Number(counts!.readable)]
    if (readable > 0) yield* asRelay(retryWhere(sql, name, lacksOwnKey))
    const startsOf = (row: Row): number | null =>
      Result.getOrNull(Result.try(() => Number(requestOfRow(reader, row)._tag === "Start")))
    const hasWork = Number(counts!.waiting) + Number(counts!.decided) + readable > 0
    const admission =
      hasWork && ready < most
        ? yield* asRelay(rounds.begin(most - ready, startsOf))
        : { hasMore: ready >= most, stuckChanged: false }
    return { ...admission, rows: hasWork || ready > 0 ? yield* asRelay(readyRows(most)) : [] }
  })

  /**
   * An engine without `settleRefusal` may accept a row from one relay after refusing it to another. Such a row is
   * discarded.
   */
  const remove: Table["remove"] = Effect.fnUntraced(function* (rows) {
    const ids = sql.in(rows.map(({ id }) => id))
    const removed = yield* sql`DELETE FROM ${table} WHERE id IN ${ids} AND reason IS NULL RETURNING id`
    if (removed.length < rows.length)
      yield* sql`UPDATE ${table} SET verdict = 'discard' WHERE id IN ${ids} AND reason IS NOT NULL`
  }, asRelay)

  const stuck = sql<Record<"refused" | "unreadable" | "held", number>>`SELECT
    ${count(sql`${isListed} AND lacks IS NULL`, "number", mostReported)} AS refused,
    ${count(sql`${isListed} AND lacks IS NOT NULL`, "lacks", mostReported)} AS unreadable,
    ${count(sql`held = 1`, indexed("run"), mostReported)} AS held`

  return {
    insert,
    statement,
    refused: sql`SELECT id, run, reason FROM ${table} WHERE ${isListed} ORDER BY number`,
    retry: decide("retry"),
    discard: decide("discard"),
    due,
    remove,
    refuse: (row, refusal) => asRelay(rounds.refuse(row, refusal)),
    countStuck: () =>
      Effect.map(asRelay(stuck), ([counts]) => ({
        name: `${name}@${location}`,
        refused: Number(counts!.refused),
        unreadable: Number(counts!.unreadable),
        held: Number(counts!.held)
      }))
  }
})
