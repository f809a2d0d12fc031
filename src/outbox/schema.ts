// The outbox's tables in the app's database. They are stored: add optional columns, and change none.
// The names of their columns are single words, which an app's client leaves as they are.
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { SqlError, UnknownError } from "effect/sql/SqlError"
import { chainOf } from "../internal/errors.ts"
import { shortHash } from "../internal/ids.ts"
import { asSentence, messageOf } from "../internal/text.ts"

/** The name of the table whose one row names an outbox, and has its latest round. */
export const roundsOf = (name: string): string => `${name}_rounds`

/** The part of a run's id that is indexed. A whole id may be too long for an index on PostgreSQL. */
export const indexed = (run: string): string => `substr(${run}, 1, 200)`

/** What the database has said, and not what its client has made of it. */
export const causeOf = (error: SqlError): string => asSentence(messageOf(chainOf(error).at(-1)))

const onPostgres = (sql: SqlClient, ...statements: ReadonlyArray<string>): ReadonlyArray<string> =>
  sql.onDialectOrElse({ pg: () => statements, orElse: () => [] })

const runAll = (sql: SqlClient, statements: ReadonlyArray<string>): Effect.Effect<void, SqlError> =>
  Effect.forEach(statements, (statement) => sql.unsafe(statement), { discard: true })

const time = "double precision"

/** What format 2 had. */
const createRows = (sql: SqlClient, name: string): Effect.Effect<unknown, SqlError> => {
  const serial = sql.onDialectOrElse({ pg: () => "bigint GENERATED ALWAYS AS IDENTITY", orElse: () => "integer" })
  return sql.unsafe(`CREATE TABLE ${name} (number ${serial} PRIMARY KEY, id text NOT NULL UNIQUE,
    run text NOT NULL, request text NOT NULL, reason text)`)
}

/** What format 3 adds. `rows.ts` says what each column means. No index that a relay reads in order has a refused or held row. */
const addColumns = (sql: SqlClient, name: string): Effect.Effect<unknown, SqlError> => {
  const columns = {
    starts: "integer",
    stored: time,
    round: time,
    sender: "text",
    held: "integer NOT NULL DEFAULT 0",
    missed: "text",
    lacks: "text",
    verdict: "text"
  }
  const indexes = {
    refused: "(number) WHERE reason IS NOT NULL",
    new: "(number) WHERE round IS NULL AND reason IS NULL AND held = 0",
    by_round: "(round, number) WHERE round IS NOT NULL",
    refused_of: `(${indexed("run")}, number) WHERE reason IS NOT NULL`,
    held_of: `(${indexed("run")}) WHERE held = 1`,
    by_key: "(lacks) WHERE lacks IS NOT NULL",
    decided: "(number) WHERE verdict IS NOT NULL"
  }
  // PostgreSQL keeps a sample of each column, which encryption would not reach. Setting a column's type drops its sample,
  // unless a view uses the column.
  const dropSample = runAll(sql, onPostgres(sql, `ALTER TABLE ${name} ALTER request TYPE text`))
  return Effect.all([
    runAll(sql, [
      ...Object.entries(columns).map(([column, type]) => `ALTER TABLE ${name} ADD COLUMN ${column} ${type}`),
      ...Object.entries(indexes).map(
        ([index, rows]) => `CREATE INDEX IF NOT EXISTS ${name.split(".").at(-1)}_${index} ON ${name} ${rows}`
      )
    ]),
    Effect.ignore(sql.withTransaction(dropSample)),
    runAll(sql, onPostgres(sql, `ALTER TABLE ${name} ALTER request SET STATISTICS 0`))
  ])
}

const createRounds = (sql: SqlClient, name: string): Effect.Effect<unknown, SqlError> =>
  sql.unsafe(`CREATE TABLE ${roundsOf(name)} (singleton integer PRIMARY KEY, id text NOT NULL, sender text,
    round ${time} NOT NULL)`)

/** The app's inserts queue up behind a change that waits for its lock, as during a backup. So the change gives way often. */
const changeTables = (sql: SqlClient, name: string, change: Effect.Effect<unknown, SqlError>) => {
  const once = sql.withTransaction(Effect.andThen(runAll(sql, onPostgres(sql, "SET LOCAL lock_timeout = 200")), change))
  const isLocked = ({ reason }: SqlError): boolean => reason._tag === "LockTimeoutError"
  return Effect.catchIf(once, isLocked, () =>
    Effect.andThen(
      Effect.logWarning(`The outbox waits to upgrade ${name}, which another transaction is using.`),
      Effect.retry(Effect.delay(once, "1 second"), { while: isLocked })
    )
  )
}

const cannotOpen = (name: string, error: SqlError): SqlError => {
  const rounds = roundsOf(name)
  const fix =
    error.reason._tag === "AuthorizationError"
      ? `Run "pulse migrate --outbox URL" as the role that owns its table, and then: GRANT SELECT, INSERT, UPDATE, DELETE ON ${name}, ${rounds} TO the_role_of_the_app`
      : `If ${name} or ${rounds} is a table of the app's own, give the outbox another name with the option table.`
  const message = `The outbox ${name} cannot be opened: ${causeOf(error)} ${fix}`
  return error.isRetryable ? error : new SqlError({ reason: new UnknownError({ cause: error, message }) })
}

/**
 * Makes what is missing. Processes that do so at once may collide, and then find it made. It gives a digest of where the
 * tables are, which tells a copy from its template.
 */
export const prepareTables = (sql: SqlClient, name: string): Effect.Effect<string, SqlError> => {
  const rounds = roundsOf(name)
  const unlessHas = (table: string, columns: string, make: Effect.Effect<unknown, SqlError>) =>
    Effect.catchIf(
      sql.unsafe(`SELECT ${columns} FROM ${table} LIMIT 1`),
      ({ reason }) => reason._tag !== "AuthorizationError",
      () => changeTables(sql, name, make)
    )
  const location = sql.onDialectOrElse({
    pg: () => `SELECT current_database() || '/' || CAST(CAST('${name}' AS regclass) AS oid) AS location`,
    orElse: () => "SELECT file AS location FROM pragma_database_list WHERE name = 'main'"
  })
  return unlessHas(name, "number", createRows(sql, name)).pipe(
    Effect.andThen(unlessHas(rounds, "singleton, id, sender, round", createRounds(sql, name))),
    Effect.andThen(unlessHas(name, "verdict", addColumns(sql, name))),
    Effect.andThen(
      runAll(sql, [
        `INSERT INTO ${rounds} (singleton, id, round) SELECT 1, '${crypto.randomUUID()}', 0
          WHERE NOT EXISTS (SELECT 1 FROM ${rounds}) ON CONFLICT (singleton) DO UPDATE SET singleton = 1`
      ])
    ),
    Effect.andThen(sql.unsafe<{ location: string }>(location)),
    Effect.map(([row]) => shortHash(row!.location).slice(0, 8)),
    Effect.retry({ times: 4 }),
    Effect.mapError((error) => cannotOpen(name, error))
  )
}
