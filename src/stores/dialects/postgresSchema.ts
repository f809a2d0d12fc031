// Checks a schema when a store opens, and creates or migrates it.
import * as Effect from "effect/Effect"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "../sql/Dialect.ts"
import { checkVersion, formatVersion, migrateWhenFree, type Opening, tryMigration } from "../sql/migrations.ts"
import { isLocked } from "./postgresErrors.ts"
import { actAsOwner, grantsOnAll } from "./postgresRights.ts"
import { configure, idleLimit } from "./postgresSessions.ts"

/**
 * While a migration waits for a table, every worker waits behind it. So the migration gives up its wait quickly, before
 * the server would look for a deadlock and perhaps end a worker's transaction.
 */
const migrating = configure({ ...idleLimit, lock_timeout: "500ms", statement_timeout: 0 }, "commit")

/** Refuses to create a store in a database that cannot hold all text. A store that already exists gets a warning. */
const checkEncoding = Effect.fnUntraced(function* ({ name, sql }: Dialect, version: number) {
  const { encoding } = (yield* sql<{ encoding: string }>`SELECT current_setting('server_encoding') AS encoding`)[0]!
  // SQL_ASCII keeps whatever bytes it is given.
  if (encoding === "UTF8" || encoding === "SQL_ASCII") return
  const message = `${name} is in a database with the encoding ${encoding}, which cannot hold all text. Use a database that was created with ENCODING 'UTF8'.`
  yield* version === 0 ? new StoreError({ message }) : Effect.logWarning(message)
})

/** Fails at once, and not after a wait for old workers, if this role may not make or change the tables. */
const checkRights = Effect.fnUntraced(function* ({ name, sql }: Dialect, schema: string, version: number) {
  const [rights] = yield* sql<{ role: string; may: boolean }>`
    SELECT CAST(current_user AS text) AS role, coalesce(
      (SELECT has_schema_privilege(oid, 'CREATE') AND NOT EXISTS (
          SELECT 1 FROM pg_class WHERE relnamespace = own.oid AND NOT pg_has_role(relowner, 'USAGE'))
        FROM pg_namespace AS own WHERE nspname = ${schema}),
      has_database_privilege(current_database(), 'CREATE')) AS may`
  if (rights!.may) return
  const role = `the role ${JSON.stringify(rights!.role)}`
  return yield* new StoreError({
    message:
      version === 0
        ? `${name} has no tables yet, and ${role} may not create them. Run "pulse migrate --create" as a role that may.`
        : `${name} has format ${version}, this release of effect-pulse needs ${formatVersion}, and ${role} may not change its tables. ` +
          'Stop all processes of the earlier release, and run "pulse migrate" as the role that owns the tables and has CREATE on the schema.'
  })
})

/** Leaves the schema in the current format, or fails. */
export const prepareSchema = Effect.fnUntraced(function* (dialect: Dialect, schema: string, opening: Opening) {
  const { name, relation, sql } = dialect
  const tables = yield* sql<{ name: string }>`SELECT CAST(relname AS text) AS name FROM pg_class
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = ${schema})`
  const isOurs = tables.some((found) => found.name === "pulse_migrations")
  if (tables.length > 0 && !isOurs) {
    return yield* new StoreError({
      message: `${name} holds the tables of another program. Give effect-pulse a schema of its own.`
    })
  }
  const latest = sql<{
    version: number
  }>`SELECT coalesce(max(migration_id), 0) AS version FROM ${relation("pulse_migrations")}`
  const version = isOurs ? (yield* latest)[0]!.version : 0
  yield* checkVersion(name, version, opening)
  yield* checkEncoding(dialect, version)
  if (version === formatVersion) return
  yield* checkRights(dialect, schema, version)
  // IF NOT EXISTS would need the right to create schemas even if this schema exists.
  if ((yield* sql`SELECT 1 FROM pg_namespace WHERE nspname = ${schema}`).length === 0)
    yield* sql`CREATE SCHEMA ${sql(schema)}`
  const [first, last] = [[sql.unsafe(migrating), actAsOwner(dialect, schema)], yield* grantsOnAll(dialect, schema)]
  yield* migrateWhenFree(name, tryMigration(dialect, `${schema}.pulse_migrations`, first, last), isLocked)
})
