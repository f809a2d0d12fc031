// The stored formats. A released one never changes: a new column is a new format, with a fixture to prove it.
import type { Fragment, Statement } from "effect/sql/Statement"
import type { UnionToIntersection } from "effect/Types"
import type { Column, SqlType } from "./columns.ts"
import type { Dialect, Table } from "./Dialect.ts"
import { digestOldLimits } from "./shortNames.ts"
import type * as Tables from "./tables.ts"

/** What a format adds to the one before it. */
export interface Format {
  /** The definitions of new columns, by table. A table that no earlier format names is created. */
  readonly columns: { readonly [Name in Table]?: Readonly<Record<string, `${SqlType}${string}`>> }
  /** The primary keys of new tables, where they have several columns. */
  readonly primaryKeys?: { readonly [Name in Table]?: string }
  /** Runs once the columns are there, for example to make indexes. */
  readonly statements?: (dialect: Dialect) => ReadonlyArray<Statement<object>>
}

/** A later format. In a table that exists, a column needs null or a default, since older workers insert without it. */
type After<Earlier extends Format> = Format & {
  readonly columns: {
    readonly [Name in keyof Earlier["columns"]]?: Record<string, SqlType | `${SqlType} NOT NULL DEFAULT ${string}`>
  }
}

/** Released: never edit it. */
const format1 = {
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

/** Triggers add the turns that turns.ts describes, so that the writes of a worker of the first release add them too. */
const turnTriggers = ({ sql, table }: Dialect): Array<Statement<object>> => {
  const [tasks, turns] = [table("tasks"), table("turns")]
  const ofQueue = "NEW.gate, NEW.task_list, NEW.activity, coalesce(NEW.pin, ''), coalesce(NEW.place, NEW.due_at)"
  const ofLimit = "OLD.gate, '', '', '', 0"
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
  const insert = (values: string): string =>
    `EXECUTE format('INSERT INTO %I.turns VALUES ($1, $2, $3, $4, $5)', TG_TABLE_SCHEMA) USING ${values}`
  return sql.onDialectOrElse({
    pg: () => [
      // Without this, a database that publishes its changes refuses to delete from a table that has no primary key.
      sql`ALTER TABLE ${turns} REPLICA IDENTITY FULL`,
      // The function has the name of the table that it fills.
      sql`CREATE FUNCTION ${turns}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF TG_OP = 'DELETE' THEN ${sql.literal(insert(ofLimit))}; ELSE ${sql.literal(insert(ofQueue))}; END IF;
        RETURN NULL; END $$`,
      ...create(() => sql`EXECUTE FUNCTION ${turns}()`)
    ],
    orElse: () => create((values) => sql`BEGIN INSERT INTO ${turns} VALUES (${sql.literal(values)}); END`)
  })
}

const ordering = { bucket: "text NOT NULL DEFAULT ''", place: "double precision" } as const

/** The indexes of queues.ts and placing.ts. An entry has a bounded size, so they hold only the start of a name. */
const queueIndexes = ({ sql, table }: Dialect): Array<Statement<object>> => {
  const [list, activity] = ["substr(task_list, 1, 200)", "substr(activity, 1, 200)"]
  const [ofRuns, ofTasks] = ["wake_at IS NOT NULL", "worker IS NULL AND cancelled = 0"]
  const [isPlaced, order] = ["place IS NOT NULL", "coalesce(place, due_at), run, id"]
  // `place + 0` and a test of the list for null keep a planner from taking one of two indexes for the other.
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

const format2 = {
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
      // Most runs are on the default list, and cost this index nothing. No other query has its condition.
      sql`CREATE INDEX runs_by_task_list ON ${runs} (task_list, key) WHERE task_list || '' <> 'default'`,
      ...queueIndexes(dialect),
      ...turnTriggers(dialect),
      sql`INSERT INTO ${turns} SELECT gate, task_list, activity, coalesce(pin, ''), min(due_at)
        FROM ${tasks} WHERE ${isQueued} GROUP BY 1, 2, 3, 4`,
      sql`INSERT INTO ${turns} SELECT name, '', '', '', next_at FROM ${table("gates")}`
    ]
  }
} as const satisfies After<typeof format1>

/** Every format, oldest first. */
export const formats = [format1, format2] as const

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
type Created = UnionToIntersection<(typeof formats)[number]["columns"]>
type Names<T> = { [Name in keyof T]: `${Name & string}.${keyof T[Name] & string}` }[keyof T]
type Extends<A extends B, B> = A

/** Compiles only if the formats create exactly the columns that tables.ts declares, with the same types. */
export type FormatsMatchTables = [Extends<Created, Declared>, Extends<Names<Created>, Names<Declared>>]
