// The part of a claim that takes tasks with a limit. Each gate has a queue of its own, so a closed one blocks no other.
import type { Fragment, Statement } from "effect/sql/Statement"
import { nextAfter, room } from "../../runtime/engine/store/limits.ts"
import type { Dialect } from "./Dialect.ts"
import { distinct, type GateRecord, rowsAsSelect, type TaskRecord, texts, toGate } from "./rows.ts"

/** How busy a gate is. */
export interface Load {
  readonly gate: string
  readonly running: number
  readonly next_at: number | null
}

/** The first task behind a gate, and how busy the gate is. */
export interface Head extends GateRecord, Load {
  readonly due_at: number
}

const load = ({ sql, table }: Dialect, name: Fragment): Fragment => sql`
  (SELECT CAST(count(*) AS integer) FROM ${table("tasks")} WHERE gate = ${name} AND worker IS NOT NULL AND gate <> '') AS running,
  (SELECT next_at FROM ${table("gates")} AS rate WHERE rate.name = ${name}) AS next_at`

/** How many tasks a gate lets through now. */
export const roomAt = (gate: GateRecord, { next_at, running }: Load, now: number): number =>
  room(toGate(gate), { running, nextAt: next_at ?? 0 }, now)

/** The head of each gate in the rows `queued`, among those that are `eligible`. */
export const heads = (dialect: Dialect, queued: Fragment, eligible: Fragment): Statement<Head> => {
  const { sql, table } = dialect
  return sql<Head>`SELECT head.gate, head.concurrency, head.spacing, head.due_at, ${load(dialect, sql`head.gate`)}
    FROM (${distinct(dialect, sql`gate`, queued)}) AS names CROSS JOIN ${table("tasks")} AS head
    WHERE (head.run, head.id) = (SELECT run, id ${queued} AND gate = names.name AND ${eligible} ORDER BY due_at, run, id LIMIT 1)
    ORDER BY head.due_at`
}

/** Locks gates, in order. Their load must be read by a later statement, which sees what the last holder did. */
export const lock = (dialect: Dialect, open: ReadonlyArray<Head>): Statement<object> =>
  dialect.sql`INSERT INTO ${dialect.table("gates")} AS rate (name, next_at)
    SELECT text, 0 FROM (${texts(
      dialect,
      open.map(({ gate }) => gate)
    )}) AS names WHERE true ORDER BY text
    ON CONFLICT (name) DO UPDATE SET next_at = rate.next_at`

/** The load of some gates. */
export const loads = (dialect: Dialect, open: ReadonlyArray<Head>): Statement<Load> =>
  dialect.sql<Load>`SELECT text AS gate, ${load(dialect, dialect.sql`names.text`)}
    FROM (${texts(
      dialect,
      open.map(({ gate }) => gate)
    )}) AS names`

/** Notes when each gate may next be passed, once these tasks have started. */
export const pace = (dialect: Dialect, started: ReadonlyArray<TaskRecord>, now: number): Statement<object> => {
  const byGate = Map.groupBy(started, ({ gate }) => gate)
  const rows = Array.from(byGate, ([name, tasks]) => [name, nextAfter(toGate(tasks[0]!), tasks.length, now)])
  return dialect.sql`UPDATE ${dialect.table("gates")} AS rate SET next_at = given.next_at
    FROM (${rowsAsSelect(dialect, { name: "text", next_at: "double precision" }, rows)}) AS given WHERE rate.name = given.name`
}
