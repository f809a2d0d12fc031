import * as Effect from "effect/Effect"
import type { Fragment, Statement } from "effect/sql/Statement"
import type { StoreError } from "../../runtime/errors/WorkflowError.ts"
import type { BacklogRow, Overdue, RunFilter, Store } from "../../runtime/store/Store.ts"
import { claim } from "./claim.ts"
import { commit } from "./commit.ts"
import type { Dialect } from "./Dialect.ts"
import { earliest, type RunRecord, type TaskRecord, texts, toRun, toTask, toWorker, type WorkerRecord } from "./rows.ts"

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
  const found = yield* dialect.read({
    lost: sql<TaskRecord>`SELECT * FROM ${tasks} AS task WHERE worker IS NOT NULL AND (deadline <= ${now}
      OR NOT EXISTS (SELECT 1 FROM ${table("workers")} WHERE id = task.worker AND lease_ends_at > ${dialect.now()}))
      ORDER BY worker LIMIT ${limit}`,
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
  const ids = new Set(found.lost.map((task) => task.worker!))
  const { holders } =
    ids.size === 0
      ? { holders: [] }
      : yield* dialect.read({
          holders: sql<WorkerRecord>`${selectWorkers(dialect)} WHERE id IN (${texts(dialect, ids)})`
        })
  const withHolder = (task: TaskRecord): Overdue["tasks"][number] => ({
    task: toTask(task),
    holder: holders.map(toWorker).find(({ id }) => id === task.worker) ?? null
  })
  // A worker may have renewed its lease between the two reads.
  const isStillDue = ({ holder, task }: Overdue["tasks"][number]): boolean =>
    !holder?.alive || (task.deadline ?? Infinity) <= now
  return {
    tasks: [...found.lost, ...found.unclaimed].map(withHolder).filter(isStillDue),
    runs: found.runs.map(toRun),
    cancelled: found.cancelled.map(({ id, run }) => ({ run, id })),
    nextDueAt: earliest(found.next[0]!.run, found.next[0]!.task)
  }
})

const listing = ({ sql, table }: Dialect, filter: RunFilter): Statement<RunRecord> => {
  const when = <A>(value: A | undefined, condition: (value: A) => Fragment): Array<Fragment> =>
    value === undefined ? [] : [condition(value)]
  const conditions = [
    ...when(filter.statuses, (statuses) => sql.in("status", statuses)),
    // Said in so many words, this lets the index of the rarer statuses serve.
    ...(filter.statuses?.includes("succeeded") === false ? [sql`status <> 'succeeded'`] : []),
    ...when(filter.workflow, (workflow) => sql`workflow = ${workflow}`),
    ...when(filter.idPrefix || undefined, (prefix) => sql`id >= ${prefix} AND id < ${`${prefix}\u{10FFFF}`}`),
    ...when(filter.startedFrom, (time) => sql`started_at >= ${time}`),
    ...when(filter.startedBefore, (time) => sql`started_at < ${time}`),
    ...when(filter.endedBy, (time) => sql`ended_at <= ${time}`),
    ...when(filter.keyFrom, (key) => sql`key >= ${key}`),
    ...when(filter.keyBelow, (key) => sql`key < ${key}`)
  ]
  return sql<RunRecord>`SELECT key, id, workflow, task_list, status, started_at, deadline, ended_at, NULL AS detail
    FROM ${table("runs")} WHERE ${sql.and(conditions)} ORDER BY key DESC LIMIT ${filter.limit}`
}

const backlog = ({ sql, table }: Dialect, taskList: string, now: number, since: number): Statement<BacklogRow> => {
  const summary = (due: Fragment): Fragment => sql`CAST(count(*) AS integer) AS size, min(${due}) AS "oldestDueAt",
    CAST(count(*) FILTER (WHERE ${due} >= ${since}) AS integer) AS recent`
  return sql<BacklogRow>`
    SELECT 'activity' AS kind, activity AS name, ${summary(sql`due_at`)} FROM ${table("tasks")}
      WHERE task_list = ${taskList} AND worker IS NULL AND cancelled = 0 AND due_at <= ${now} GROUP BY 2
    UNION ALL SELECT 'workflow', workflow || '', ${summary(sql`wake_at`)} FROM ${table("runs")}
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
    commit: (writes) => commit(dialect, writes),
    claim: (request) => claim(dialect, request),
    overdue: (worker, now, limit) => overdue(dialect, worker, now, limit),
    runById: (id) =>
      Effect.map(select(sql<RunRecord>`SELECT * FROM ${table("runs")} WHERE id = ${id}`, toRun), ([run]) => run),
    runsByKey: (keys) =>
      select(sql<RunRecord>`SELECT * FROM ${table("runs")} WHERE key IN (${texts(dialect, keys)})`, toRun),
    listRuns: (filter) => select(listing(dialect, filter), toRun),
    history: (key, from, before = 2 ** 31 - 1) =>
      select(
        sql<{ event: string }>`SELECT event FROM ${table("events")}
          WHERE run = ${key} AND number >= ${from} AND number < ${before} ORDER BY number`,
        ({ event }) => event
      ),
    tasksOf: (key) => select(sql<TaskRecord>`SELECT * FROM ${table("tasks")} WHERE run = ${key} ORDER BY id`, toTask),
    workers: (taskList) =>
      select(sql<WorkerRecord>`${selectWorkers(dialect)} WHERE task_list = ${taskList} ORDER BY id`, toWorker),
    backlog: (taskList, now, since) => select(backlog(dialect, taskList, now, since), (row) => ({ ...row })),
    watch: dialect.watch
  }
}
