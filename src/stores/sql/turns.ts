// Tells a claim which limits to look at, so that its cost does not depend on how many there are.
//
// A turn says when the first task of a queue may start, or an earlier time, or has that task's place. It has no time
// while the limit is full. Triggers add a turn for each task that is queued or placed. For each that is removed they add
// one with no task list, which asks any worker to look at the whole limit. They only insert, so a commit never waits for
// a claim. A claim locks the limits that it looks at, and leaves one exact turn for each of their queues that still
// has a task.
import type { Fragment } from "effect/sql/Statement"
import type { ClaimRequest } from "../../runtime/engine/store/Store.ts"
import { insert, withRows } from "./bulk.ts"
import { type Columns, integer, millis } from "./columns.ts"
import type { Dialect } from "./Dialect.ts"
import type { Late, Query } from "./prepared.ts"
import { asked, startOf, tasks as queued, worker } from "./queues.ts"
import { columnList, rowsAsSelect, texts } from "./selects.ts"
import * as Tables from "./tables.ts"

type Time = number | Late<ClaimRequest>

/** A queue, with the state in which a claim leaves its limit. */
export interface Visited extends Tables.Queue {
  readonly nextAt: number
  /** The concurrency of the task that the claim had to refuse, which the limit's other queues must not pass. */
  readonly ceiling: number | null
}

const visited = {
  ...Tables.queue,
  next_at: millis(({ nextAt }) => nextAt),
  ceiling: integer(({ ceiling }) => ceiling)
} satisfies Columns<Visited>

const addTurns = insert("turns", Tables.all.turns)

/** Whether the worker can run the tasks of a queue. */
export const isFor = ({ activities, claim, taskList }: ClaimRequest, queue: Tables.Queue): boolean =>
  queue.task_list === taskList && (queue.pin === "" ? activities.includes(queue.activity) : queue.pin === claim.worker)

/** The tasks of a queue, as a FROM clause. SQLite uses `tasks_limited` only if both sides of a match are expressions. */
export const tasksOf = (
  { sql, table }: Dialect,
  queue: (column: keyof Tables.Queue) => Fragment | string,
  now: Time
): Fragment => {
  const hasSame = (column: "task_list" | "activity"): Fragment => {
    const [name, value] = [sql.literal(column), queue(column)]
    return sql`${sql.literal(startOf(column))} = substr(${value}, 1, 200) AND ${name} || '' = ${value}`
  }
  return sql`FROM ${table("tasks")} WHERE gate = ${queue("gate")} AND ${hasSame("task_list")} AND ${hasSame("activity")}
    AND coalesce(pin, '') = ${queue("pin")} || '' AND worker IS NULL AND cancelled = 0 AND gate <> ''
    AND (deadline IS NULL OR deadline > ${now})`
}

/** A column of the first task of the queue in the row `queue`. */
export const ofFirstTask = (dialect: Dialect, column: string, now: Time): Fragment => {
  const { sql } = dialect
  const tasks = tasksOf(dialect, (name) => sql`queue.${sql.literal(name)}`, now)
  return sql`(SELECT ${sql.literal(column)} ${tasks} ORDER BY ${sql.literal(queued.sortKey)}, run, id LIMIT 1)`
}

/** How many tasks run under the limit of the row `queue`. */
export const running = ({ sql, table }: Dialect): Fragment =>
  sql`(SELECT CAST(count(*) AS integer) FROM ${table("tasks")} WHERE gate = queue.gate AND worker IS NOT NULL AND gate <> '')`

/** The turns of the worker's queues, and those that are for any worker, as FROM clauses of a prepared statement. */
const turnsFor = (dialect: Dialect): readonly [own: Fragment, common: Fragment] => {
  const { sql, table } = dialect
  const handled = texts(dialect, ({ activities }: ClaimRequest) => activities)
  return [
    sql`FROM ${table("turns")} WHERE task_list = ${asked("taskList")} AND due_at IS NOT NULL
      AND coalesce(nullif(pin, '') = ${worker}, activity IN (${handled}))`,
    sql`FROM ${table("turns")} WHERE task_list = '' AND due_at <= ${asked("now")}`
  ]
}

/** The time of the worker's next turn, as an expression. */
export const next = (dialect: Dialect): Fragment => {
  const [own, common] = turnsFor(dialect)
  return dialect.sql`coalesce((SELECT due_at ${common} ORDER BY due_at LIMIT 1), (SELECT due_at ${own} ORDER BY due_at LIMIT 1))`
}

/**
 * The limits whose turn has come, as a SELECT of `gate`: at most so many of each kind of turn. One with a place must not
 * crowd out one with a time, whose first task may have a better place and have waited only for its rate.
 */
export const due = (dialect: Dialect, most: Late<ClaimRequest>): Fragment => {
  const { sql } = dialect
  const [own, common] = turnsFor(dialect)
  const kinds = [sql`${own} AND due_at < 0`, sql`${own} AND due_at >= 0 AND due_at <= ${asked("now")}`, common]
  const firsts = kinds.map(
    (turns) => sql`SELECT gate FROM (SELECT gate ${turns} ORDER BY due_at LIMIT ${most}) AS first`
  )
  return sql.join(" UNION ", false)(firsts)
}

/** The queues of the limits in a SELECT, each with how many `turns` it has. */
export const queuesOf = (dialect: Dialect, limits: Fragment): Fragment => {
  const { sql, table } = dialect
  const columns = columnList(dialect, Tables.queue)
  return sql`SELECT ${columns}, CAST(count(*) AS integer) AS turns FROM ${table("turns")}
    WHERE gate IN (${limits}) GROUP BY gate, task_list || '', ${columns}`
}

/**
 * Replaces the turns of some queues. The tasks are read by a later statement than the one that deletes, so whatever a
 * deleted turn stood for is seen. A limit whose rate is still to be kept gets a turn at which it can be forgotten.
 */
export const renew = (dialect: Dialect, queues: ReadonlyArray<Visited>, now: number): Array<Query> => {
  const { sql, table } = dialect
  const columns = columnList(dialect, Tables.queue)
  const rated = new Map(queues.flatMap(({ gate, nextAt }) => (nextAt > now ? [[gate, nextAt]] : [])))
  const expiries = Array.from(rated, ([gate, dueAt]) => ({ gate, task_list: "", activity: "", pin: "", dueAt }))
  return [
    sql`DELETE FROM ${table("turns")} WHERE (gate, task_list || '', activity, pin)
      IN (${rowsAsSelect(dialect, Tables.queue, queues)})`,
    sql`INSERT INTO ${table("turns")} (${columns}, due_at)
      SELECT ${columns}, CASE WHEN is_full THEN NULL WHEN next_at > due_at AND (due_at >= 0 OR next_at > ${now}) THEN next_at ELSE due_at END
      FROM (SELECT queue.*, ${ofFirstTask(dialect, queued.sortKey, now)} AS due_at,
          ${running(dialect)} >= coalesce(ceiling, ${ofFirstTask(dialect, "concurrency", now)}) AS is_full
        FROM (${rowsAsSelect(dialect, visited, queues)}) AS queue) AS found
      WHERE due_at IS NOT NULL`,
    ...withRows(dialect, addTurns, expiries)
  ]
}
