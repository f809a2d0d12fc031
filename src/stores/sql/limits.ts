// The part of a claim that takes tasks with a limit. Each limit has a queue of its own, so a full one blocks no other.
import type { Fragment, Statement } from "effect/sql/Statement"
import { nextAfter, room } from "../../runtime/engine/store/limits.ts"
import type { Dialect } from "./Dialect.ts"
import { type LimitRecord, type TaskRecord, toLimit } from "./rows.ts"
import { columnList, distinct, rowsAsSelect, texts } from "./selects.ts"
import * as Tables from "./tables.ts"

/** How much of a limit is in use: the tasks that run under it, and when its rate allows the next. */
export interface Usage {
  readonly gate: string
  readonly running: number
  readonly next_at: number | null
}

/** The first task in a limit's queue, with the limit's usage. */
export interface Head extends LimitRecord, Usage {
  readonly due_at: number
}

const usageColumns = ({ sql, table }: Dialect, name: Fragment): Fragment => sql`
  (SELECT CAST(count(*) AS integer) FROM ${table("tasks")} WHERE gate = ${name} AND worker IS NOT NULL AND gate <> '') AS running,
  (SELECT next_at FROM ${table("gates")} AS rate WHERE rate.name = ${name}) AS next_at`

/** How many tasks a limit allows to start now. */
export const roomAt = (limit: LimitRecord, { next_at, running }: Usage, now: number): number =>
  room(toLimit(limit), { running, nextAt: next_at ?? 0 }, now)

/** The head of each limit's queue in the rows `queued`, among those that are `eligible`. */
export const heads = (dialect: Dialect, queued: Fragment, eligible: Fragment): Statement<Head> => {
  const { sql, table } = dialect
  return sql<Head>`SELECT ${columnList(dialect, Tables.taskLimit)}, head.due_at, ${usageColumns(dialect, sql`head.gate`)}
    FROM (${distinct(dialect, sql`gate`, queued)}) AS names CROSS JOIN ${table("tasks")} AS head
    WHERE (head.run, head.id) = (SELECT run, id ${queued} AND gate = names.name AND ${eligible} ORDER BY due_at, run, id LIMIT 1)
    ORDER BY head.due_at`
}

/**
 * Locks limits in the order of their names. Their usage must be read by a later statement, because only that sees what
 * the previous holder of the lock has written.
 */
export const lock = (dialect: Dialect, names: ReadonlyArray<string>): Statement<object> => {
  const { sql, table } = dialect
  const unused = names.map((name) => ({ name, nextAt: 0 }))
  return sql`INSERT INTO ${table("gates")} AS rate (${columnList(dialect, Tables.all.gates)})
    SELECT * FROM (${rowsAsSelect(dialect, Tables.all.gates, unused)}) AS given WHERE true ORDER BY name
    ON CONFLICT (name) DO UPDATE SET next_at = rate.next_at`
}

/** Reads the usage of some limits. */
export const usage = (dialect: Dialect, names: ReadonlyArray<string>): Statement<Usage> => {
  const { sql } = dialect
  return sql<Usage>`SELECT text AS gate, ${usageColumns(dialect, sql`names.text`)} FROM (${texts(dialect, names)}) AS names`
}

/** Stores when each limit's rate allows its next task, now that these have started. */
export const recordStarts = (dialect: Dialect, started: ReadonlyArray<TaskRecord>, now: number): Statement<object> => {
  const byLimit = Map.groupBy(started, ({ gate }) => gate)
  const rows = Array.from(byLimit, ([name, tasks]) => ({
    name,
    nextAt: nextAfter(toLimit(tasks[0]!), tasks.length, now)
  }))
  return dialect.sql`UPDATE ${dialect.table("gates")} AS rate SET next_at = given.next_at
    FROM (${rowsAsSelect(dialect, Tables.all.gates, rows)}) AS given WHERE rate.name = given.name`
}
