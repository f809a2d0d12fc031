// Turns what a batch has changed into a few statements, however many rows there are.
import type { Statement } from "effect/sql/Statement"
import type { RunState, TaskState } from "../../runtime/engine/store/apply.ts"
import { orphaned, type TaskRow } from "../../runtime/engine/store/Store.ts"
import { recordLife, type SaveWorker, type WakeParked } from "../../runtime/engine/store/writes.ts"
import { bulk } from "./bulk.ts"
import type { Changes } from "./Changes.ts"
import type { Dialect } from "./Dialect.ts"
import { taskName } from "./rows.ts"

type Statements = Array<Statement<object>>

const [text, integer, time] = ["text", "integer", "double precision"] as const

const runState = {
  status: text,
  ended_at: time,
  worker: text,
  token: text,
  wake_at: time,
  events: integer,
  messages_posted: integer,
  messages_read: integer,
  detail: text
}
const ofRun = ({ events, claim, posted, read, row, wakeAt }: RunState): Array<unknown> => [
  row.key,
  row.status,
  row.endedAt,
  claim?.worker,
  claim?.token,
  wakeAt,
  events,
  posted,
  read,
  row.detail
]

const newRun = {
  key: text,
  ...runState,
  id: text,
  workflow: text,
  task_list: text,
  started_at: time,
  deadline: time,
  parent: text,
  parent_task: integer,
  attached: integer
}
const ofNewRun = (run: RunState): Array<unknown> => {
  const { deadline, id, parent, startedAt, taskList, workflow } = run.row
  return [
    ...ofRun(run),
    id,
    workflow,
    taskList,
    startedAt,
    deadline,
    parent?.key,
    parent?.task,
    parent && Number(parent.attached)
  ]
}

const taskState = { due_at: time, deadline: time, cancelled: integer, progress: text }
const ofTask = ({ cancelled, deadline, dueAt, id, progress, run }: TaskState): Array<unknown> => [
  run,
  id,
  dueAt,
  deadline,
  Number(cancelled),
  progress
]

const newTask = {
  ...taskName,
  ...taskState,
  task_list: text,
  activity: text,
  allowance: time,
  worker: text,
  token: text,
  started_at: time,
  gate: text,
  concurrency: integer,
  spacing: time,
  pin: text,
  spec: text
}
const ofNewTask = (task: TaskRow): Array<unknown> => {
  const { activity, deadlineAfterClaim: allowance, limit: gate, claim, pin, spec, startedAt, taskList } = task
  return [
    ...ofTask(task),
    taskList,
    activity,
    allowance,
    claim?.worker,
    claim?.token,
    startedAt,
    gate?.name ?? "",
    gate?.concurrency,
    gate?.spacing,
    pin,
    spec
  ]
}

const saveWorker = ({ now, sql, table }: Dialect, { id, info, lease, tallies, taskList }: SaveWorker): Statements => [
  sql`INSERT INTO ${table("workers")} (id, task_list, last_seen_at, lease_ends_at, info)
    VALUES (${id}, ${taskList}, ${now()}, ${now()} + ${lease ?? 1e15}, ${info}) ON CONFLICT (id) DO UPDATE
    SET last_seen_at = excluded.last_seen_at, lease_ends_at = excluded.lease_ends_at, info = excluded.info`,
  ...tallies.flatMap(({ counts, minute }) => [
    sql`INSERT INTO ${table("tallies")} (minute, worker, counts) VALUES (${minute}, ${id}, ${counts})
      ON CONFLICT (minute, worker) DO UPDATE SET counts = excluded.counts`,
    sql`DELETE FROM ${table("tallies")} WHERE minute < ${minute - recordLife}`
  ])
]

/** A worker does this once, when it starts, which is also often enough to forget old workers and gates. */
const wakeParked = ({ now, sql, table }: Dialect, { at, taskList }: WakeParked): Statements => [
  sql`UPDATE ${table("runs")} SET wake_at = ${at} WHERE status = 'parked' AND status <> 'succeeded' AND task_list = ${taskList}`,
  sql`DELETE FROM ${table("workers")} WHERE lease_ends_at < ${now()} - ${recordLife}`,
  sql`DELETE FROM ${table("gates")} WHERE next_at < ${at - recordLife}`
]

/** In an order that frees an id before it is taken again. */
export const toStatements = (dialect: Dialect, changes: Changes): Statements => {
  const { sql, table } = dialect
  const { each, insert, remove, update } = bulk(dialect)
  const { changed = [], grown = [] } = Object.groupBy(changes.savedRuns, (run) =>
    changes.hasOnlyGrown(run) ? "grown" : "changed"
  )
  const purged = Array.from(changes.removedRuns, ({ row }) => [row.key])
  // Two transactions that take the same ids in the same order cannot deadlock.
  const created = [...changes.newRuns].sort((a, b) => (a.row.id < b.row.id ? -1 : 1))
  return [
    ...remove("runs", { key: text }, purged),
    ...update(
      "runs",
      { key: text },
      { id: text, deadline: time },
      Array.from(changes.revisedRuns, ({ row }) => [row.key, row.id, row.deadline])
    ),
    ...update("runs", { key: text }, runState, changed.map(ofRun)),
    ...update(
      "runs",
      { key: text },
      { events: integer },
      grown.map(({ events, row }) => [row.key, events])
    ),
    ...insert("runs", newRun, created.map(ofNewRun)),
    ...each(
      { key: text },
      changes.endedParents.map((key) => [key]),
      (parents) =>
        sql`UPDATE ${table("runs")} SET deadline = ${orphaned} WHERE parent IN (${parents}) AND attached = 1 AND ended_at IS NULL`
    ),
    ...insert("events", { run: text, number: integer, event: text }, changes.events),
    ...changes.forgotten.map(
      ([run, before]) => sql`DELETE FROM ${table("events")} WHERE run = ${run} AND number > 0 AND number < ${before}`
    ),
    ...insert("messages", { run: text, number: integer, message: text }, changes.messages),
    ...remove("messages", { run: text, number: integer }, changes.readMessages),
    ...update("tasks", taskName, taskState, Array.from(changes.savedTasks, ofTask)),
    ...remove("tasks", taskName, changes.removedTasks),
    ...insert("tasks", newTask, Array.from(changes.newTasks.values(), ofNewTask)),
    ...(["events", "messages", "tasks"] as const).flatMap((name) => remove(name, { run: text }, purged)),
    ...[...changes.workers.values()].flatMap((worker) => saveWorker(dialect, worker)),
    ...changes.wakings.flatMap((waking) => wakeParked(dialect, waking))
  ]
}
