import * as Effect from "effect/Effect"
import type { Fragment } from "effect/sql/Statement"
import { type Overdue, pageBytes } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"
import { withinBytes } from "./pages.ts"
import { earliest, type RunRecord, type TaskRecord, toRun, toTask, toWorker, type WorkerRecord } from "./rows.ts"
import { texts } from "./selects.ts"

/** A SELECT of workers that gives a `WorkerRecord`. */
export const selectWorkers = ({ now, sql, table }: Dialect): Fragment =>
  sql`SELECT *, lease_ends_at > ${now()} AS alive FROM ${table("workers")}`

/** Finds the runs and tasks that have passed a deadline or lost their worker. */
export const overdue = Effect.fnUntraced(function* (
  dialect: Dialect,
  worker: string,
  now: number,
  limit: number
): Effect.fn.Return<Overdue, StoreError> {
  const { sql, table } = dialect
  const [runs, tasks] = [table("runs"), table("tasks")]
  const isGone = (worker: Fragment): Fragment =>
    sql`NOT EXISTS (SELECT 1 FROM ${table("workers")} WHERE id = ${worker} AND lease_ends_at > ${dialect.now()})`
  const late = sql`SELECT run, id, deadline, octet_length(spec) AS size FROM ${tasks}
    WHERE worker IS NULL AND deadline <= ${now} ORDER BY deadline LIMIT ${limit}`
  const found = yield* dialect.read({
    lost: sql<TaskRecord>`SELECT * FROM ${tasks} AS task WHERE worker IS NOT NULL
      AND (deadline <= ${now} OR ${isGone(sql`task.worker`)}) ORDER BY worker LIMIT ${limit}`,
    stranded: sql<TaskRecord>`SELECT * FROM ${tasks} AS task WHERE worker IS NULL AND pin IS NOT NULL
      AND (deadline IS NULL OR deadline > ${now}) AND ${isGone(sql`task.pin`)} ORDER BY pin LIMIT ${limit}`,
    unclaimed: sql<TaskRecord>`SELECT * FROM ${tasks} WHERE (run, id) IN
      (SELECT run, id ${withinBytes(dialect, late, sql`deadline, run, id`, pageBytes)}) ORDER BY deadline`,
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
          holders: sql<WorkerRecord>`${selectWorkers(dialect)} WHERE id IN (${texts(dialect, [...ids])})`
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
