// What an outbox is called: its table in the app's database, and its id in the store.
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { turnsOf } from "./schema.ts"

/** The name of an outbox's table, which SQL takes as it is. Throws a `RangeError` if it is invalid. */
export const checkTable = (option: string, table = "pulse_outbox"): string => {
  if (/^([a-z_][a-z\d_]{0,62}\.)?[a-z_][a-z\d_]{0,49}$/.test(table)) return table
  throw new RangeError(`${option} must be at most 50 lower-case letters, digits and underscores.`)
}

/** What tells an outbox from every other, and from one that has been dropped and made anew. */
export const idOfOutbox = (sql: SqlClient, table: string): Effect.Effect<string, SqlError> =>
  Effect.map(
    sql.unsafe<{ id: string }>(`SELECT id FROM ${turnsOf(table)}`),
    ([row]) => `${table}/${row!.id.slice(0, 8)}`
  )
