// The outbox's tables in the app's database. They are stored: add optional columns, and change none.
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { shortHash } from "../internal/ids.ts"
import { idOfTable, onPostgres, preparing, runAll, type Sql, time, unlessHas, unqualified } from "./appTables.ts"

/** The name of an outbox's table if none is given. */
export const defaultOutbox = "pulse_outbox"

/** The name of the table whose single row has the id and the latest round of an outbox. */
export const roundsOf = (name: string): string => `${name}_rounds`

/** The unique id of an outbox. */
export const idOfOutbox = (sql: SqlClient, name: string): Sql<string> => idOfTable(sql, name, roundsOf(name))

/** The part of a run's id that is indexed. A whole id may be too long for an index on PostgreSQL. */
export const indexed = (run: string): string => `substr(${run}, 1, 200)`

/** Creates the table as format 2 had it. */
const createRows = (sql: SqlClient, name: string): Sql<unknown> => {
  const serial = sql.onDialectOrElse({ pg: () => "bigint GENERATED ALWAYS AS IDENTITY", orElse: () => "integer" })
  return sql.unsafe(`CREATE TABLE ${name} (number ${serial} PRIMARY KEY, id text NOT NULL UNIQUE,
    run text NOT NULL, request text NOT NULL, reason text)`)
}

/**
 * PostgreSQL numbers a row when it is inserted, and transactions may commit in another order. So each row draws a new number
 * as its transaction commits, which takes no lock. A scan of the table would make serializable transactions abort each other.
 * SQLite has one writer at a time.
 */
const numberAtCommit = (name: string): ReadonlyArray<string> => [
  `CREATE OR REPLACE FUNCTION ${name}_renumber() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$ BEGIN
    EXECUTE format('UPDATE %s SET number = DEFAULT WHERE ctid = $1', CAST(TG_RELID AS regclass)) USING NEW.ctid;
    RETURN NULL;
  END $$`,
  `CREATE CONSTRAINT TRIGGER ${unqualified(name)}_renumber AFTER INSERT ON ${name} INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ${name}_renumber()`
]

/**
 * Adds the columns of format 3, which `rows.ts` explains. The indexes that a relay reads in order leave out refused and
 * held rows.
 */
const addColumns = (sql: SqlClient, name: string): Sql<unknown> => {
  const columns = {
    starts: "integer",
    stored: time,
    line: "text",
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
    held_of: `(${indexed("run")}, starts) WHERE held = 1`,
    stuck_in: "(line, number) WHERE line IS NOT NULL AND (reason IS NOT NULL OR held = 1)",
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
        ([index, rows]) => `CREATE INDEX IF NOT EXISTS ${unqualified(name)}_${index} ON ${name} ${rows}`
      )
    ]),
    Effect.ignore(sql.withTransaction(dropSample)),
    runAll(sql, onPostgres(sql, `ALTER TABLE ${name} ALTER request SET STATISTICS 0`, ...numberAtCommit(name)))
  ])
}

const createRounds = (sql: SqlClient, name: string): Sql<unknown> =>
  sql.unsafe(`CREATE TABLE ${roundsOf(name)} (singleton integer PRIMARY KEY, id text NOT NULL, sender text,
    round ${time} NOT NULL)`)

/**
 * Creates the tables that are missing. Returns a digest of their location, which distinguishes a copy from its
 * template.
 */
export const prepareTables = (sql: SqlClient, name: string): Sql<string> => {
  const rounds = roundsOf(name)
  const location = sql.onDialectOrElse({
    pg: () => `SELECT current_database() || '/' || CAST(CAST('${name}' AS regclass) AS oid) AS location`,
    orElse: () => "SELECT file AS location FROM pragma_database_list WHERE name = 'main'"
  })
  return preparing(
    sql,
    { owner: "the outbox", flag: "--outbox", tables: [name, rounds] },
    unlessHas(sql, name, "number", createRows(sql, name)).pipe(
      Effect.andThen(unlessHas(sql, rounds, "singleton, id, sender, round", createRounds(sql, name))),
      Effect.andThen(unlessHas(sql, name, "verdict", addColumns(sql, name))),
      Effect.andThen(
        runAll(sql, [
          `INSERT INTO ${rounds} (singleton, id, round) SELECT 1, '${crypto.randomUUID()}', 0
            WHERE NOT EXISTS (SELECT 1 FROM ${rounds}) ON CONFLICT (singleton) DO UPDATE SET singleton = 1`
        ])
      ),
      Effect.andThen(sql.unsafe<{ location: string }>(location)),
      Effect.map(([row]) => shortHash(row!.location).slice(0, 8))
    )
  )
}
