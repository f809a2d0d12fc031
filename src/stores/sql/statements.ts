// Turns what a batch has changed into a few statements, however many rows there are.
import type { Statement } from "effect/sql/Statement"
import * as Struct from "effect/Struct"
import type { RunState } from "../../runtime/engine/store/apply.ts"
import { orphaned } from "../../runtime/engine/store/Store.ts"
import { blankMessage, recordLife, type SaveWorker, type WakeParked } from "../../runtime/engine/store/writes.ts"
import { bulk } from "./bulk.ts"
import type { Changes } from "./Changes.ts"
import { type AnyColumns, type Columns, text } from "./columns.ts"
import type { Dialect, Table } from "./Dialect.ts"
import { columnList, textColumn } from "./selects.ts"
import * as Tables from "./tables.ts"

type Statements = Array<Statement<object>>

const runKey = Struct.pick(Tables.runRow, ["key"])
const ownedByRun: Columns<RunState> = { run: Tables.runRow.key }
const revised = Struct.pick(Tables.runRow, ["id", "deadline"])
const historyLength = Struct.pick(Tables.runState, ["events"])
const blank: Columns<Tables.Numbered> = { message: text(() => blankMessage) }
const workerKey = Struct.pick(Tables.all.workers, ["id"])
const tallyKey = Struct.pick(Tables.all.tallies, ["minute", "worker"])

/** Inserts one row, or overwrites the one with the same keys. */
const upsert = <Row>(
  dialect: Dialect,
  name: Table,
  keys: AnyColumns,
  columns: Columns<NoInfer<Row>, unknown>,
  row: Row
): Statement<object> => {
  const { sql, table } = dialect
  const values = Object.values(columns).map(({ from }) => sql`${from(row)}`)
  const updates = Object.keys(columns).flatMap((column) => (column in keys ? [] : `${column} = excluded.${column}`))
  return sql`INSERT INTO ${table(name)} (${columnList(dialect, columns)}) VALUES (${sql.csv(values)})
    ON CONFLICT (${columnList(dialect, keys)}) DO UPDATE SET ${sql.csv(updates)}`
}

/** The length of a lease that never ends, in milliseconds. */
const endless = 1e15

const saveWorker = (dialect: Dialect, worker: SaveWorker): Statements => {
  const { now, sql, table } = dialect
  const lease = { lastSeenAt: now(), leaseEndsAt: sql`${now()} + ${worker.lease ?? endless}` }
  return [
    upsert(dialect, "workers", workerKey, Tables.all.workers, { ...worker, ...lease }),
    ...worker.tallies.flatMap((tally) => [
      upsert(dialect, "tallies", tallyKey, Tables.all.tallies, { ...tally, worker: worker.id }),
      sql`DELETE FROM ${table("tallies")} WHERE minute < ${tally.minute - recordLife}`
    ])
  ]
}

/** A worker wakes parked runs once, when it starts. That is also often enough to delete old workers. */
const wakeParked = ({ now, sql, table }: Dialect, { at, taskList }: WakeParked): Statements => [
  sql`UPDATE ${table("runs")} SET wake_at = ${at} WHERE status = 'parked' AND status <> 'succeeded' AND task_list = ${taskList}`,
  sql`DELETE FROM ${table("workers")} WHERE lease_ends_at < ${now()} - ${recordLife}`
]

/** The statements that store a batch's changes. Their order frees a run's id before another run takes it. */
export const toStatements = (dialect: Dialect, changes: Changes): Statements => {
  const { sql, table } = dialect
  const { each, insert, remove, update } = bulk(dialect)
  const { changed = [], grown = [] } = Object.groupBy(changes.savedRuns, (run) =>
    changes.hasOnlyGrown(run) ? "grown" : "changed"
  )
  const purged = [...changes.removedRuns]
  // Two transactions that take the same ids in the same order cannot deadlock.
  const created = [...changes.newRuns].sort((a, b) => (a.row.id < b.row.id ? -1 : 1))
  return [
    ...remove("runs", runKey, purged),
    ...update("runs", runKey, revised, [...changes.revisedRuns]),
    ...update("runs", runKey, Tables.runState, changed),
    ...update("runs", runKey, historyLength, grown),
    ...insert("runs", Tables.all.runs, created),
    ...each(
      textColumn,
      changes.endedParents,
      (parents) =>
        sql`UPDATE ${table("runs")} SET deadline = ${orphaned} WHERE parent IN (${parents}) AND attached = 1 AND ended_at IS NULL`
    ),
    ...insert("events", Tables.all.events, changes.events),
    ...changes.truncatedHistories.map(
      ([run, before]) => sql`DELETE FROM ${table("events")} WHERE run = ${run} AND number > 0 AND number < ${before}`
    ),
    ...insert("messages", Tables.all.messages, changes.messages),
    ...update("messages", Tables.numbered, blank, changes.blankedMessages),
    ...remove("messages", Tables.numbered, changes.readMessages),
    ...update("tasks", Tables.taskKey, Tables.taskState, [...changes.savedTasks]),
    ...remove("tasks", Tables.taskKey, changes.removedTasks),
    ...insert("tasks", Tables.all.tasks, [...changes.newTasks.values()]),
    ...(["events", "messages"] as const).flatMap((name) => remove(name, ownedByRun, purged)),
    ...[...changes.workers.values()].flatMap((worker) => saveWorker(dialect, worker)),
    ...changes.parkedToWake.flatMap((write) => wakeParked(dialect, write))
  ]
}
