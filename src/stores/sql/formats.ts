// The current format, and the list of all formats. The released formats are in releasedFormats.ts.
import type { Statement } from "effect/sql/Statement"
import type { UnionToIntersection } from "effect/Types"
import type { Column } from "./columns.ts"
import type { Dialect, Table } from "./Dialect.ts"
import type { After, Format } from "./Format.ts"
import { type format1, type format2, releasedFormats } from "./releasedFormats.ts"
import { indexed, keptUntilColumn, waitsOnTaskList } from "./selects.ts"
import type * as Tables from "./tables.ts"
import { convertRows, scheduleAllLimits } from "./toFormat3.ts"

const queued = {
  priority: "integer NOT NULL DEFAULT 3",
  fairness: "double precision NOT NULL DEFAULT 0",
  queue: "text NOT NULL DEFAULT ''"
} as const

/** Drops the triggers and the indexes that format 3 does not use, or creates anew. */
const dropOld = ({ isServer, relation, sql }: Dialect): Array<Statement<object>> => {
  const triggers = isServer
    ? ["turns", "digest_limit"].map((name) => sql`DROP FUNCTION IF EXISTS ${relation(name)} CASCADE`)
    : ["task_added", "task_moved", "task_removed"].map((name) => sql`DROP TRIGGER ${relation(name)}`)
  const indexes = [
    ...["by_id", "by_workflow", "by_task_list", "by_failure", "due", "queued", "by_bucket", "placed"].map(
      (name) => `runs_${name}`
    ),
    ...["due", "admitted", "queued", "by_bucket", "placed", "limited"].map((name) => `tasks_${name}`)
  ]
  return [...triggers, ...indexes.map((name) => sql`DROP INDEX IF EXISTS ${relation(name)}`)]
}

/** waiters.ts says how the indexes of the queues are used. */
const createIndexes = (dialect: Dialect): Array<Statement<object>> => {
  const { sql, table } = dialect
  const [runs, tasks, limited] = [table("runs"), table("tasks"), table("limited_queues")]
  const [id, workflow, taskList] = ["id", "workflow", "task_list"].map((column) => indexed(dialect, column))
  const isQueued = sql`worker IS NULL AND cancelled = 0`
  return [
    sql`CREATE UNIQUE INDEX runs_by_id ON ${runs} (${id})`,
    sql`CREATE INDEX runs_by_workflow ON ${runs} (${workflow}, key)`,
    // Most runs are on the default task list, and so are not in this index. No other query uses its condition.
    sql`CREATE INDEX runs_by_task_list ON ${runs} (${taskList}, key) WHERE task_list || '' <> 'default'`,
    sql`CREATE INDEX runs_by_failure ON ${runs} (failure, status, key, dismissed, failed_at, failing_since) WHERE failure IS NOT NULL`,
    sql`CREATE INDEX runs_kept ON ${runs} (${sql.literal(keptUntilColumn)}, key) WHERE ${sql.literal(keptUntilColumn)} IS NOT NULL`,
    sql`CREATE INDEX runs_queued ON ${runs} (queue, is_new, fairness, wake_at, key) WHERE wake_at IS NOT NULL`,
    sql`CREATE INDEX runs_with_key ON ${runs} (queue, is_new, wake_at) WHERE wake_at IS NOT NULL AND fairness <> 0`,
    sql`CREATE INDEX runs_in_line ON ${runs} (line, line_place) WHERE line_place IS NOT NULL`,
    sql`CREATE INDEX runs_ended_in_line ON ${runs} (ended_at) WHERE line_place IS NOT NULL AND ended_at IS NOT NULL`,
    sql`CREATE INDEX tasks_queued ON ${tasks} (queue, fairness, due_at, run, id) WHERE ${isQueued}`,
    sql`CREATE INDEX tasks_with_key ON ${tasks} (queue, due_at) WHERE ${isQueued} AND fairness <> 0`,
    sql`CREATE INDEX tasks_by_task_list ON ${tasks} (${taskList}, due_at) WHERE ${sql.literal(waitsOnTaskList)}`,
    sql`CREATE INDEX tasks_admitted ON ${tasks} (limit_name) WHERE limit_name IS NOT NULL AND worker IS NOT NULL`,
    sql`CREATE INDEX queues_by_task_list ON ${table("queues")} (${taskList})`,
    sql`CREATE INDEX limited_queued ON ${limited} (queue, fairness, due_at, limit_name) WHERE due_at IS NOT NULL`,
    sql`CREATE INDEX limited_with_key ON ${limited} (queue, due_at) WHERE due_at IS NOT NULL AND fairness <> 0`,
    sql`CREATE INDEX limited_by_limit ON ${limited} (limit_name)`,
    sql`CREATE INDEX limits_by_time ON ${table("limits")} (next_at)`,
    sql`CREATE INDEX endings_by_hook ON ${table("endings")} (name, run, number)`,
    sql`CREATE INDEX feed_batches_by_step ON ${table("feed_batches")} (run, step, number)`,
    sql`CREATE INDEX entries_by_key ON ${table("entries")} (name) WHERE kind = 'key'`,
    sql`CREATE INDEX entries_released ON ${table("entries")} (kind, released_at) WHERE released_at IS NOT NULL`
  ]
}

/** Not released yet, so it may be amended. */
const format3 = {
  tablePrefix: "v3_",
  columns: {
    runs: {
      ...queued,
      job: "integer NOT NULL DEFAULT 0",
      orphaned: "integer NOT NULL DEFAULT 0",
      dismissed: "integer NOT NULL DEFAULT 0",
      keep_succeeded: "double precision",
      keep_failed: "double precision",
      is_new: "integer NOT NULL DEFAULT 0",
      attempt_worker: "text",
      attempt_started_at: "double precision",
      line: "text",
      line_place: "double precision",
      line_terms: "text",
      followed_until: "double precision"
    },
    messages: { signal: "text", request: "integer", signal_key: "text", sent_at: "double precision" },
    entries: { released_at: "double precision" },
    feed_batches: {
      run: "text NOT NULL",
      number: "integer NOT NULL",
      step: "integer NOT NULL",
      attempt: "integer NOT NULL",
      task: "integer NOT NULL",
      serial: "integer NOT NULL",
      bytes: "integer NOT NULL",
      text: "text NOT NULL"
    },
    senders: { name: "text PRIMARY KEY", settled_below: "text NOT NULL" },
    receipts: { sender: "text NOT NULL", number: "text NOT NULL", refusal: "text" },
    hooks: {
      name: "text PRIMARY KEY",
      filter: "text NOT NULL",
      on_success: "integer NOT NULL",
      workflow: "text",
      missing_since: "double precision",
      retired: "integer NOT NULL"
    },
    endings: {
      run: "text NOT NULL",
      name: "text NOT NULL",
      number: "integer NOT NULL",
      ended_at: "double precision NOT NULL",
      ended: "text NOT NULL",
      outcome: "text"
    },
    outboxes: {
      name: "text PRIMARY KEY",
      counted_at: "double precision NOT NULL",
      refused: "integer NOT NULL",
      unreadable: "integer NOT NULL",
      held: "integer NOT NULL"
    },
    tasks: { ...queued, limit_name: "text", suspects: "integer", start_within: "double precision" },
    kept_events: { run: "text NOT NULL", number: "integer NOT NULL", event: "text NOT NULL" },
    queues: {
      id: "text PRIMARY KEY",
      kind: "text NOT NULL",
      task_list: "text NOT NULL",
      handler: "text NOT NULL",
      priority: "integer NOT NULL"
    },
    limited_queues: {
      id: "text PRIMARY KEY",
      queue: "text NOT NULL",
      limit_name: "text NOT NULL",
      concurrency: "integer",
      spacing: "double precision NOT NULL",
      suspects: "integer",
      pin: "text",
      fairness: "double precision NOT NULL",
      due_at: "double precision"
    },
    limits: { name: "text PRIMARY KEY", next_at: "double precision NOT NULL" },
    lines: { name: "text PRIMARY KEY" },
    pauses: {
      target: "text PRIMARY KEY",
      id: "text NOT NULL",
      task_list: "text NOT NULL",
      activity: "text",
      since: "double precision NOT NULL",
      ended_at: "double precision"
    },
    flags: { name: "text PRIMARY KEY" },
    definitions: {
      worker: "text PRIMARY KEY",
      task_list: "text NOT NULL",
      published_at: "double precision NOT NULL",
      catalog: "text NOT NULL"
    },
    encryption_keys: { id: "text PRIMARY KEY", fingerprint: "text", generation: "integer" }
  },
  primaryKeys: {
    endings: "run, name, number",
    feed_batches: "run, number",
    kept_events: "run, number",
    receipts: "sender, number"
  },
  statements: (dialect) => [
    ...dropOld(dialect),
    convertRows(dialect),
    ...createIndexes(dialect),
    scheduleAllLimits(dialect)
  ],
  drops: { runs: ["bucket", "place"], tasks: ["bucket", "place", "gate"], gates: "table", turns: "table" }
} as const satisfies After<typeof format1 & typeof format2>

/** Every format, oldest first. */
export const formats = [...releasedFormats, format3] as const

/** The name in the database of one of a format's tables. */
export const nameIn = (format: Format, table: Table): string => format.tablePrefix + table

/** The name that a table has today. */
export const currentName = (table: Table): string => nameIn(formats.at(-1)!, table)

/** The definitions that suit a declared column: those of its type, with `NOT NULL` unless its value may be null. */
type DefinitionOf<C> =
  C extends Column<never, infer Value, infer Type>
    ? null extends Value
      ? Type
      : `${Type} ${"NOT NULL" | "PRIMARY KEY"}${string}`
    : never

type Declared = {
  [Name in keyof typeof Tables.all]: {
    [C in keyof (typeof Tables.all)[Name]]: DefinitionOf<(typeof Tables.all)[Name][C]>
  }
}
type Added = UnionToIntersection<(typeof formats)[number]["columns"]>
type Dropped = typeof format3.drops
type DroppedFrom<Name> = Name extends keyof Dropped ? Dropped[Name] : []
type Created = {
  [Name in keyof Added as DroppedFrom<Name> extends "table" ? never : Name]: Omit<
    Added[Name],
    DroppedFrom<Name>[number]
  >
}
type Names<T> = { [Name in keyof T]: `${Name & string}.${keyof T[Name] & string}` }[keyof T]
type Extends<A extends B, B> = A

/** Compiles only if the formats create exactly the columns that tables.ts declares, with the same types. */
export type FormatsMatchTables = [Extends<Created, Declared>, Extends<Names<Created>, Names<Declared>>]
