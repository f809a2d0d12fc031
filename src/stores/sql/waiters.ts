// The rows that wait in a queue. A claim sees all kinds in one shape, so the same statements serve them all. Two indexes serve each kind of row:
//
//   (queue, fairness, due time)                   the first rows of one fairness key, and the next key
//   (queue, due time) WHERE fairness <> 0         whether a row with a key is due, and when the next will be
//
// A claimed new run stays in its queue until the next write to it, and `claimed_until` hides it meanwhile. So its claim
// changes no indexed column, which on PostgreSQL takes 6 µs for each run instead of 19. In return a claim steps over
// the hidden runs: 5,000 of them add up to 2 ms. If a claim runs out, its run is still first in its queue. abandoned.ts
// moves the runs of a dead worker out.
import type { Fragment } from "effect/sql/Statement"
import type { Waiter } from "../../runtime/engine/store/choose.ts"
import type { ClaimRequest } from "../../runtime/engine/store/Store.ts"
import type { Dialect } from "./Dialect.ts"
import { noFloor } from "./Floors.ts"
import { type Late, late, leaseTime } from "./prepared.ts"
import { isNamed } from "./selects.ts"

/** The fields of a `ClaimRequest`, as parameters of a prepared statement. */
export const asked = {
  now: late<ClaimRequest>(({ now }) => now),
  horizon: late<ClaimRequest>(({ horizon = -noFloor }) => horizon),
  worker: late<ClaimRequest>(({ claim }) => claim.worker),
  token: late<ClaimRequest>(({ claim }) => claim.token),
  taskList: late<ClaimRequest>(({ taskList }) => taskList),
  maxBytes: late<ClaimRequest>(({ maxBytes }) => maxBytes),
  runsDueAgainAt: late<ClaimRequest>(({ runsDueAgainAt }) => runsDueAgainAt)
} satisfies Record<string, Late<ClaimRequest>>

/** The stored size of a task. Both databases know the length of a value without reading it. */
export const taskBytes = "octet_length(spec) + coalesce(octet_length(progress), 0)"

/**
 * The rows of one kind that wait, now or for later. `name` and `id` break a tie between equal due times.
 * `is_for_worker` says whether the asking worker may take the row once it is due. Floors.ts explains why PostgreSQL
 * reads only a window of due times.
 */
export const waiting = (dialect: Dialect, waiter: Waiter): Fragment => {
  const { sql, table } = dialect
  const { horizon, now, worker } = asked
  const floor = late<{ floor: number }>(({ floor }) => floor)
  const inWindow = (dueAt: string): Fragment =>
    dialect.isServer ? sql`AND ${sql.literal(dueAt)} BETWEEN ${floor} AND ${horizon}` : sql``
  const rowId = sql.literal(dialect.isServer ? "ctid" : "rowid")
  switch (waiter) {
    case "task":
      return sql`
        SELECT ${rowId} AS row_id, queue, fairness, due_at, run AS name, id, ${sql.literal(taskBytes)} AS bytes,
          coalesce(deadline > ${now}, true) AND coalesce(pin = ${worker}, true) AS is_for_worker
        FROM ${table("tasks")} WHERE worker IS NULL AND cancelled = 0 ${inWindow("due_at")}`
    case "newRun":
    case "dueRun":
      return sql`
        SELECT ${rowId} AS row_id, queue, fairness, wake_at AS due_at, key AS name, 0 AS id, 0 AS bytes,
          coalesce(deadline > ${now}, true) AND coalesce(claimed_until <= ${now}, true)
          AND (coalesce(worker = ${worker}, true) OR NOT EXISTS (
            SELECT 1 FROM ${table("workers")} WHERE id = run.worker AND lease_ends_at > ${leaseTime(dialect)} LIMIT 1 OFFSET 0
          )) AS is_for_worker
        FROM ${table("runs")} AS run
        WHERE is_new = ${sql.literal(waiter === "newRun" ? "1" : "0")} AND wake_at IS NOT NULL ${inWindow("wake_at")}`
    case "limitedQueue":
      return sql`
        SELECT ${rowId} AS row_id, queue, fairness, due_at, limit_name AS name, 0 AS id, 0 AS bytes,
          coalesce(pin = ${worker}, true) AS is_for_worker
        FROM ${table("limited_queues")} WHERE due_at IS NOT NULL`
  }
}

/**
 * The SQL condition that a run is in one of the `queues`, a SELECT of ids. Given `IN`, PostgreSQL may join afterwards, and
 * read the whole index first: 100,000 sleeping runs then cost 3 ms.
 */
export const inQueues = ({ isServer, sql }: Dialect, queues: Fragment): Fragment =>
  isServer ? sql`queue = ANY (ARRAY(${queues}))` : sql`queue IN (${queues})`

/** Some columns of the runs of a task list that are due, as a SELECT. It reads no run that is due later. */
export const selectDueRuns = (dialect: Dialect, columns: string, taskList: string, now: number): Fragment => {
  const { sql, table } = dialect
  const queues = sql`SELECT id FROM ${table("queues")} WHERE ${isNamed(dialect, "task_list", taskList)} AND kind IN ('workflow', 'job')`
  // Each range of an index has its own SELECT. Given `is_new IN (0, 1)`, PostgreSQL reads every sleeping run, and so does
  // SQLite if it may choose the index: 100,000 sleeping runs then cost 5 ms.
  const withKey = sql.literal(dialect.isServer ? "" : "INDEXED BY runs_with_key")
  const byIndex = ["is_new = 0", "is_new = 1"].flatMap((isNew) => {
    const select = sql`SELECT ${sql.literal(columns)} FROM ${table("runs")}`
    const isDue = sql`${inQueues(dialect, queues)} AND ${sql.literal(isNew)} AND wake_at <= ${now}
      AND coalesce(claimed_until <= ${now}, true)`
    return [sql`${select} WHERE ${isDue} AND fairness = 0`, sql`${select} ${withKey} WHERE ${isDue} AND fairness <> 0`]
  })
  return sql.join(" UNION ALL ", false)(byIndex)
}
