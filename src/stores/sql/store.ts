import * as Effect from "effect/Effect"
import type { Fragment, Statement } from "effect/sql/Statement"
import type { BacklogRow, Overdue, Store, TallyRow } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { claim } from "./claim.ts"
import { commit } from "./commit.ts"
import type { Dialect } from "./Dialect.ts"
import { listRuns } from "./listing.ts"
import {
  distinct,
  earliest,
  type RunRecord,
  type TaskRecord,
  texts,
  toRun,
  toTask,
  toWorker,
  type WorkerRecord
} from "./rows.ts"

const selectWorkers = ({ now, sql, table }: Dialect): Fragment =>
  sql`SELECT id, task_list, last_seen_at, info, lease_ends_at > ${now()} AS alive FROM ${table("workers")}`

const overdue = Effect.fnUntraced(function* (
  dialect: Dialect,
  worker: string,
  now: number,
  limit: number
): Effect.fn.Return<Overdue, StoreError> {
  const { sql, table } = dialect
  const [runs, tasks] = [table("runs"), table("tasks")]
  const isGone = (worker: Fragment): Fragment =>
    sql`NOT EXISTS (SELECT 1 FROM ${table("workers")} WHERE id = ${worker} AND lease_ends_at > ${dialect.now()})`
  const found = yield* dialect.read({
    lost: sql<TaskRecord>`SELECT * FROM ${tasks} AS task WHERE worker IS NOT NULL
      AND (deadline <= ${now} OR ${isGone(sql`task.worker`)}) ORDER BY worker LIMIT ${limit}`,
    stranded: sql<TaskRecord>`SELECT * FROM ${tasks} AS task WHERE worker IS NULL AND pin IS NOT NULL
      AND (deadline IS NULL OR deadline > ${now}) AND ${isGone(sql`task.pin`)} ORDER BY pin LIMIT ${limit}`,
    unclaimed: sql<TaskRecord>`SELECT * FROM ${tasks} WHERE worker IS NULL AND deadline <= ${now} ORDER BY deadline LIMIT ${limit}`,
    runs: sql<RunRecord>`SELECT * FROM ${runs} WHERE ended_at IS NULL AND deadline <= ${now} ORDER BY deadline LIMIT ${limit}`,
    cancelled: sql<{
      run: string
      id: number
    }>`SELECT run, id FROM ${tasks} WHERE worker = ${worker} AND cancelled = 1`,
    next: sql<Record<"run" | "task", number | null>>`SELECT
      (SELECT min(deadline) FROM ${runs} WHERE ended_at IS NULL AND deadline > ${now}) AS run,
      (SELECT min(deadline) FROM ${tasks} WHERE worker IS NULL AND deadline > ${now}) AS task`
  })
  const all = [...found.lost, ...found.stranded, ...found.unclaimed]
  const ids = new Set(all.flatMap((task) => task.worker ?? task.pin ?? []))
  const { holders } =
    ids.size === 0
      ? { holders: [] }
      : yield* dialect.read({
          holders: sql<WorkerRecord>`${selectWorkers(dialect)} WHERE id IN (${texts(dialect, ids)})`
        })
  const withHolder = (task: TaskRecord): Overdue["tasks"][number] => ({
    task: toTask(task),
    holder: holders.map(toWorker).find(({ id }) => id === (task.worker ?? task.pin)) ?? null
  })
  // A worker may have renewed its lease between the two reads.
  const isStillDue = ({ holder, task }: Overdue["tasks"][number]): boolean =>
    !holder?.alive || (task.deadline ?? Infinity) <= now
  return {
    tasks: all.map(withHolder).filter(isStillDue),
    runs: found.runs.map(toRun),
    cancelled: found.cancelled.map(({ id, run }) => ({ run, id })),
    nextDueAt: earliest(Object.values(found.next[0]!))
  }
})

const backlog = ({ sql, table }: Dialect, taskList: string, now: number, since: number): Statement<BacklogRow> => {
  const summary = (due: Fragment): Fragment => sql`CAST(count(*) AS integer) AS size, min(${due}) AS "oldestDueAt",
    CAST(count(*) FILTER (WHERE ${due} >= ${since}) AS integer) AS recent`
  return sql<BacklogRow>`
    SELECT 'activity' AS kind, activity AS name, ${summary(sql`due_at`)},
      CAST(count(*) FILTER (WHERE gate <> '') AS integer) AS limited FROM ${table("tasks")}
      WHERE task_list = ${taskList} AND worker IS NULL AND cancelled = 0 AND due_at <= ${now} GROUP BY 2
    UNION ALL SELECT 'workflow', workflow || '', ${summary(sql`wake_at`)}, 0 FROM ${table("runs")}
      WHERE task_list = ${taskList} AND wake_at <= ${now} GROUP BY 2`
}

/** The store over any SQL database. */
export const makeSqlStore = (dialect: Dialect): Store => {
  const { sql, table } = dialect
  const select = <Row extends object, A>(
    statement: Statement<Row>,
    convert: (row: Row) => A
  ): Effect.Effect<Array<A>, StoreError> =>
    Effect.map(dialect.read({ rows: statement }), ({ rows }) => rows.map(convert))
  return {
    shared: true,
    lanes: dialect.lanes,
    commit: (writes) => commit(dialect, writes),
    claim: (request) => claim(dialect, request),
    overdue: (worker, now, limit) => overdue(dialect, worker, now, limit),
    runById: (id) =>
      Effect.map(select(sql<RunRecord>`SELECT * FROM ${table("runs")} WHERE id = ${id}`, toRun), ([run]) => run),
    runsByKey: (keys) =>
      select(sql<RunRecord>`SELECT * FROM ${table("runs")} WHERE key IN (${texts(dialect, keys)})`, toRun),
    listRuns: (filter) => listRuns(dialect, filter),
    history: (key, from, before = 2 ** 31 - 1) =>
      select(
        sql<{ event: string }>`SELECT event FROM ${table("events")}
          WHERE run = ${key} AND number >= ${from} AND number < ${before} ORDER BY number`,
        ({ event }) => event
      ),
    tasksOf: (key) => select(sql<TaskRecord>`SELECT * FROM ${table("tasks")} WHERE run = ${key} ORDER BY id`, toTask),
    workers: () => select(sql<WorkerRecord>`${selectWorkers(dialect)} ORDER BY id`, toWorker),
    tallies: (since) =>
      select(sql<TallyRow>`SELECT worker, minute, counts FROM ${table("tallies")} WHERE minute >= ${since}`, (row) => ({
        ...row
      })),
    taskLists() {
      const queued = distinct(
        dialect,
        sql`task_list`,
        sql`FROM ${table("tasks")} WHERE worker IS NULL AND cancelled = 0`
      )
      const held = sql`SELECT task_list FROM ${table("tasks")} WHERE worker IS NOT NULL ORDER BY worker LIMIT 10000`
      const waking = distinct(dialect, sql`task_list`, sql`FROM ${table("runs")} WHERE wake_at IS NOT NULL`)
      return select(
        sql<{ name: string }>`SELECT name FROM (${queued}) AS a UNION SELECT name FROM (${waking}) AS b
          UNION SELECT task_list FROM (${held}) AS c`,
        ({ name }) => name
      )
    },
    backlog: (taskList, now, since) => select(backlog(dialect, taskList, now, since), (row) => ({ ...row })),
    watch: dialect.watch
  }
}
