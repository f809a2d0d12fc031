// The tables of the released formats. What these formats create never changes, and the fixtures prove it.
import type { Fragment, Statement } from "effect/sql/Statement"
import type { Dialect } from "./Dialect.ts"
import type { After, Format } from "./Format.ts"
import { indexed, keptUntilColumn, waitsOnTaskList } from "./selects.ts"
import { convertRows, scheduleAllLimits } from "./toFormat3.ts"

/** The format of release 0.1. */
export const format1 = {
  tablePrefix: "",
  columns: {
    runs: {
      key: "text PRIMARY KEY",
      id: "text NOT NULL",
      workflow: "text NOT NULL",
      task_list: "text NOT NULL",
      status: "text NOT NULL",
      started_at: "double precision NOT NULL",
      deadline: "double precision",
      ended_at: "double precision",
      worker: "text",
      token: "text",
      wake_at: "double precision",
      events: "integer NOT NULL",
      messages_posted: "integer NOT NULL",
      messages_read: "integer NOT NULL",
      parent: "text",
      parent_task: "integer",
      attached: "integer",
      detail: "text"
    },
    events: {
      run: "text NOT NULL",
      number: "integer NOT NULL",
      event: "text NOT NULL"
    },
    messages: {
      run: "text NOT NULL",
      number: "integer NOT NULL",
      message: "text NOT NULL"
    },
    tasks: {
      run: "text NOT NULL",
      id: "integer NOT NULL",
      task_list: "text NOT NULL",
      activity: "text NOT NULL",
      due_at: "double precision NOT NULL",
      deadline: "double precision",
      allowance: "double precision",
      worker: "text",
      token: "text",
      started_at: "double precision",
      cancelled: "integer NOT NULL",
      gate: "text NOT NULL",
      concurrency: "integer",
      spacing: "double precision",
      pin: "text",
      progress: "text",
      spec: "text NOT NULL"
    },
    gates: {
      name: "text PRIMARY KEY",
      next_at: "double precision NOT NULL"
    },
    workers: {
      id: "text PRIMARY KEY",
      task_list: "text NOT NULL",
      last_seen_at: "double precision NOT NULL",
      lease_ends_at: "double precision NOT NULL",
      info: "text NOT NULL"
    },
    tallies: {
      minute: "double precision NOT NULL",
      worker: "text NOT NULL",
      counts: "text NOT NULL"
    }
  },
  primaryKeys: { events: "run, number", messages: "run, number", tasks: "run, id", tallies: "minute, worker" },
  statements({ sql, table }) {
    const [runs, tasks] = [table("runs"), table("tasks")]
    return [
      sql`CREATE UNIQUE INDEX runs_by_id ON ${runs} (id)`,
      sql`CREATE INDEX runs_by_workflow ON ${runs} (workflow, key)`,
      sql`CREATE INDEX runs_by_status ON ${runs} (status, key) WHERE status <> 'succeeded'`,
      sql`CREATE INDEX runs_due ON ${runs} (task_list, wake_at, key) WHERE wake_at IS NOT NULL`,
      sql`CREATE INDEX runs_overdue ON ${runs} (deadline) WHERE deadline IS NOT NULL AND ended_at IS NULL`,
      sql`CREATE INDEX runs_attached ON ${runs} (parent) WHERE attached = 1 AND ended_at IS NULL`,
      sql`CREATE INDEX tasks_due ON ${tasks} (task_list, gate, due_at, run, id) WHERE worker IS NULL AND cancelled = 0`,
      sql`CREATE INDEX tasks_overdue ON ${tasks} (deadline) WHERE worker IS NULL AND deadline IS NOT NULL`,
      sql`CREATE INDEX tasks_held ON ${tasks} (worker) WHERE worker IS NOT NULL`,
      sql`CREATE INDEX tasks_pinned ON ${tasks} (pin) WHERE worker IS NULL AND pin IS NOT NULL`,
      sql`CREATE INDEX tasks_admitted ON ${tasks} (gate) WHERE worker IS NOT NULL AND gate <> ''`
    ]
  }
} as const satisfies Format

const ofQueue = "NEW.gate, NEW.task_list, NEW.activity, coalesce(NEW.pin, ''), coalesce(NEW.place, NEW.due_at)"
const ofLimit = "OLD.gate, '', '', '', 0"

/** The function that the triggers call on PostgreSQL. */
const turnFunction = ({ relation, sql }: Dialect): Statement<object> => {
  const insert = (values: string) =>
    sql.literal(`EXECUTE format('INSERT INTO %I.turns VALUES ($1, $2, $3, $4, $5)', TG_TABLE_SCHEMA) USING ${values}`)
  return sql`CREATE OR REPLACE FUNCTION ${relation("turns")}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF TG_OP = 'DELETE' THEN ${insert(ofLimit)}; ELSE ${insert(ofQueue)}; END IF;
    RETURN NULL; END $$`
}

/** The triggers that filled the table `turns`. */
const turnTriggers = (dialect: Dialect): Array<Statement<object>> => {
  const { sql, table } = dialect
  const [tasks, turns] = [table("tasks"), table("turns")]
  const isQueued = "NEW.gate <> '' AND NEW.worker IS NULL"
  const triggers = [
    ["task_added AFTER INSERT", isQueued, ofQueue],
    ["task_moved AFTER UPDATE OF due_at, place", isQueued, ofQueue],
    ["task_removed AFTER DELETE", "OLD.gate <> ''", ofLimit]
  ] as const
  const create = (action: (values: string) => Fragment): Array<Statement<object>> =>
    triggers.map(
      ([event, condition, values]) =>
        sql`CREATE TRIGGER ${sql.literal(event)} ON ${tasks} FOR EACH ROW WHEN (${sql.literal(condition)}) ${action(values)}`
    )
  return sql.onDialectOrElse({
    pg: () => [
      // Without this, a database that publishes its changes refuses to delete from a table that has no primary key.
      sql`ALTER TABLE ${turns} REPLICA IDENTITY FULL`,
      turnFunction(dialect),
      ...create(() => sql`EXECUTE FUNCTION ${turns}()`)
    ],
    orElse: () => create((values) => sql`BEGIN INSERT INTO ${turns} VALUES (${sql.literal(values)}); END`)
  })
}

const ordering = { bucket: "text NOT NULL DEFAULT ''", place: "double precision" } as const

const queueIndexes = ({ sql, table }: Dialect): Array<Statement<object>> => {
  const [list, activity] = ["substr(task_list, 1, 200)", "substr(activity, 1, 200)"]
  const [ofRuns, ofTasks] = ["wake_at IS NOT NULL", "worker IS NULL AND cancelled = 0"]
  const [isPlaced, order] = ["place IS NOT NULL", "coalesce(place, due_at), run, id"]
  // `place + 0` and the test of the task list for null keep the planner from confusing two similar indexes.
  const indexes = [
    [
      "runs",
      "queued",
      `${list}, substr(workflow, 1, 200), coalesce(place, wake_at), key`,
      `${ofRuns} AND ${list} IS NOT NULL`
    ],
    ["runs", "by_bucket", `${list}, bucket, place`, `${ofRuns} AND (bucket <> '' OR ${isPlaced})`],
    ["runs", "placed", `${list}, (place + 0)`, `${ofRuns} AND ${isPlaced}`],
    ["tasks", "queued", `${list}, ${activity}, (CASE WHEN gate = '' THEN 0 ELSE 1 END), ${order}`, ofTasks],
    ["tasks", "by_bucket", `${list}, bucket, gate, place`, `${ofTasks} AND (bucket <> '' OR ${isPlaced})`],
    ["tasks", "placed", `${list}, gate, (place + 0)`, `${ofTasks} AND ${isPlaced}`],
    ["tasks", "limited", `gate, ${list}, ${activity}, coalesce(pin, ''), ${order}`, `${ofTasks} AND gate <> ''`]
  ] as const
  return indexes.map(
    ([on, name, columns, condition]) =>
      sql`CREATE INDEX ${sql.literal(`${on}_${name}`)} ON ${table(on)} ${sql.literal(`(${columns}) WHERE ${condition}`)}`
  )
}

/** `storedLimitName` for the limits that format 1 has stored on PostgreSQL. */
const digestOldLimits = ({ sql, table }: Dialect): Array<Statement<object>> => {
  const isLong = (column: string) => sql.literal(`octet_length(${column}) > 100`)
  const digest = (column: string) => sql.literal(`chr(9) || encode(sha256(convert_to(${column}, 'UTF8')), 'hex')`)
  return [
    sql`UPDATE ${table("tasks")} SET gate = ${digest("gate")} WHERE ${isLong("gate")}`,
    sql`UPDATE ${table("gates")} SET name = ${digest("name")} WHERE ${isLong("name")}`
  ]
}

/** The format of release 0.2. */
const format2 = {
  tablePrefix: "",
  columns: {
    runs: {
      takeovers: "integer NOT NULL DEFAULT 0",
      sealed: "integer NOT NULL DEFAULT 0",
      ...ordering,
      failure: "text",
      failed_at: "double precision",
      failing_since: "double precision"
    },
    tasks: ordering,
    turns: {
      gate: "text NOT NULL",
      task_list: "text NOT NULL",
      activity: "text NOT NULL",
      pin: "text NOT NULL",
      due_at: "double precision"
    },
    entries: { run: "text NOT NULL", kind: "text NOT NULL", name: "text NOT NULL", value: "text NOT NULL" },
    followers: {
      run: "text NOT NULL",
      id: "text NOT NULL",
      number: "integer NOT NULL",
      ends_at: "double precision NOT NULL"
    }
  },
  primaryKeys: { entries: "run, kind, name", followers: "run, id" },
  statements(dialect) {
    const { sql, table } = dialect
    const [runs, tasks, turns] = [table("runs"), table("tasks"), table("turns")]
    const isQueued = sql`worker IS NULL AND cancelled = 0 AND gate <> ''`
    return [
      ...sql.onDialectOrElse({ pg: () => digestOldLimits(dialect), orElse: () => [] }),
      sql`CREATE INDEX turns_due ON ${turns} (task_list, due_at) WHERE due_at IS NOT NULL`,
      sql`CREATE INDEX turns_by_gate ON ${turns} (gate)`,
      sql`CREATE INDEX entries_by_label ON ${table("entries")} (name, value, run) WHERE kind = 'label'`,
      sql`CREATE INDEX runs_by_failure ON ${runs} (failure, status, key, failed_at, failing_since) WHERE failure IS NOT NULL`,
      // Most runs are on the default task list, and so are not in this index. No other query uses its condition.
      sql`CREATE INDEX runs_by_task_list ON ${runs} (task_list, key) WHERE task_list || '' <> 'default'`,
      ...queueIndexes(dialect),
      ...turnTriggers(dialect),
      sql`INSERT INTO ${turns} SELECT gate, task_list, activity, coalesce(pin, ''), min(due_at)
        FROM ${tasks} WHERE ${isQueued} GROUP BY 1, 2, 3, 4`,
      sql`INSERT INTO ${turns} SELECT name, '', '', '', next_at FROM ${table("gates")}`
    ]
  }
} as const satisfies After<typeof format1>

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

/** PostgreSQL skips the indexes for the claim of a new run only if the row's page has room for a second version of each row. */
const leaveRoomForClaims = ({ isServer, sql, table }: Dialect): Array<Statement<object>> =>
  isServer ? [sql`ALTER TABLE ${table("runs")} SET (fillfactor = 40)`] : []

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

/** The format of release 0.3. */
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
      claimed_until: "double precision",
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
    ...leaveRoomForClaims(dialect),
    ...createIndexes(dialect),
    scheduleAllLimits(dialect)
  ],
  drops: { runs: ["bucket", "place"], tasks: ["bucket", "place", "gate"], gates: "table", turns: "table" }
} as const satisfies After<typeof format1 & typeof format2>

/** The released formats, oldest first. Each has fixtures. */
export const releasedFormats = [format1, format2, format3] as const
