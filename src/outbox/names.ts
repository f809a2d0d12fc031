// What an outbox is called: its table in the app's database, and its id in the store.
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { roundsOf } from "./schema.ts"

/** The name of an outbox's table, which SQL takes as it is. Throws a `RangeError` if it is invalid. */
export const checkTable = (option: string, table = "pulse_outbox"): string => {
  if (/^([a-z_][a-z\d_]{0,62}\.)?[a-z_][a-z\d_]{0,49}$/.test(table)) return table
  throw new RangeError(`${option} must be at most 50 lower-case letters, digits and underscores.`)
}

/** What tells an outbox from every other. Databases that are copied from one template differ only in their names. */
export const idOfOutbox = (sql: SqlClient, table: string): Effect.Effect<string, SqlError> => {
  const database = sql.onDialectOrElse({ pg: () => "current_database() || '/'", orElse: () => "''" })
  return Effect.map(
    sql.unsafe<{ id: string; place: string }>(`SELECT id, ${database} AS place FROM ${roundsOf(table)}`),
    ([row]) => `${row!.place}${table}/${row!.id.slice(0, 8)}`
  )
}
