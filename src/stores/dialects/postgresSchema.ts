// Checks a schema when a store opens, and creates or migrates it.
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "../sql/Dialect.ts"
import { checkVersion, formatVersion, migrate, type Opening, selectVersion } from "../sql/migrations.ts"
import { isLocked } from "./postgresErrors.ts"
import { configure, idleLimit } from "./postgresSessions.ts"

/**
 * While a migration waits for a table, every worker waits behind it. So it soon gives way, and does so before the
 * server would look for a deadlock and perhaps end a worker's transaction.
 */
const migrating = configure({ ...idleLimit, lock_timeout: "500ms", statement_timeout: 0 }, "commit")

/** Refuses to make a store that could not hold all text. One that is in use already gets a warning. */
const checkEncoding = Effect.fnUntraced(function* (name: string, { sql }: Dialect, version: number) {
  const { encoding } = (yield* sql<{ encoding: string }>`SELECT current_setting('server_encoding') AS encoding`)[0]!
  // SQL_ASCII keeps whatever bytes it is given.
  if (encoding === "UTF8" || encoding === "SQL_ASCII") return
  const message = `${name} is in a database with the encoding ${encoding}, which cannot hold all text. Use a database that was created with ENCODING 'UTF8'.`
  yield* version === 0 ? new StoreError({ message }) : Effect.logWarning(message)
})

/** Gives the format that the schema has afterwards. */
export const prepareSchema = Effect.fnUntraced(function* (
  name: string,
  dialect: Dialect,
  schema: string,
  { create = true, migrate: mayMigrate = true }: Opening
) {
  const { sql } = dialect
  const tables = yield* sql<{ name: string }>`SELECT CAST(relname AS text) AS name FROM pg_class
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = ${schema})`
  const isOurs = tables.some((found) => found.name === "pulse_migrations")
  if (tables.length > 0 && !isOurs) {
    return yield* new StoreError({
      message: `${name} holds the tables of another program. Give effect-pulse a schema of its own.`
    })
  }
  const version = isOurs ? (yield* selectVersion(dialect))[0]!.version : 0
  yield* checkVersion(name, version, create)
  yield* checkEncoding(name, dialect, version)
  if (version === formatVersion || (version > 0 && !mayMigrate)) return version
  // IF NOT EXISTS would need the right to create schemas even where this one has been made already.
  if ((yield* sql`SELECT 1 FROM pg_namespace WHERE nspname = ${schema}`).length === 0)
    yield* sql`CREATE SCHEMA ${sql(schema)}`
  const attempt = migrate(dialect, `${schema}.pulse_migrations`, [sql.unsafe(migrating)])
  yield* Effect.catchIf(attempt, isLocked, () =>
    Effect.logWarning(
      `${name} cannot be migrated while a long transaction, such as a backup, uses its tables. Waiting for that to end.`
    ).pipe(
      Effect.andThen(Effect.sleep("2 seconds")),
      Effect.andThen(Effect.retry(attempt, { while: isLocked, schedule: Schedule.spaced("2 seconds") }))
    )
  )
  return formatVersion
})
