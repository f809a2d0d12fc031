import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import type { Fragment, Statement } from "effect/sql/Statement"
import * as Struct from "effect/Struct"
import { Rotations } from "../../runtime/engine/store/claiming.ts"
import { descendantsTask } from "../../runtime/engine/store/lines.ts"
import type { BacklogRow, Store } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { claim } from "./claim.ts"
import { commit } from "./commit.ts"
import type { Dialect } from "./Dialect.ts"
import { entryMethods } from "./entries.ts"
import { countBatches, feedMethods } from "./feeds.ts"
import { Floors } from "./Floors.ts"
import { hookMethods } from "./hooks.ts"
import { lineMethods } from "./lines.ts"
import { listingMethods } from "./listing.ts"
import { batchedLookups, selectRuns } from "./lookups.ts"
import { overdue, selectWorkers } from "./overdue.ts"
import { inboxPages, pagesOf } from "./pages.ts"
import { readPauses } from "./pauses.ts"
import { prepare, type Query } from "./prepared.ts"
import { sqlCatalogs } from "./catalogs.ts"
import { sqlSnapshots } from "./snapshots.ts"
import { outboxMethods } from "./outboxes.ts"
import { keptRunsMethod } from "./retention.ts"
import { RecentSurveys } from "./RecentSurveys.ts"
import { receiptStatus } from "./receipts.ts"
import {
  type RunRecord,
  type TableRecord,
  type TaskRecord,
  toRun,
  toTally,
  toTask,
  toWorker,
  type WorkerRecord
} from "./rows.ts"
import { byUnique, columnList, distinct, isNamed, texts, waitsOnTaskList } from "./selects.ts"
import * as Tables from "./tables.ts"
import { toInboxRow, toUnread, unreadColumns } from "./unread.ts"
import { sqlValues } from "./values.ts"
import { selectDueRuns } from "./waiters.ts"

type Texts = ReadonlyArray<string>

const withoutSpec = Struct.omit(Tables.all.tasks, ["spec"])

const backlog = (dialect: Dialect, taskList: string, now: number, since: number): Statement<BacklogRow> => {
  const { sql, table } = dialect
  const ofRuns = "CASE WHEN job = 1 THEN 'activity' ELSE 'workflow' END, workflow, priority, wake_at, NULL"
  return sql<BacklogRow>`
    SELECT kind, name, priority, CAST(count(*) AS integer) AS size, min(due_at) AS "oldestDueAt",
      CAST(count(*) FILTER (WHERE due_at >= ${since}) AS integer) AS recent, CAST(count(limit_name) AS integer) AS limited
    FROM (SELECT 'activity' AS kind, activity AS name, priority, due_at, limit_name FROM ${table("tasks")}
        WHERE ${isNamed(dialect, "task_list", taskList)} AND ${sql.literal(waitsOnTaskList)} AND due_at <= ${now}
      UNION ALL ${selectDueRuns(dialect, ofRuns, taskList, now)}) AS due
    GROUP BY kind, name, priority`
}

const taskLists = (dialect: Dialect): Statement<{ name: string }> => {
  const { sql, table } = dialect
  const queued = distinct(dialect, "task_list", sql`FROM ${table("tasks")} WHERE ${sql.literal(waitsOnTaskList)}`)
  const claimed = sql`SELECT task_list FROM ${table("tasks")} WHERE worker IS NOT NULL ORDER BY worker LIMIT 10000`
  return sql`SELECT name FROM (${queued}) AS queued UNION SELECT task_list FROM (${claimed}) AS claimed
    UNION SELECT task_list FROM ${table("queues")} AS queue
      WHERE (SELECT 1 FROM ${table("runs")} WHERE queue = queue.id AND wake_at IS NOT NULL ORDER BY is_new LIMIT 1) IS NOT NULL`
}

/** The store over any SQL database. */
export const makeSqlStore = (dialect: Dialect): Store => {
  const { sql, table } = dialect
  const memory = {
    rotations: new Rotations(),
    floors: dialect.isServer ? new Floors() : undefined,
    surveys: new RecentSurveys(),
    lastDeath: null
  }
  const select = <Row extends object, A>(
    statement: Query<Row>,
    convert: (row: Row) => A
  ): Effect.Effect<Array<A>, StoreError> =>
    Effect.map(dialect.read({ rows: statement }), ({ rows }) => (rows as ReadonlyArray<Row>).map(convert))
  const byKey = <Row extends object, A>(columns: Fragment, condition: Fragment, convert: (row: Row) => A) => {
    const statement = prepare<Texts, Row & { key: string }>(
      dialect,
      sql`SELECT key, ${columns} ${byUnique(dialect, "key", texts(dialect, identity<Texts>))} WHERE ${condition}`
    )
    return (keys: Texts): Effect.Effect<Map<string, A>, StoreError> =>
      Effect.map(
        select(statement(keys), (row) => [row.key, convert(row)] as const),
        (entries) => new Map(entries)
      )
  }
  const [events, keptEvents, messages] = [
    pagesOf(dialect, "events"),
    pagesOf(dialect, "kept_events"),
    pagesOf(dialect, "messages")
  ]
  const inbox = inboxPages(dialect)
  const now = (): Effect.Effect<number, StoreError> =>
    Effect.map(
      dialect.read({ rows: sql<{ now: number }>`SELECT ${dialect.wallClock} AS now` }),
      ({ rows }) => rows[0]!.now
    )
  const find = { id: selectRuns(dialect, "id"), key: selectRuns(dialect, "key") }
  return {
    ...sqlValues(dialect),
    shared: true,
    commitsAtOnce: dialect.commitsAtOnce,
    now: dialect.followsLocalClock ? undefined : now,
    ...(dialect.eraseRemoved && { eraseRemoved: dialect.eraseRemoved }),
    // A commit lowers the floors itself, because no notice announces when an owned run is due again.
    commit: (writes) =>
      Effect.map(commit(dialect, writes), (accepted) => {
        memory.surveys.onCommit(writes)
        memory.floors?.lower(
          writes.reduce((first, write) => Math.min(first, "at" in write ? write.at : first), Infinity)
        )
        return accepted
      }),
    claim: (request) => claim(dialect, memory, request),
    overdue: (worker, now, limit) => overdue(dialect, memory, worker, now, limit),
    ...batchedLookups((field) => find[field]),
    unread: byKey(unreadColumns(dialect, "found"), sql`token IS NOT NULL AND ended_at IS NULL`, toUnread),
    progressions: byKey(
      sql`events, status, ${countBatches(dialect, "found.key")} AS batches`,
      sql`ended_at IS NULL`,
      ({ batches, events, status }: Pick<RunRecord, "events" | "status"> & { batches: number | null }) => ({
        events,
        isParked: status === "parked",
        feedBatches: batches ?? undefined
      })
    ),
    orphansOf: (key, limit) =>
      Effect.map(
        dialect.read({
          rows: sql<RunRecord>`SELECT * FROM ${table("runs")}
            WHERE parent = ${key} AND attached = 1 AND ended_at IS NULL AND orphaned = 1 LIMIT ${limit}`
        }),
        ({ rows }) => rows.map(toRun)
      ),
    stoppingRuns: (orphanedBy) =>
      Effect.map(
        dialect.read({
          rows: sql<{
            key: string
          }>`SELECT parent AS key FROM ${table("runs")} WHERE ended_at IS NULL AND deadline <= ${orphanedBy} AND orphaned = 1
            UNION SELECT run FROM ${table("tasks")} WHERE worker IS NOT NULL AND cancelled = 1 AND id <> ${descendantsTask.id}`
        }),
        ({ rows }) => rows.map(({ key }) => key)
      ),
    ...listingMethods(dialect),
    ...keptRunsMethod(dialect),
    workflows: (limit) =>
      select(
        sql<{
          name: string
        }>`${distinct(dialect, "workflow", sql`FROM ${table("runs")} WHERE true`)} LIMIT ${limit}`,
        ({ name }) => name
      ),
    ...entryMethods(dialect),
    ...feedMethods(dialect),
    ...hookMethods(dialect),
    ...lineMethods(dialect),
    ...outboxMethods(dialect),
    ...sqlSnapshots(dialect),
    ...sqlCatalogs(dialect),
    receiptStatus: (receipt) => receiptStatus(dialect, receipt),
    history: (...range) => select(events(range), ({ text }) => text),
    keptEvents: (...range) => select(keptEvents(range), ({ text }) => text),
    messages: (...range) =>
      select(messages(range), ({ number, sent_at, signal, signal_key, text }) => ({
        number,
        message: text,
        signal: typeof signal === "string" ? { signal, key: signal_key!, at: sent_at! } : undefined
      })),
    inbox: (...range) => select(inbox(range), toInboxRow),
    tasksOf: (key) =>
      select(
        sql<TaskRecord>`SELECT ${columnList(dialect, withoutSpec)}, '' AS spec FROM ${table("tasks")} WHERE run = ${key} ORDER BY id`,
        toTask
      ),
    pauses: () => readPauses(dialect),
    workers: () => select(sql<WorkerRecord>`${selectWorkers(dialect)} ORDER BY id`, toWorker),
    tallies: (since) =>
      select(sql<TableRecord<"tallies">>`SELECT * FROM ${table("tallies")} WHERE minute >= ${since}`, toTally),
    taskLists: () => select(taskLists(dialect), ({ name }) => name),
    backlog: (taskList, now, since) => select(backlog(dialect, taskList, now, since), (row) => ({ ...row })),
    watch: (listener, whenNeeded) =>
      dialect.watch((notices, isOwn) => {
        for (const notice of notices) {
          memory.floors?.hear(notice)
          memory.surveys.hear(notice)
        }
        listener(notices, isOwn)
      }, whenNeeded)
  }
}
