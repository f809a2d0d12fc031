// The stored format. A released migration never changes: a new format is a new migration, with a fixture to prove it.
import * as Effect from "effect/Effect"
import * as Migrator from "effect/sql/Migrator"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"

const createTables = ({ sql, table, text: textType }: Dialect): Effect.Effect<unknown, SqlError> => {
  const text = sql.literal(textType)
  const time = sql.literal("double precision")
  const [runs, tasks] = [table("runs"), table("tasks")]
  return Effect.all([
    sql`CREATE TABLE ${runs} (
      key ${text} PRIMARY KEY, id ${text} NOT NULL, workflow ${text} NOT NULL, task_list ${text} NOT NULL,
      status ${text} NOT NULL, started_at ${time} NOT NULL, deadline ${time}, ended_at ${time},
      worker ${text}, token ${text}, wake_at ${time},
      events integer NOT NULL, messages_posted integer NOT NULL, messages_read integer NOT NULL,
      parent ${text}, parent_task integer, attached integer, detail ${text})`,
    sql`CREATE UNIQUE INDEX runs_by_id ON ${runs} (id)`,
    sql`CREATE INDEX runs_by_workflow ON ${runs} (workflow, key)`,
    sql`CREATE INDEX runs_by_status ON ${runs} (status, key) WHERE status <> 'succeeded'`,
    sql`CREATE INDEX runs_due ON ${runs} (task_list, wake_at, key) WHERE wake_at IS NOT NULL`,
    sql`CREATE INDEX runs_overdue ON ${runs} (deadline) WHERE deadline IS NOT NULL AND ended_at IS NULL`,
    sql`CREATE INDEX runs_attached ON ${runs} (parent) WHERE attached = 1 AND ended_at IS NULL`,

    sql`CREATE TABLE ${table("events")} (
      run ${text} NOT NULL, number integer NOT NULL, event ${text} NOT NULL, PRIMARY KEY (run, number))`,
    sql`CREATE TABLE ${table("messages")} (
      run ${text} NOT NULL, number integer NOT NULL, message ${text} NOT NULL, PRIMARY KEY (run, number))`,

    sql`CREATE TABLE ${tasks} (
      run ${text} NOT NULL, id integer NOT NULL, task_list ${text} NOT NULL, activity ${text} NOT NULL,
      due_at ${time} NOT NULL, deadline ${time}, allowance ${time}, worker ${text}, token ${text}, started_at ${time},
      cancelled integer NOT NULL, gate ${text} NOT NULL, concurrency integer, spacing ${time}, pin ${text},
      progress ${text}, spec ${text} NOT NULL, PRIMARY KEY (run, id))`,
    sql`CREATE INDEX tasks_due ON ${tasks} (task_list, gate, due_at, run, id) WHERE worker IS NULL AND cancelled = 0`,
    sql`CREATE INDEX tasks_overdue ON ${tasks} (deadline) WHERE worker IS NULL AND deadline IS NOT NULL`,
    sql`CREATE INDEX tasks_held ON ${tasks} (worker) WHERE worker IS NOT NULL`,
    sql`CREATE INDEX tasks_pinned ON ${tasks} (pin) WHERE worker IS NULL AND pin IS NOT NULL`,
    sql`CREATE INDEX tasks_admitted ON ${tasks} (gate) WHERE worker IS NOT NULL AND gate <> ''`,
    sql`CREATE TABLE ${table("gates")} (name ${text} PRIMARY KEY, next_at ${time} NOT NULL)`,

    sql`CREATE TABLE ${table("workers")} (
      id ${text} PRIMARY KEY, task_list ${text} NOT NULL, last_seen_at ${time} NOT NULL,
      lease_ends_at ${time} NOT NULL, info ${text} NOT NULL)`,
    sql`CREATE TABLE ${table("tallies")} (
      minute ${time} NOT NULL, worker ${text} NOT NULL, counts ${text} NOT NULL, PRIMARY KEY (minute, worker))`
  ])
}

const migrations = [createTables]

/** The format that this release writes. It opens this one and every earlier one. */
export const formatVersion = migrations.length

/** Fails for a format that a later release has written, and for none at all unless the store may be created. */
export const checkVersion = (store: string, version: number, create: boolean): Effect.Effect<void, StoreError> => {
  if (version === 0 && !create)
    return new StoreError({ message: `${store} does not exist, or has never been used by effect-pulse.` })
  if (version <= formatVersion) return Effect.void
  return new StoreError({
    message: `${store} has format ${version}, and this release of effect-pulse reads up to ${formatVersion}. Upgrade effect-pulse.`
  })
}

/** Brings the tables up to date, in one transaction. `table` is the name of the table of migrations. */
export const migrate = (
  dialect: Dialect,
  table: string
): Effect.Effect<unknown, SqlError | Migrator.MigrationError> => {
  const loader = Migrator.fromRecord(
    Object.fromEntries(migrations.map((step, index) => [`${index + 1}_format`, step(dialect)]))
  )
  return Effect.provideService(Migrator.make({})({ loader, table }), SqlClient, dialect.sql)
}
