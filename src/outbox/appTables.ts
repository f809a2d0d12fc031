// What our tables in the app's database have in common: how they are created, and how their errors read. Their column
// names are single words, so an app's client that transforms names leaves them unchanged.
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import { BeginTransaction, type SqlClient } from "effect/sql/SqlClient"
import { SqlError, UnknownError } from "effect/sql/SqlError"
import { durableCommits } from "../internal/durableCommits.ts"
import { chainOf } from "../internal/errors.ts"
import { asSentence, messageOf } from "../internal/text.ts"

/** The result of a statement. */
export type Sql<A> = Effect.Effect<A, SqlError>

/** The type of a column that holds milliseconds. Every driver reads it as a number. */
export const time = "double precision"

/** Checks a table's name, which goes into SQL unquoted. Throws a `RangeError` if it is invalid. */
export const checkTable = (option: string, table: string): string => {
  if (/^([a-z_][a-z\d_]{0,62}\.)?[a-z_][a-z\d_]{0,49}$/.test(table)) return table
  throw new RangeError(`${option} must be at most 50 lower-case letters, digits and underscores.`)
}

/** A table's name without its schema, to begin the names of its indexes and triggers. */
export const unqualified = (table: string): string => table.split(".").at(-1)!

/**
 * A table's name with its schema. The `search_path` of an app's transaction may lead to no such table, or to another
 * table.
 */
export const qualified = (sql: SqlClient, table: string): Sql<string> =>
  sql.onDialectOrElse({
    pg: () =>
      Effect.map(
        sql.unsafe<{ schema: string }>(`SELECT CAST(CAST(relnamespace AS regnamespace) AS text) AS schema FROM pg_class
          WHERE oid = CAST('${table}' AS regclass)`),
        ([row]) => `${row!.schema}.${unqualified(table)}`
      ),
    orElse: () => Effect.succeed(table)
  })

/** An extra column for a statement, which makes PostgreSQL sync this transaction and all earlier commits to disk. */
export const commitDurably = `, set_config('synchronous_commit', ${durableCommits}, true)`

/** The id under which a store remembers a table with values. `facts` is the table whose one row has a random `id`. */
export const idOfTable = (sql: SqlClient, table: string, facts: string): Sql<string> => {
  // Databases that are copied from one template differ only in their names.
  const database = sql.onDialectOrElse({ pg: () => "current_database() || '/'", orElse: () => "''" })
  return Effect.map(
    sql.unsafe<{ id: string; place: string }>(`SELECT id, ${database} AS place FROM ${facts}`),
    ([row]) => `${row!.place}${table}/${row!.id.slice(0, 8)}`
  )
}

/** The database's own message, without the client's wrapping. */
export const causeOf = (error: SqlError): string => asSentence(messageOf(chainOf(error).at(-1)))

/** These statements on PostgreSQL, and none on SQLite. */
export const onPostgres = (sql: SqlClient, ...statements: ReadonlyArray<string>): ReadonlyArray<string> =>
  sql.onDialectOrElse({ pg: () => statements, orElse: () => [] })

/** Runs statements that have no parameters. */
export const runAll = (sql: SqlClient, statements: ReadonlyArray<string>): Sql<void> =>
  Effect.forEach(statements, (statement) => sql.unsafe(statement), { discard: true })

/**
 * Returns a wrapper that runs our own statements at READ COMMITTED. At a stricter level they would abort, and would
 * make the app's transactions abort.
 */
export const readCommittedOn = Effect.fnUntraced(function* (
  sql: SqlClient
): Effect.fn.Return<<A>(statements: Sql<A>) => Sql<A>, SqlError> {
  const level = sql<{ level: string }>`SELECT current_setting('default_transaction_isolation') AS level`
  const [found] = yield* sql.onDialectOrElse({ pg: () => level, orElse: () => Effect.succeed([]) })
  if (found === undefined || found.level === "read committed") return identity
  return (statements) =>
    Effect.provideService(sql.withTransaction(statements), BeginTransaction, "BEGIN ISOLATION LEVEL READ COMMITTED")
})

/**
 * The app's inserts queue behind a change that waits for its lock, as during a backup. So the change gives up quickly,
 * and retries.
 */
const changeTable = (sql: SqlClient, table: string, change: Sql<unknown>): Sql<unknown> => {
  const once = sql.withTransaction(Effect.andThen(runAll(sql, onPostgres(sql, "SET LOCAL lock_timeout = 200")), change))
  const isLocked = ({ reason }: SqlError): boolean => reason._tag === "LockTimeoutError"
  return Effect.catchIf(once, isLocked, () =>
    Effect.andThen(
      Effect.logWarning(`This process waits to upgrade ${table}, which another transaction is using.`),
      Effect.retry(Effect.delay(once, "1 second"), { while: isLocked })
    )
  )
}

/**
 * Makes a change unless a table already has some columns. Once it has them, the role needs no right to change tables.
 */
export const unlessHas = (sql: SqlClient, table: string, columns: string, change: Sql<unknown>): Sql<unknown> =>
  Effect.catchIf(
    sql.unsafe(`SELECT ${columns} FROM ${table} LIMIT 1`),
    ({ reason }) => reason._tag !== "AuthorizationError",
    () => changeTable(sql, table, change)
  )

/** The feature that some tables belong to, for error messages. */
export interface Owner {
  /** Such as "the outbox". */
  readonly owner: string
  /** The flag of `pulse migrate` that creates the tables. */
  readonly flag: string
  readonly tables: ReadonlyArray<string>
}

/**
 * Creates the schema that a table's name begins with. `IF NOT EXISTS` would need that right even if the schema exists.
 */
const createSchemaOf = (sql: SqlClient, table: string): Sql<void> => {
  const [schema, name] = table.split(".")
  const create = `DO $$ BEGIN IF to_regnamespace('${schema}') IS NULL THEN CREATE SCHEMA ${schema}; END IF; END $$`
  return runAll(sql, name === undefined ? [] : onPostgres(sql, create))
}

/**
 * Creates tables. Processes that do so at the same time may collide, so it retries. A lasting failure names its fix.
 */
export const preparing = <A>(sql: SqlClient, { flag, owner, tables }: Owner, steps: Sql<A>): Sql<A> =>
  Effect.mapError(Effect.retry(Effect.andThen(createSchemaOf(sql, tables[0]!), steps), { times: 4 }), (error) => {
    const fix =
      error.reason._tag === "AuthorizationError"
        ? `Run "pulse migrate ${flag} URL" as the role that owns its table, and then: GRANT SELECT, INSERT, UPDATE, DELETE ON ${tables.join(", ")} TO the_role_of_the_app`
        : `If ${tables.join(" or ")} is a table of the app's own, give ${owner} another name with the option table.`
    const message = `The table ${tables[0]} of ${owner} cannot be opened: ${causeOf(error)} ${fix}`
    return error.isRetryable ? error : new SqlError({ reason: new UnknownError({ cause: error, message }) })
  })
