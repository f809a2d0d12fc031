// Converts what formats 1 and 2 have stored. It runs after the columns of format 3 are added, and before the old
// columns are dropped.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import { shortHash } from "../../internal/ids.ts"
import { noActivity } from "../../runtime/contract/failures.ts"
import { bareKeyEntryOf } from "../../runtime/engine/store/entries.ts"
import { kindOf } from "../../runtime/engine/store/failures.ts"
import {
  fairnessOfHash,
  limitedQueueOf,
  limitOfSuspects,
  queueOfRun,
  queueOfTask,
  type Rank,
  type TaskPlacement
} from "../../runtime/engine/store/queues.ts"
import { pageBytes, type TaskLimit } from "../../runtime/engine/store/Store.ts"
import type { NewMessage } from "../../runtime/engine/store/writes.ts"
import { readToShow } from "../../runtime/model/messages.ts"
import { defaultPriority } from "../../runtime/model/precedence.ts"
import { sealedMark } from "../../runtime/model/sealed.ts"
import { type Bulk, insertMissing, update } from "./bulk.ts"
import { type Columns, float, integer, text } from "./columns.ts"
import type { Dialect, Table } from "./Dialect.ts"
import { scheduleLimits, storedLimitName } from "./limits.ts"
import { withinBytes } from "./pages.ts"
import { rowsAsSelect } from "./selects.ts"
import * as Tables from "./tables.ts"

type Step = Effect.Effect<unknown, SqlError>

const pageSize = 5000

const store = <Row>(dialect: Dialect, bulk: Bulk<Row>, rows: ReadonlyArray<NoInfer<Row>>): Step =>
  dialect.sql`${bulk.make(dialect, rowsAsSelect(dialect, bulk.columns, rows))}`

/** Converts rows a page at a time. `select` gives the rows after `last`, or the first rows if `last` is undefined. */
const inPages = Effect.fnUntraced(function* <Row extends object>(
  { sql }: Dialect,
  select: (last: Row | undefined) => Fragment,
  convert: (page: ReadonlyArray<Row>) => Step
): Effect.fn.Return<void, SqlError> {
  for (let last: Row | undefined; ;) {
    const page = yield* sql<Row>`${select(last)} LIMIT ${pageSize}`
    if (page.length === 0) return
    yield* convert(page)
    last = page.at(-1)
  }
})

/** Format 2 had a `bucket`: a digit for the priority, and then the fairness key, or a tab and its hash. */
const rankOfBucket = (bucket: string): Rank => {
  const key = bucket.slice(1)
  const fairness = key === "" ? 0 : fairnessOfHash(key.startsWith("\t") ? key.slice(1) : shortHash(key))
  return { priority: Number(bucket[0] ?? defaultPriority), fairness }
}

/** A `gate` was the name of a limit. Format 2 gave each size of a group of suspects a limit of its own. */
const limitOfGate = (gate: string, concurrency: number | null, spacing: number): TaskLimit | null => {
  if (gate.startsWith("\nsuspects")) return { ...limitOfSuspects, suspects: concurrency }
  return gate === "" ? null : { name: storedLimitName(gate), concurrency, spacing, suspects: null }
}

const rankColumns = {
  priority: integer(({ priority }) => priority),
  fairness: float(({ fairness }) => fairness)
} satisfies Columns<Rank>

const addQueues = insertMissing("queues", Tables.all.queues)

/** In format 2 on PostgreSQL, this marked the packed part of a long name. No name contains a control character. */
const packedMark = "\u001f"

/** Five digits in base 85 stood for two UTF-16 units. */
const unpackPair = (digits: string): string => {
  const pair = Array.from(digits).reduce((sum, digit) => sum * 85 + digit.charCodeAt(0) - 0x28, 0)
  return String.fromCharCode(Math.floor(pair / 0x10000), pair % 0x10000).replace("\0", "")
}

/** Unpacks a packed name, and keeps any suffix that was added to it. */
const unpack = (stored: string): string => {
  const [head, digits, added] = stored.split(packedMark)
  return head + digits!.replace(/.{5}/g, unpackPair) + added
}

/** Format 2 packed a long name on PostgreSQL. */
const unpackNames = Effect.fnUntraced(function* ({ sql, table }: Dialect, name: Table, column: string) {
  const [rows, field] = [table(name), sql.literal(column)]
  const packed = yield* sql<{ row: string; name: string }>`
    SELECT CAST(ctid AS text) AS row, ${field} AS name FROM ${rows} WHERE strpos(${field}, ${packedMark}) > 0`
  for (const { name, row } of packed)
    yield* sql`UPDATE ${rows} SET ${field} = ${unpack(name)} WHERE ctid = CAST(CAST(${row} AS text) AS tid)`
})

/** A run that has succeeded never waits again, so it needs no queue. */
const queueRuns = (dialect: Dialect): Step => {
  const { sql, table } = dialect
  type Old = { key: string; workflow: string; job: number; task_list: string; bucket: string }
  type New = Rank & { readonly key: string; readonly queue: string }
  const columns = { ...rankColumns, queue: text(({ queue }: New) => queue) }
  const save = update<New>("runs", { key: text(({ key }) => key) }, columns)
  return inPages<Old>(
    dialect,
    (last) => sql`SELECT key, workflow, job, task_list, bucket FROM ${table("runs")}
      WHERE key > ${last?.key ?? ""} AND status || '' <> 'succeeded' ORDER BY key`,
    (page) => {
      const runs = page.map(({ bucket, job, key, task_list: taskList, workflow }) => {
        const rank = rankOfBucket(bucket)
        return { key, rank, queue: queueOfRun({ workflow, job: job === 1, taskList, ...rank }) }
      })
      return Effect.all([
        store(
          dialect,
          save,
          runs.map(({ key, queue, rank }) => ({ key, queue: queue.id, ...rank }))
        ),
        store(dialect, addQueues, [...new Map(runs.map(({ queue }) => [queue.id, queue])).values()])
      ])
    }
  )
}

const queueTasks = (dialect: Dialect): Step => {
  const { sql, table } = dialect
  type Old = Record<"run" | "task_list" | "activity" | "gate" | "bucket", string> &
    Record<"id" | "spacing", number> & { concurrency: number | null; pin: string | null }
  type New = TaskPlacement & Rank & { readonly run: string; readonly id: number }
  const columns = { ...rankColumns, ...Tables.taskQueue, ...Tables.taskLimit }
  const save = update<New>("tasks", Tables.taskKey, columns)
  const addLimitedQueues = insertMissing("limited_queues", Tables.all.limited_queues)
  return inPages<Old>(
    dialect,
    (last) => sql`SELECT run, id, task_list, activity, gate, concurrency, spacing, pin, bucket FROM ${table("tasks")}
      WHERE (run, id) > (${last?.run ?? ""}, ${last?.id ?? 0}) ORDER BY run, id`,
    (page) => {
      const tasks = page.map(({ activity, bucket, concurrency, gate, id, pin, run, spacing, task_list }): New => {
        const limit = limitOfGate(gate, concurrency, spacing)
        return { run, id, taskList: task_list, activity, pin, limit, ...rankOfBucket(bucket) }
      })
      const limited = tasks.flatMap((task) => (task.limit ? { ...limitedQueueOf(task)!, fairness: task.fairness } : []))
      return Effect.all([
        store(dialect, save, tasks),
        store(dialect, addQueues, [...new Map(tasks.map(queueOfTask).map((queue) => [queue.id, queue])).values()]),
        store(dialect, addLimitedQueues, limited)
      ])
    }
  )
}

/**
 * Fills the columns and the key entry of each waiting signal. An encrypted message has these fields in its readable
 * copy.
 */
const nameSignals = (dialect: Dialect): Step => {
  const { sql, table } = dialect
  const save = update<Tables.Numbered & Pick<NewMessage, "signal">>("messages", Tables.numbered, Tables.signalHead)
  const sizes = (last: Tables.Numbered | undefined): Fragment =>
    sql`SELECT run, number, octet_length(message) AS size FROM ${table("messages")}
      WHERE (run, number) > (${last?.run ?? ""}, ${last?.number ?? 0}) ORDER BY run, number LIMIT ${pageSize}`
  return inPages<Tables.Numbered & { message: string; id: string }>(
    dialect,
    (
      last
    ) => sql`SELECT run, number, message, (SELECT id FROM ${table("runs")} WHERE key = run) AS id FROM ${table("messages")}
      WHERE (run, number) IN (SELECT run, number ${withinBytes(dialect, sizes(last), sql`run, number`, pageBytes)})
      ORDER BY run, number`,
    (page) => {
      const signals = page.flatMap(({ id, message, number, run }) => {
        const sent = Result.getOrUndefined(Result.try(() => readToShow.message(message)))
        return sent?._tag === "Signal" ? { run, id, number, signal: sent } : []
      })
      const keys = signals.map(({ id, run, signal }) => ({ run, ...bareKeyEntryOf(id, signal) }))
      return Effect.all([
        store(dialect, save, signals),
        store(dialect, insertMissing("entries", Tables.all.entries), keys)
      ])
    }
  )
}

/** The ids of the keys of a column's encrypted texts. An id has at most 64 characters. */
const keysIn = ({ isServer, sql, table }: Dialect, name: Table, column: string): Fragment => {
  const rest = `substr(${column}, ${sealedMark.length + 1}, 65)`
  const id = `substr(${rest}, 1, ${isServer ? "strpos" : "instr"}(${rest}, ':') - 1)`
  return sql`SELECT DISTINCT ${sql.literal(id)} AS id FROM ${table(name)}
    WHERE ${sql.literal(`substr(${column}, 1, ${sealedMark.length}) = '${sealedMark}'`)}`
}

/** Records the ids of the keys that hold values, and marks the store as encrypted if there are any. */
const recordKeys = (dialect: Dialect): Step => {
  const { sql, table } = dialect
  const ids = sql.join(
    " UNION ",
    false
  )([
    keysIn(dialect, "runs", "detail"),
    keysIn(dialect, "tasks", "spec"),
    keysIn(dialect, "tasks", "progress"),
    keysIn(dialect, "messages", "message"),
    keysIn(dialect, "events", "event")
  ])
  return Effect.andThen(
    sql`INSERT INTO ${table("encryption_keys")} (id, generation) SELECT id, 0 FROM (${ids}) AS used`,
    sql`INSERT INTO ${table("flags")} (name) SELECT 'encrypted' WHERE EXISTS (SELECT 1 FROM ${table("encryption_keys")})`
  )
}

/**
 * Gives an `ownCode` to each failed or timed-out run that has no activity's failure, and dismisses the replaced runs
 * among them.
 */
const markFailures = ({ sql, table }: Dialect): Step => {
  const hasFailed = sql`status IN ('failed', 'timedOut') AND status <> 'succeeded'`
  const [failed, timedOut] = ["FAILED", "TIMED_OUT"].map((code) => kindOf(noActivity, code))
  return Effect.andThen(
    sql`UPDATE ${table("runs")} SET failure = CASE WHEN status = 'failed' THEN ${failed} ELSE ${timedOut} END,
      failed_at = ended_at, failing_since = ended_at WHERE ${hasFailed} AND failure IS NULL`,
    sql`UPDATE ${table("runs")} SET dismissed = 1 WHERE ${hasFailed} AND id LIKE '%~' || key`
  )
}

/** Fills the new columns and tables from the old columns and tables. */
export const convertRows = Effect.fnUntraced(function* (dialect: Dialect): Effect.fn.Return<void, SqlError> {
  const { isServer, sql, table } = dialect
  if (isServer) {
    for (const column of ["id", "workflow", "task_list"]) yield* unpackNames(dialect, "runs", column)
    yield* unpackNames(dialect, "tasks", "task_list")
  }
  // The name of a job's activity had a suffix.
  yield* sql`UPDATE ${table("runs")} SET job = 1, workflow = substr(workflow, 1, length(workflow) - 4)
    WHERE substr(workflow, length(workflow) - 3) = ${"\tjob"}`
  // An orphan had the deadline -1.
  yield* sql`UPDATE ${table("runs")} SET orphaned = 1, deadline = started_at WHERE deadline = -1`
  // An event that was kept for a follower had its position negated.
  const kept = sql`FROM ${table("events")} WHERE number < 0`
  yield* sql`INSERT INTO ${table("kept_events")} (run, number, event) SELECT run, -number, event ${kept}`
  yield* sql`DELETE ${kept}`
  yield* markFailures(dialect)
  yield* queueRuns(dialect)
  yield* queueTasks(dialect)
  yield* nameSignals(dialect)
  const rates = yield* sql<{ name: string; next_at: number }>`SELECT name, next_at FROM ${table("gates")}`
  const limits = rates.map(({ name, next_at }) => ({ name: storedLimitName(name), nextAt: next_at }))
  yield* store(dialect, insertMissing("limits", Tables.all.limits), limits)
  yield* recordKeys(dialect)
})

/** Sets the due time of each limited queue. It needs the new indexes. */
export const scheduleAllLimits = (dialect: Dialect): Step => {
  const { sql, table } = dialect
  return inPages<{ name: string }>(
    dialect,
    (last) =>
      sql`SELECT DISTINCT limit_name AS name FROM ${table("limited_queues")} WHERE limit_name > ${last?.name ?? ""} ORDER BY 1`,
    (page) => {
      const statements = scheduleLimits(
        dialect,
        page.map(({ name }) => name)
      )
      return Effect.forEach(statements, (statement) => sql.unsafe(...(statement.compile() as [string, Array<unknown>])))
    }
  )
}
