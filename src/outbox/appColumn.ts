// A column of values in the app's database, for counting them and moving them to the current key.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import type { SqlClient } from "effect/sql/SqlClient"
import { headLength, type Replacement, type ValueColumn } from "../runtime/contract/keys.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { causeOf, type Sql } from "./appTables.ts"

/** Where the values are, as SQL. The owner of each value is its row's `id`. */
export interface Site {
  readonly table: string
  readonly column: string
  /** A unique column by which the rows are read in order. All its values must sort after 0. */
  readonly order: string
  readonly orderType: "bigint" | "text"
  /** An expression for the place that a value is tied to. */
  readonly place: string
}

/** The rows in a page. It is small, because its transaction is in the app's database. */
const rowsPerPage = 100

/** The values at a site. */
export const appColumn = (sql: SqlClient, site: Site): ValueColumn => {
  const [table, column, order] = [sql.literal(site.table), sql.literal(site.column), sql.literal(site.order)]
  const asStoreCall = <A>(call: Sql<A>): Effect.Effect<A, StoreError> =>
    Effect.mapError(
      Effect.withTracerEnabled(call, false),
      (error) => new StoreError({ message: `The table ${site.table}: ${causeOf(error)}` })
    )
  const unlessLocked = sql.literal(sql.onDialectOrElse({ pg: () => "FOR UPDATE SKIP LOCKED", orElse: () => "" }))
  const replace = ({ next, owner, text }: Replacement): Sql<number> =>
    Effect.map(
      sql`UPDATE ${table} SET ${column} = ${next}
        WHERE id = (SELECT id FROM ${table} WHERE id = ${owner} AND ${column} = ${text} ${unlessLocked}) RETURNING id`,
      (rows) => rows.length
    )
  return {
    read({ after: [after] = ["0"], skip }) {
      const [text, isWanted] =
        skip === ""
          ? [sql`substr(${column}, 1, ${sql.literal(String(headLength))})`, sql`${column} IS NOT NULL`]
          : [column, sql`substr(${column}, 1, ${sql.literal(String(skip.length))}) <> ${skip}`]
      const page = sql<Record<"position" | "owner" | "place" | "text", string>>`
        SELECT CAST(${order} AS text) AS position, id AS owner, ${sql.literal(site.place)} AS place, ${text} AS text
        FROM ${table} WHERE ${order} > CAST(CAST(${after} AS text) AS ${sql.literal(site.orderType)}) AND ${isWanted}
        ORDER BY ${order} LIMIT ${rowsPerPage}`
      return Effect.map(asStoreCall(page), (rows) =>
        rows.map(({ position, ...value }) => ({ ...value, row: [position] }))
      )
    },
    replace: (values) => asStoreCall(sql.withTransaction(Effect.map(Effect.forEach(values, replace), sumAll)))
  }
}
