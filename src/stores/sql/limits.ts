// The part of a claim that takes tasks with a limit. Each limit has queues of its own, so a full one blocks no other.
import { memoize } from "effect/Function"
import type { Fragment, Statement } from "effect/sql/Statement"
import { admit, type LimitState, nextAfter, room } from "../../runtime/engine/store/limits.ts"
import type { ClaimRequest } from "../../runtime/engine/store/Store.ts"
import { remove, update, withRows } from "./bulk.ts"
import type { Dialect } from "./Dialect.ts"
import { type Bound, late, prepare, type Query } from "./prepared.ts"
import { asked, tasks } from "./queues.ts"
import { type LimitRecord, toLimit } from "./rows.ts"
import { columnList, rowsAsSelect, texts } from "./selects.ts"
import * as Tables from "./tables.ts"
import * as Turns from "./turns.ts"

/** A queue, with how much of its limit is in use: the tasks that run under it, and when its rate allows the next. */
export interface Usage extends Tables.Queue {
  readonly turns: number
  readonly running: number
  readonly next_at: number | null
}

/** A queue with its first task. `due_at` is that task's place or time, and is null if it has none. */
export interface Head extends Usage, LimitRecord {
  readonly due_at: number | null
}

/** The limits that a claim locks, and how many tasks it reads from each queue that it may take some from. */
export interface Plan {
  readonly names: ReadonlyArray<string>
  readonly reads: ReadonlyArray<readonly [queue: Tables.Queue, most: number]>
}

/** What the limits make of the tasks that were read. */
export interface Admission<Task> {
  readonly admitted: ReadonlyArray<Task>
  /** The first task that each limit has refused. */
  readonly refused: ReadonlyMap<string, Task>
}

/** How many turns a claim looks at: one for each free slot, within these bounds. Each may cost a statement. */
const [minTurns, maxTurns] = [16, 100]

const limitKey = { name: Tables.all.gates.name }
const saveRates = update("gates", limitKey, { next_at: Tables.all.gates.next_at })
const forgetRates = remove("gates", limitKey)

const toState = ({ next_at, running }: Usage): LimitState => ({ running, nextAt: next_at ?? 0 })

const statesOf = (usages: ReadonlyArray<Usage>): Map<string, LimitState> =>
  new Map(usages.map((usage) => [usage.gate, toState(usage)]))

const usageColumns = (dialect: Dialect): Fragment =>
  dialect.sql`queue.*, ${Turns.running(dialect)} AS running,
    (SELECT next_at FROM ${dialect.table("gates")} WHERE name = queue.gate) AS next_at`

/** Reads the queues of the limits whose turn has come. */
export const heads: (dialect: Dialect) => (request: ClaimRequest) => Bound<Head> = memoize((dialect: Dialect) => {
  const { sql } = dialect
  const limits = Turns.due(
    dialect,
    late(({ maxTasks }) => Math.min(Math.max(maxTasks, minTurns), maxTurns))
  )
  const first = Object.entries({ due_at: tasks.sortKey, concurrency: "concurrency", spacing: "spacing" }).map(
    ([name, value]) => sql`${Turns.ofFirstTask(dialect, value, asked("now"))} AS ${sql.literal(name)}`
  )
  return prepare(
    dialect,
    sql`SELECT ${usageColumns(dialect)}, ${sql.csv(first)} FROM (${Turns.queuesOf(dialect, limits)}) AS queue`
  )
})

/** Serves the limits whose tasks come first. One that has room, and only lacks a slot, keeps its turn as it is. */
export const plan = (request: ClaimRequest, heads: ReadonlyArray<Head>): Plan => {
  const { maxTasks, now } = request
  const roomOf = (head: Head): number => Math.min(maxTasks, room(toLimit(head), toState(head), now))
  const due = heads
    .filter((head) => head.due_at !== null && head.due_at <= now && Turns.isFor(request, head))
    .sort((a, b) => a.due_at! - b.due_at!)
  const withRoom = [...new Set(due.filter((head) => roomOf(head) > 0).map(({ gate }) => gate))]
  const [served, passed] = [new Set(withRoom.slice(0, maxTasks)), new Set(withRoom.slice(maxTasks))]
  const toRenew = heads.filter(({ gate, task_list, turns }) => !passed.has(gate) || task_list === "" || turns > 1)
  return {
    names: [...new Set(toRenew.map(({ gate }) => gate))],
    reads: due.filter(({ gate }) => served.has(gate)).map((head) => [head, Math.max(1, roomOf(head))])
  }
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

/** Reads the queues of some limits. A limit that has none left still gives a row, with no task list. */
export const usage = (dialect: Dialect, names: ReadonlyArray<string>): Statement<Usage> => {
  const { sql } = dialect
  const limits = texts(dialect, names)
  return sql<Usage>`SELECT ${usageColumns(dialect)} FROM (${Turns.queuesOf(dialect, limits)}
    UNION ALL SELECT text, '', '', '', 0 FROM (${limits}) AS names) AS queue`
}

/** Lets tasks through their limits. They come in order. */
export const admission = <Task extends LimitRecord>(
  usages: ReadonlyArray<Usage>,
  waiting: ReadonlyArray<Task>,
  now: number
): Admission<Task> => {
  const states = statesOf(usages)
  const refused = new Map<string, Task>()
  const admitted = [...Map.groupBy(waiting, ({ gate }) => gate)].flatMap(([name, tasks]) => {
    const count = admit(tasks.map(toLimit), states.get(name)!, now)
    if (count < tasks.length) refused.set(name, tasks[count]!)
    return tasks.slice(0, count)
  })
  return { admitted, refused }
}

/**
 * Stores the state of the locked limits, once the `started` tasks are marked as claimed. A limit keeps its row only
 * until its rate allows the next start.
 */
export const store = (
  dialect: Dialect,
  usages: ReadonlyArray<Usage>,
  { refused }: Admission<LimitRecord>,
  started: ReadonlyArray<LimitRecord>,
  now: number
): Array<Query> => {
  const nextAts = new Map(usages.map((usage) => [usage.gate, toState(usage).nextAt]))
  for (const task of started)
    if (task.gate !== "") nextAts.set(task.gate, nextAfter(toLimit(task), nextAts.get(task.gate)!, now))
  const limits = Array.from(nextAts, ([name, nextAt]) => ({ name, nextAt }))
  const { idle = [], rated = [] } = Object.groupBy(limits, ({ nextAt }) => (nextAt > now ? "rated" : "idle"))
  const queues = usages.map((queue) => ({
    ...queue,
    nextAt: nextAts.get(queue.gate)!,
    ceiling: refused.get(queue.gate)?.concurrency ?? null
  }))
  return [
    ...withRows(dialect, saveRates, rated),
    ...withRows(dialect, forgetRates, idle),
    ...Turns.renew(dialect, queues, now)
  ]
}
