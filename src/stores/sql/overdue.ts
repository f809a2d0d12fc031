import * as Effect from "effect/Effect"
import type { Fragment } from "effect/sql/Statement"
import { type Overdue, pageBytes, type Store } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { requeueAbandoned } from "./abandoned.ts"
import type { Dialect } from "./Dialect.ts"
import { withinBytes } from "./pages.ts"
import { earliest, type RunRecord, type TaskRecord, toRun, toTask, toWorker, type WorkerRecord } from "./rows.ts"
import { isGone, texts } from "./selects.ts"
import { memoize } from "effect/Function"
import { late, leaseTime, prepare } from "./prepared.ts"

/** A SELECT of workers that gives a `WorkerRecord`. */
export const selectWorkers = ({ now, sql, table }: Dialect): Fragment =>
  sql`SELECT *, lease_ends_at > ${now()} AS alive FROM ${table("workers")}`

type Asked = Parameters<Store["overdue"]>

/** The tasks of a dead worker share the blame for its death, so they are read together, up to this many bytes. */
const lostBytes = 16 * pageBytes

const statementsOf = memoize((dialect: Dialect) => {
  const { sql, table } = dialect
  const [runs, tasks] = [table("runs"), table("tasks")]
  const [worker, now, limit] = [0, 1, 2].map((index) => late<Asked>((asked) => asked[index]))
  const of = <Row extends object>(statement: Fragment) => prepare<Asked, Row>(dialect, statement)
  /** The first tasks that meet a condition, in the order of the index that serves it. */
  const firstTasks = (condition: Fragment, column: string, bytes: number) => {
    const order = sql.literal(column)
    const sized = sql`SELECT run, id, ${order}, octet_length(spec) + coalesce(octet_length(progress), 0) AS size
      FROM ${tasks} AS task WHERE ${condition} ORDER BY ${order} LIMIT ${limit}`
    return of<TaskRecord>(sql`SELECT * FROM ${tasks} WHERE (run, id) IN
      (SELECT run, id ${withinBytes(dialect, sized, sql`${order}, run, id`, bytes)}) ORDER BY ${order}, run, id`)
  }
  return {
    lost: firstTasks(
      sql`worker IS NOT NULL AND (deadline <= ${now} OR ${isGone(dialect, "task.worker")})`,
      "worker",
      lostBytes
    ),
    stranded: firstTasks(
      sql`worker IS NULL AND pin IS NOT NULL AND (deadline IS NULL OR deadline > ${now}) AND ${isGone(dialect, "task.pin")}`,
      "pin",
      pageBytes
    ),
    unclaimed: firstTasks(sql`worker IS NULL AND deadline <= ${now}`, "deadline", pageBytes),
    runs: of<RunRecord>(
      sql`SELECT * FROM ${runs} WHERE ended_at IS NULL AND deadline <= ${now} ORDER BY deadline LIMIT ${limit}`
    ),
    cancelled: of<{ run: string; id: number }>(
      sql`SELECT run, id FROM ${tasks} WHERE worker = ${worker} AND cancelled = 1`
    ),
    // While nothing is running or overdue, a pass needs only this statement.
    first: of<Record<"run" | "task" | "last_death", number | null> & { has_any: boolean | number }>(sql`SELECT
      (SELECT min(deadline) FROM ${runs} WHERE ended_at IS NULL AND deadline > ${now}) AS run,
      (SELECT min(deadline) FROM ${tasks} WHERE worker IS NULL AND deadline > ${now}) AS task,
      (SELECT max(lease_ends_at) FROM ${table("workers")} WHERE lease_ends_at <= ${leaseTime(dialect)}) AS last_death,
      coalesce((SELECT min(deadline) FROM ${runs} WHERE ended_at IS NULL AND deadline IS NOT NULL) <= ${now}, false)
        OR coalesce((SELECT min(deadline) FROM ${tasks} WHERE worker IS NULL AND deadline IS NOT NULL) <= ${now}, false)
        OR (SELECT min(worker) FROM ${tasks} WHERE worker IS NOT NULL) IS NOT NULL
        OR (SELECT min(pin) FROM ${tasks} WHERE worker IS NULL AND pin IS NOT NULL) IS NOT NULL AS has_any`)
  }
})

/** What a process remembers from one pass to the next. */
export interface OverdueMemory {
  /** When the latest lease had ended, at the last pass. */
  lastDeath: number | null
}

/** Finds the runs and tasks that have passed a deadline or lost their worker. */
export const overdue = Effect.fnUntraced(function* (
  dialect: Dialect,
  memory: OverdueMemory,
  ...asked: Asked
): Effect.fn.Return<Overdue, StoreError> {
  const [{ sql }, [, now], { cancelled, first, lost, runs, stranded, unclaimed }] = [
    dialect,
    asked,
    statementsOf(dialect)
  ]
  const { has_any, last_death, run, task } = (yield* dialect.read({ rows: first(asked) })).rows[0]!
  if (last_death !== memory.lastDeath) {
    // It is tried once, so that a backlog too large to read cannot stop the rescuer. Its runs are then taken as new runs.
    memory.lastDeath = last_death
    yield* requeueAbandoned(dialect)
  }
  const nextDueAt = earliest([run, task])
  if (!has_any) return { tasks: [], runs: [], cancelled: [], nextDueAt }
  const found = yield* dialect.read({
    lost: lost(asked),
    stranded: stranded(asked),
    unclaimed: unclaimed(asked),
    runs: runs(asked),
    cancelled: cancelled(asked)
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
    nextDueAt
  }
})
