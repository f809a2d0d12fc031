// The tables of ExactlyOnce in the app's database. They are stored: add optional columns, and change none.
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { ValueColumn } from "../../runtime/contract/keys.ts"
import { appColumn } from "../appColumn.ts"
import { idOfTable, onPostgres, preparing, runAll, type Sql, time, unlessHas, unqualified } from "../appTables.ts"

/** The name of the table of calls if none is given. */
export const defaultCalls = "pulse_once"

/** The name of the table whose single row has the id and the horizon of a table of calls. */
export const horizonOf = (name: string): string => `${name}_horizon`

/** The unique id of a table of calls. */
export const idOfCalls = (sql: SqlClient, name: string): Sql<string> => idOfTable(sql, name, horizonOf(name))

/** The place that an encrypted result is tied to, beside its row's id. */
export const resultPlace = "result"

/** The results in the table with this name, as encryption sees them. */
export const resultsIn = (sql: SqlClient, table: string): ValueColumn =>
  appColumn(sql, { table, column: "result", order: "id", orderType: "text", place: `'${resultPlace}'` })

/**
 * `calls.ts` says what each column means. Statistics are off for `result`, because encryption cannot reach their
 * samples.
 */
const createCalls = (sql: SqlClient, name: string): Sql<unknown> =>
  runAll(sql, [
    `CREATE TABLE ${name} (id text PRIMARY KEY, kind text NOT NULL, result text, stored ${time})`,
    `CREATE INDEX ${unqualified(name)}_by_age ON ${name} (stored) WHERE stored IS NOT NULL`,
    ...onPostgres(sql, `ALTER TABLE ${name} ALTER result SET STATISTICS 0`)
  ])

/** Creates the tables that are missing. */
export const prepareCalls = (sql: SqlClient, name: string): Sql<unknown> => {
  const horizon = horizonOf(name)
  const createHorizon = `CREATE TABLE ${horizon} (singleton integer PRIMARY KEY, id text NOT NULL, horizon ${time} NOT NULL)`
  return preparing(
    sql,
    { owner: "ExactlyOnce", flag: "--exactly-once", tables: [name, horizon] },
    Effect.all([
      unlessHas(sql, name, "id, kind, result, stored", createCalls(sql, name)),
      unlessHas(sql, horizon, "singleton, id, horizon", sql.unsafe(createHorizon)),
      sql.unsafe(`INSERT INTO ${horizon} (singleton, id, horizon) SELECT 1, '${crypto.randomUUID()}', 0
        WHERE NOT EXISTS (SELECT 1 FROM ${horizon}) ON CONFLICT (singleton) DO NOTHING`)
    ])
  )
}
