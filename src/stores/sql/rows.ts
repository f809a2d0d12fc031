// The rows of the tables, and the way in which many of them travel in one statement.
import type { Fragment } from "effect/sql/Statement"
import type { Status } from "../../runtime/contract/views.ts"
import type { RunState, TaskState } from "../../runtime/engine/store/apply.ts"
import type { Claim, RunRow, TaskLimit, TaskRow, WorkerRow } from "../../runtime/engine/store/Store.ts"
import type { Dialect } from "./Dialect.ts"

interface Held {
  readonly worker: string | null
  readonly token: string | null
}

/** A row of `runs`. */
export interface RunRecord extends Held {
  readonly key: string
  readonly id: string
  readonly workflow: string
  readonly task_list: string
  readonly status: Status
  readonly started_at: number
  readonly deadline: number | null
  readonly ended_at: number | null
  readonly wake_at: number | null
  readonly events: number
  readonly messages_posted: number
  readonly messages_read: number
  readonly parent: string | null
  readonly parent_task: number | null
  readonly attached: number | null
  readonly detail: string | null
}

/** The columns of a task that hold its gate. Its name is empty if it has none. */
export interface GateRecord {
  readonly gate: string
  readonly concurrency: number | null
  readonly spacing: number | null
}

/** A row of `tasks`. */
export interface TaskRecord extends Held, GateRecord {
  readonly run: string
  readonly id: number
  readonly task_list: string
  readonly activity: string
  readonly due_at: number
  readonly deadline: number | null
  readonly allowance: number | null
  readonly started_at: number | null
  readonly cancelled: number
  readonly pin: string | null
  readonly progress: string | null
  readonly spec: string
}

/** A row of `workers`, with whether its lease holds. */
export interface WorkerRecord {
  readonly id: string
  readonly task_list: string
  readonly last_seen_at: number
  readonly info: string
  readonly alive: boolean | number
}

const toClaim = ({ token, worker }: Held): Claim | null => (worker === null ? null : { worker, token: token! })

/** A run as the engine sees it. */
export const toRun = (row: RunRecord): RunRow => ({
  key: row.key,
  id: row.id,
  workflow: row.workflow,
  taskList: row.task_list,
  status: row.status,
  startedAt: row.started_at,
  deadline: row.deadline,
  endedAt: row.ended_at,
  detail: row.detail,
  parent: row.parent === null ? null : { key: row.parent, task: row.parent_task!, attached: row.attached === 1 }
})

/** A run as a write sees it. */
export const toRunState = (row: RunRecord): RunState => ({
  row: toRun(row),
  claim: toClaim(row),
  wakeAt: row.wake_at,
  events: row.events,
  posted: row.messages_posted,
  read: row.messages_read
})

/** A task as a write sees it. */
export const toTaskState = (row: TaskRecord): TaskState => ({
  run: row.run,
  id: row.id,
  claim: toClaim(row),
  dueAt: row.due_at,
  deadline: row.deadline,
  cancelled: row.cancelled === 1,
  progress: row.progress
})

/** The gate of a task that has one. */
export const toGate = ({ concurrency, gate, spacing }: GateRecord): TaskLimit => ({
  name: gate,
  concurrency,
  spacing: spacing!
})

/** A task as the engine sees it. */
export const toTask = (row: TaskRecord): TaskRow => ({
  ...toTaskState(row),
  taskList: row.task_list,
  activity: row.activity,
  limit: row.gate === "" ? null : toGate(row),
  pin: row.pin,
  deadlineAfterClaim: row.allowance,
  startedAt: row.started_at,
  spec: row.spec
})

/** A worker as the engine sees it. */
export const toWorker = (row: WorkerRecord): WorkerRow => ({
  id: row.id,
  taskList: row.task_list,
  lastSeenAt: row.last_seen_at,
  alive: Boolean(row.alive),
  info: row.info
})

/** The name and type of each column that is sent. */
export type Columns = Readonly<Record<string, "text" | "integer" | "double precision">>

/** Rows as a SELECT. They go as one JSON parameter, so a statement is the same for any number of them. */
export const rowsAsSelect = (
  { elements, sql }: Dialect,
  columns: Columns,
  rows: ReadonlyArray<ReadonlyArray<unknown>>
): Fragment => {
  const list = Object.entries(columns).map(([name, type], index) => `CAST(value ->> ${index} AS ${type}) AS ${name}`)
  return sql`SELECT ${sql.literal(list.join(", "))} FROM ${elements(JSON.stringify(rows))}`
}

/** Texts as a SELECT. */
export const texts = (dialect: Dialect, values: Iterable<string>): Fragment =>
  rowsAsSelect(
    dialect,
    { text: "text" },
    Array.from(values, (value) => [value])
  )

/** The different values of an indexed column that sort after the empty text, as a SELECT of `name`. Each costs one seek. */
export const distinct = ({ sql }: Dialect, column: Fragment, rows: Fragment): Fragment =>
  sql`WITH RECURSIVE found (name) AS (
    SELECT (SELECT min(${column}) ${rows} AND ${column} > '')
    UNION ALL SELECT (SELECT min(${column}) ${rows} AND ${column} > found.name) FROM found WHERE name IS NOT NULL)
  SELECT name FROM found WHERE name IS NOT NULL`

/** The columns that name a task. */
export const taskName = { run: "text", id: "integer" } as const

/** The first of some times, where `null` is never. */
export const earliest = (times: ReadonlyArray<number | null>): number | null =>
  times.reduce((first, time) => (first === null || (time !== null && time < first) ? time : first), null)
