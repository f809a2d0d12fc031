// The outbox's tables in the app's database. They are stored: add optional columns, and change none.
// The names of their columns are single words, which an app's client leaves as they are.
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"

/** The name of the table whose one row names an outbox, and has its latest turn. */
export const turnsOf = (name: string): string => `${name}_turns`

/** What format 2 had. */
const createRows = (sql: SqlClient, name: string): Effect.Effect<unknown, SqlError> => {
  const serial = sql.onDialectOrElse({ pg: () => "bigint GENERATED ALWAYS AS IDENTITY", orElse: () => "integer" })
  return sql.unsafe(`CREATE TABLE ${name} (number ${serial} PRIMARY KEY, id text NOT NULL UNIQUE,
    run text NOT NULL, request text NOT NULL, reason text)`)
}

/** What format 3 adds. No index that a relay reads in order has a row that is refused or held. */
const addTurns = (sql: SqlClient, name: string): Effect.Effect<unknown, SqlError> => {
  const [flag, time] = ["integer NOT NULL DEFAULT 0", "double precision"]
  const columns = { starts: flag, held: flag, turn: time, refused: time, recheck: time }
  const indexes = {
    refused: "(number) WHERE reason IS NOT NULL",
    new: "(number) WHERE turn IS NULL AND reason IS NULL AND held = 0",
    by_turn: "(turn, number) WHERE turn IS NOT NULL",
    refused_of: "(run, number) WHERE reason IS NOT NULL",
    held_of: "(run) WHERE held = 1",
    by_recheck: "(recheck) WHERE recheck IS NOT NULL"
  }
  const statements = [
    ...Object.entries(columns).map(([column, type]) => `ALTER TABLE ${name} ADD COLUMN ${column} ${type}`),
    ...Object.entries(indexes).map(
      ([index, rows]) => `CREATE INDEX IF NOT EXISTS ${name.split(".").at(-1)}_${index} ON ${name} ${rows}`
    ),
    // It is left over if someone has dropped the other table.
    `DROP TABLE IF EXISTS ${turnsOf(name)}`,
    `CREATE TABLE ${turnsOf(name)} (id text PRIMARY KEY, turn ${time} NOT NULL)`,
    `INSERT INTO ${turnsOf(name)} VALUES ('${crypto.randomUUID()}', 0)`
  ]
  return Effect.forEach(statements, (statement) => sql.unsafe(statement))
}

/**
 * Makes what is missing, and gives the name by which an engine knows the outbox. Processes that do so at once may collide,
 * and then find it made. A database that is copied from a template has the same row, so its own name counts too.
 */
export const prepareTables = (sql: SqlClient, name: string): Effect.Effect<string, SqlError> => {
  const unless = (column: string, make: Effect.Effect<unknown, SqlError>): Effect.Effect<unknown, SqlError> =>
    Effect.catch(sql.unsafe(`SELECT ${column} FROM ${name} LIMIT 1`), () => sql.withTransaction(make))
  const sender = sql.onDialectOrElse({ pg: () => "id || '/' || current_database()", orElse: () => "id" })
  return unless("number", createRows(sql, name)).pipe(
    Effect.andThen(unless("turn", addTurns(sql, name))),
    Effect.andThen(sql.unsafe<{ id: string }>(`SELECT ${sender} AS id FROM ${turnsOf(name)}`)),
    Effect.map(([row]) => row!.id),
    Effect.retry({ times: 4 })
  )
}
