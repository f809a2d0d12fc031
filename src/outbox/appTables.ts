// What our tables in the app's database have in common: how they are made, and how their errors read.
// The names of their columns are single words, which an app's client leaves as they are.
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

/** A table's name, which SQL takes as it is. Throws a `RangeError` if it is invalid. */
export const checkTable = (option: string, table: string): string => {
  if (/^([a-z_][a-z\d_]{0,62}\.)?[a-z_][a-z\d_]{0,49}$/.test(table)) return table
  throw new RangeError(`${option} must be at most 50 lower-case letters, digits and underscores.`)
}

/** A table's name without its schema, to begin the names of its indexes and triggers. */
export const unqualified = (table: string): string => table.split(".").at(-1)!

/** A table's name with its schema, for the app's transactions. Their `search_path` may lead to no such table, or to another. */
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

/** One more column for a statement, which has PostgreSQL write the transaction to disk, with all that has committed before it. */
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

/** What the database has said, and not what its client has made of it. */
export const causeOf = (error: SqlError): string => asSentence(messageOf(chainOf(error).at(-1)))

/** These statements on PostgreSQL, and none on SQLite. */
export const onPostgres = (sql: SqlClient, ...statements: ReadonlyArray<string>): ReadonlyArray<string> =>
  sql.onDialectOrElse({ pg: () => statements, orElse: () => [] })

/** Runs statements that have no parameters. */
export const runAll = (sql: SqlClient, statements: ReadonlyArray<string>): Sql<void> =>
  Effect.forEach(statements, (statement) => sql.unsafe(statement), { discard: true })

/** Gives what runs our own upkeep at READ COMMITTED. At a stricter level it would abort itself, and the app's transactions. */
export const readCommittedOn = Effect.fnUntraced(function* (
  sql: SqlClient
): Effect.fn.Return<<A>(statements: Sql<A>) => Sql<A>, SqlError> {
  const level = sql<{ level: string }>`SELECT current_setting('default_transaction_isolation') AS level`
  const [found] = yield* sql.onDialectOrElse({ pg: () => level, orElse: () => Effect.succeed([]) })
  if (found === undefined || found.level === "read committed") return identity
  return (statements) =>
    Effect.provideService(sql.withTransaction(statements), BeginTransaction, "BEGIN ISOLATION LEVEL READ COMMITTED")
})

/** The app's inserts queue up behind a change that waits for its lock, as during a backup. So the change gives way often. */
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

/** Makes a change unless a table has some columns. A role that may not change tables needs no such right once it has. */
export const unlessHas = (sql: SqlClient, table: string, columns: string, change: Sql<unknown>): Sql<unknown> =>
  Effect.catchIf(
    sql.unsafe(`SELECT ${columns} FROM ${table} LIMIT 1`),
    ({ reason }) => reason._tag !== "AuthorizationError",
    () => changeTable(sql, table, change)
  )

/** Whom some tables belong to. */
export interface Owner {
  /** Such as "the outbox". */
  readonly owner: string
  /** The flag of `pulse migrate` that makes them. */
  readonly flag: string
  readonly tables: ReadonlyArray<string>
}

/** Makes the schema that a table's name begins with. `IF NOT EXISTS` would need the right to make one even if it exists. */
const createSchemaOf = (sql: SqlClient, table: string): Sql<void> => {
  const [schema, name] = table.split(".")
  const create = `DO $$ BEGIN IF to_regnamespace('${schema}') IS NULL THEN CREATE SCHEMA ${schema}; END IF; END $$`
  return runAll(sql, name === undefined ? [] : onPostgres(sql, create))
}

/** Makes tables. Processes that do so at once may collide, and then find them made. A lasting failure names its fix. */
export const preparing = <A>(sql: SqlClient, { flag, owner, tables }: Owner, steps: Sql<A>): Sql<A> =>
  Effect.mapError(Effect.retry(Effect.andThen(createSchemaOf(sql, tables[0]!), steps), { times: 4 }), (error) => {
    const fix =
      error.reason._tag === "AuthorizationError"
        ? `Run "pulse migrate ${flag} URL" as the role that owns its table, and then: GRANT SELECT, INSERT, UPDATE, DELETE ON ${tables.join(", ")} TO the_role_of_the_app`
        : `If ${tables.join(" or ")} is a table of the app's own, give ${owner} another name with the option table.`
    const message = `The table ${tables[0]} of ${owner} cannot be opened: ${causeOf(error)} ${fix}`
    return error.isRetryable ? error : new SqlError({ reason: new UnknownError({ cause: error, message }) })
  })
