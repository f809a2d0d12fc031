// Turns what a batch has changed into a few statements, however many rows there are.
import type { Row } from "effect/sql/SqlConnection"
import type { Fragment, Statement } from "effect/sql/Statement"
import type { RunState, TaskState } from "../../runtime/store/apply.ts"
import type { Changes } from "./Changes.ts"
import type { Dialect, Table } from "./Dialect.ts"
import { type Columns, given, taskName, texts } from "./rows.ts"

type Rows = ReadonlyArray<ReadonlyArray<unknown>>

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
const ofRun = ({ events, hold, posted, read, row, wakeAt }: RunState): Array<unknown> => [
  ...[row.status, row.endedAt, hold?.worker, hold?.token],
  ...[wakeAt, events, posted, read, row.detail]
]

const taskState = { deadline: time, cancelled: integer, progress: text }
const ofTask = (task: TaskState): Array<unknown> => [
  task.run,
  task.id,
  task.deadline,
  Number(task.cancelled),
  task.progress
]

/** How long a worker stays on record after its lease has ended. */
const workerMemory = 24 * 60 * 60 * 1000

const maxCharacters = 8_000_000

/** Splits rows so that no parameter outgrows what a string or a database can hold. No rows give no group. */
const inGroups = (rows: Rows): Array<Rows> => {
  const groups: Array<Array<ReadonlyArray<unknown>>> = []
  let size = Infinity
  for (const row of rows) {
    if (size > maxCharacters) {
      groups.push([])
      size = 0
    }
    groups.at(-1)!.push(row)
    for (const value of row) if (typeof value === "string") size += value.length
  }
  return groups
}

/** In an order that frees an id before it is taken again. */
export const toStatements = (dialect: Dialect, changes: Changes): Array<Statement<Row>> => {
  const { now, sql, table } = dialect
  const each = (columns: Columns, rows: Rows, make: (select: Fragment) => Statement<Row>): Array<Statement<Row>> =>
    inGroups(rows).map((group) => make(given(dialect, columns, group)))
  const insert = (name: Table, columns: Columns, rows: Rows): Array<Statement<Row>> =>
    each(
      columns,
      rows,
      (select) => sql`INSERT INTO ${table(name)} (${sql.literal(Object.keys(columns).join(", "))}) ${select}`
    )
  const update = (name: Table, keys: Columns, columns: Columns, rows: Rows): Array<Statement<Row>> => {
    const set = sql.literal(
      Object.keys(columns)
        .map((column) => `${column} = given.${column}`)
        .join(", ")
    )
    const where = sql.literal(
      Object.keys(keys)
        .map((column) => `stored.${column} = given.${column}`)
        .join(" AND ")
    )
    return each(
      { ...keys, ...columns },
      rows,
      (select) => sql`UPDATE ${table(name)} AS stored SET ${set} FROM (${select}) AS given WHERE ${where}`
    )
  }
  const purged = [...changes.removedRuns].map((run) => run.row.key)
  const purge = (name: Table, column: string): Array<Statement<Row>> =>
    purged.length === 0
      ? []
      : [sql`DELETE FROM ${table(name)} WHERE ${sql.literal(column)} IN (${texts(dialect, purged)})`]

  return [
    ...purge("runs", "key"),
    ...update(
      "runs",
      { key: text },
      { id: text },
      Array.from(changes.renamedRuns, ({ row }) => [row.key, row.id])
    ),
    ...update(
      "runs",
      { key: text },
      runState,
      Array.from(changes.savedRuns, (run) => [run.row.key, ...ofRun(run)])
    ),
    ...insert(
      "runs",
      { key: text, id: text, workflow: text, task_list: text, started_at: time, deadline: time, ...runState },
      // Two transactions that take the same ids in the same order cannot deadlock.
      [...changes.newRuns]
        .sort((a, b) => (a.row.id < b.row.id ? -1 : 1))
        .map((run) => [
          run.row.key,
          run.row.id,
          run.row.workflow,
          run.row.taskList,
          run.row.startedAt,
          run.row.deadline,
          ...ofRun(run)
        ])
    ),
    ...insert("events", { run: text, number: integer, event: text }, changes.events),
    ...insert("messages", { run: text, number: integer, message: text }, changes.messages),
    ...each(
      { run: text },
      Array.from(changes.readers, (run) => [run.row.key]),
      (select) => sql`DELETE FROM ${table("messages")} AS m WHERE run IN (${select})
        AND number <= (SELECT messages_read FROM ${table("runs")} WHERE key = m.run)`
    ),
    ...update("tasks", taskName, taskState, Array.from(changes.savedTasks, ofTask)),
    ...each(
      taskName,
      changes.removedTasks,
      (select) => sql`DELETE FROM ${table("tasks")} WHERE (run, id) IN (${select})`
    ),
    ...insert(
      "tasks",
      {
        ...taskName,
        ...taskState,
        task_list: text,
        activity: text,
        due_at: time,
        allowance: time,
        worker: text,
        token: text,
        started_at: time,
        spec: text
      },
      Array.from(changes.newTasks.values(), (task) => [
        ...ofTask(task),
        ...[task.taskList, task.activity, task.dueAt, task.allowance],
        ...[task.hold?.worker, task.hold?.token, task.startedAt, task.spec]
      ])
    ),
    ...(["events", "messages", "tasks"] as const).flatMap((name) => purge(name, "run")),
    ...Array.from(
      changes.workers.values(),
      ({
        id,
        info,
        lease,
        taskList
      }) => sql`INSERT INTO ${table("workers")} (id, task_list, last_seen_at, lease_ends_at, info)
        VALUES (${id}, ${taskList}, ${now()}, ${now()} + ${lease ?? 1e15}, ${info}) ON CONFLICT (id) DO UPDATE
        SET last_seen_at = excluded.last_seen_at, lease_ends_at = excluded.lease_ends_at, info = excluded.info`
    ),
    // A worker does this once, when it starts, which is also often enough to forget old ones.
    ...changes.wakings.flatMap(({ at, taskList }) => [
      sql`UPDATE ${table("runs")} SET wake_at = ${at} WHERE status = 'parked' AND status <> 'succeeded' AND task_list = ${taskList}`,
      sql`DELETE FROM ${table("workers")} WHERE lease_ends_at < ${now()} - ${workerMemory}`
    ])
  ]
}
