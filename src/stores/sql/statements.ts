// Converts a batch's changes into a few statements, however many rows there are.
import * as Struct from "effect/Struct"
import type { RunState, TaskState } from "../../runtime/engine/store/Tables.ts"
import type { EntryRow } from "../../runtime/engine/store/Store.ts"
import { type Follow, recordLife, type SaveWorker, type WakeParked } from "../../runtime/engine/store/writes.ts"
import { isReplaced } from "../../runtime/model/replaced.ts"
import { type Bulk, insert, insertMissing, remove, update, withRows } from "./bulk.ts"
import type { Changes, RunEntryKey } from "./Changes.ts"
import { type AnyColumns, type Columns, integer, millis, text } from "./columns.ts"
import type { Dialect, Table } from "./Dialect.ts"
import { lockLimits, scheduleLimits } from "./limits.ts"
import { savePause } from "./pauses.ts"
import type { Query } from "./prepared.ts"
import { columnList } from "./selects.ts"
import * as Tables from "./tables.ts"

type Statements = Array<Query>

const runKey = Struct.pick(Tables.runRow, ["key"])
const ownedByRun: Columns<RunState> = { run: Tables.runRow.key }
const workerKey = Struct.pick(Tables.all.workers, ["id"])
const tallyKey = Struct.pick(Tables.all.tallies, ["minute", "worker"])

/** Inserts one row, or overwrites the row with the same keys. */
const upsert = <Row>(
  dialect: Dialect,
  name: Table,
  keys: AnyColumns,
  columns: Columns<NoInfer<Row>, unknown>,
  row: Row
): Query => {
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

/** Drops a run's events before a position, and the events kept earlier, unless a follower has yet to read them. */
const dropEvents = ({ sql, table }: Dialect, run: string, before: number, at: number): Statements => {
  const needed = sql`(SELECT min(number) FROM ${table("followers")} WHERE run = ${run} AND ends_at > ${at})`
  const dropped = sql`FROM ${table("events")} WHERE run = ${run} AND number > 0 AND number < ${before}`
  return [
    sql`INSERT INTO ${table("kept_events")} (run, number, event) SELECT run, number, event ${dropped} AND number >= ${needed}`,
    sql`DELETE ${dropped}`,
    sql`DELETE FROM ${table("kept_events")} WHERE run = ${run} AND number < coalesce(${needed}, number + 1)`
  ]
}

const saveFollower = (dialect: Dialect, write: Follow): Statements => {
  const { sql, table } = dialect
  const { at, follower, key, until } = write
  return [
    sql`DELETE FROM ${table("followers")} WHERE run = ${key} AND (id = ${follower} OR ends_at <= ${at})`,
    ...(until === null ? [] : withRows(dialect, followers.insert, [write])),
    ...dropEvents(dialect, key, 0, at)
  ]
}

/** A bulk statement with its rows. */
export interface Part {
  readonly bulk: Bulk<never>
  readonly rows: ReadonlyArray<never>
}

const part = <Row>(bulk: Bulk<Row>, rows: ReadonlyArray<NoInfer<Row>>): Part => ({ bulk, rows: rows as Array<never> })

const orphanChildren: Bulk<RunState> = {
  columns: Struct.pick(Tables.runRow, ["key", "ended_at"]),
  make: ({ sql, table }, parents) => sql`UPDATE ${table("runs")} AS child SET orphaned = 1, deadline = given.ended_at
    FROM (${parents}) AS given WHERE child.parent = given.key AND child.attached = 1 AND child.ended_at IS NULL`
}

const runs = {
  remove: remove("runs", runKey),
  revise: update("runs", runKey, Struct.pick(Tables.runRow, ["id", "deadline", "orphaned", "dismissed", "attached"])),
  save: update("runs", runKey, Tables.runState),
  saveWithFailure: update("runs", runKey, { ...Tables.runState, ...Tables.runFailure }),
  saveInLine: update("runs", runKey, {
    ...Tables.runState,
    ...Tables.runFailure,
    ...Tables.runInLine,
    deadline: Tables.runRow.deadline
  }),
  saveWhole: update<RunState>("runs", runKey, Struct.omit(Tables.all.runs, ["key", "id"])),
  grow: update("runs", runKey, Struct.pick(Tables.runState, ["events"])),
  insert: insert("runs", Tables.all.runs)
}
const events = {
  insert: insert("events", Tables.all.events),
  replace: update<Tables.Numbered & { event: string }>("events", Tables.numbered, { event: Tables.all.events.event }),
  removeAll: remove("events", ownedByRun),
  removeKept: remove("kept_events", ownedByRun)
}
const messages = {
  insert: insert("messages", Tables.all.messages),
  remove: remove("messages", Tables.numbered),
  removeAll: remove("messages", ownedByRun)
}
const entries = {
  save: {
    columns: Tables.all.entries,
    make: ({ sql, table }, rows) => sql`INSERT INTO ${table("entries")} AS stored (run, kind, name, value, released_at)
      SELECT * FROM (${rows}) AS given WHERE true ON CONFLICT (run, kind, name)
      DO UPDATE SET value = excluded.value WHERE stored.kind <> 'answer' AND stored.value <> excluded.value`
  } satisfies Bulk<EntryRow & { run: string }>,
  release: {
    columns: { ...Tables.entryKey, released_at: millis(({ releasedAt }) => releasedAt) },
    make: ({ sql, table }, rows) => sql`UPDATE ${table("entries")} AS stored SET released_at = given.released_at
      FROM (${rows}) AS given WHERE stored.run = given.run AND stored.kind = given.kind AND stored.name = given.name
        AND stored.released_at IS NULL`
  } satisfies Bulk<RunEntryKey & { releasedAt: number }>,
  remove: remove<RunEntryKey>("entries", Tables.entryKey),
  removeLabels: remove<RunState>("entries", { ...ownedByRun, kind: text(() => "label") }),
  removeAll: remove("entries", ownedByRun)
}
const feeds = { insert: insert("feed_batches", Tables.all.feed_batches), removeAll: remove("feed_batches", ownedByRun) }
const followers = { insert: insert("followers", Tables.all.followers), removeAll: remove("followers", ownedByRun) }
const endings = {
  insert: insert("endings", Tables.all.endings),
  remove: remove("endings", Tables.endingKey),
  eraseOutcomes: update<RunState>("endings", ownedByRun, { outcome: text(() => null) })
}
const tasks = {
  save: update<TaskState>("tasks", Tables.taskKey, Tables.taskState),
  endTrial: update<TaskState>("tasks", Tables.taskKey, { suspects: integer(() => null) }),
  remove: remove("tasks", Tables.taskKey),
  insert: insert("tasks", Tables.all.tasks)
}
const queues = {
  insert: insertMissing("queues", Tables.all.queues),
  insertLimited: insertMissing("limited_queues", Tables.all.limited_queues)
}

/**
 * The rows that a batch has changed. The order of the parts frees a run's id before another run takes it. If a part
 * belongs to runs, its first column is the run's key.
 */
export const toParts = (changes: Changes): Array<Part> => {
  const {
    changed = [],
    failed = [],
    grown = [],
    moved = []
  } = Object.groupBy(changes.savedRuns, (run) =>
    changes.lines.movedRuns.has(run)
      ? "moved"
      : changes.runsWithNewFailure.has(run)
        ? "failed"
        : changes.hasOnlyGrown(run)
          ? "grown"
          : "changed"
  )
  const purged = [...changes.removedRuns]
  const { others = [], replaced = [] } = Object.groupBy(changes.revisedRuns, ({ row }) =>
    isReplaced(row) ? "replaced" : "others"
  )
  const amended = [...changes.replacedStarts.keys()]
  const starts = Array.from(changes.replacedStarts, ([{ row }, event]) => ({ run: row.key, number: 0, event }))
  // Two transactions that take the same ids in the same order cannot deadlock.
  const created = [...changes.newRuns].sort((a, b) => (a.row.id < b.row.id ? -1 : 1))
  return [
    part(runs.remove, purged),
    part(runs.revise, replaced),
    part(runs.revise, others),
    part(runs.save, changed),
    part(runs.saveWithFailure, failed),
    part(runs.saveInLine, moved),
    part(runs.saveWhole, amended),
    part(runs.grow, grown),
    part(runs.insert, created),
    part(orphanChildren, changes.endedParents),
    part(events.insert, changes.events),
    part(events.replace, starts),
    part(messages.insert, changes.messages),
    part(messages.remove, changes.readMessages),
    part(tasks.save, [...changes.savedTasks]),
    part(tasks.endTrial, changes.endedTrials),
    part(tasks.remove, changes.removedTasks),
    part(tasks.insert, [...changes.newTasks.values()]),
    part(
      queues.insert,
      [...changes.queues.values()].sort((a, b) => (a.id < b.id ? -1 : 1))
    ),
    part(queues.insertLimited, [...changes.limitedQueues.values()]),
    part(endings.insert, changes.hooks.added),
    part(endings.remove, changes.hooks.taken),
    part(endings.eraseOutcomes, purged),
    part(entries.removeLabels, amended),
    part(entries.save, [...changes.entries.values()]),
    part(entries.release, changes.releasedEntries),
    part(entries.remove, changes.removedEntries),
    part(entries.removeAll, purged),
    part(feeds.insert, changes.feeds.added),
    part(feeds.removeAll, purged),
    part(followers.removeAll, purged),
    part(events.removeAll, purged),
    part(events.removeKept, purged),
    part(messages.removeAll, [...purged, ...changes.emptiedInboxes])
  ]
}

/** The statements that store a batch's changes. */
export const toStatements = (dialect: Dialect, changes: Changes): Statements => {
  const limits = [...changes.limits]
  return [
    ...(limits.length > 0 ? [lockLimits(dialect, limits)] : []),
    ...changes.followers.flatMap((write) => saveFollower(dialect, write)),
    ...toParts(changes).flatMap(({ bulk, rows }) => withRows(dialect, bulk, rows)),
    ...changes.truncatedHistories.flatMap((history) => dropEvents(dialect, ...history)),
    ...changes.lines.toStatements(dialect),
    ...(changes.receipts?.toStatements(dialect) ?? []),
    ...[...changes.workers.values()].flatMap((worker) => saveWorker(dialect, worker)),
    ...changes.parkedToWake.flatMap((write) => wakeParked(dialect, write)),
    ...changes.pauses.flatMap((write) => savePause(dialect, write)),
    ...(limits.length > 0 ? scheduleLimits(dialect, limits) : [])
  ]
}
