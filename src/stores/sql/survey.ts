// The first half of a claim: it reads the first rows of each queue, for `choose` to choose from. It takes no lock.
import { memoize } from "effect/Function"
import type { Fragment } from "effect/sql/Statement"
import { burst, type Candidate, type Rotation, toLane, type Waiter } from "../../runtime/engine/store/choose.ts"
import { mostOf, turnsFor } from "../../runtime/engine/store/claiming.ts"
import type { Queue } from "../../runtime/engine/store/queues.ts"
import type { ClaimRequest } from "../../runtime/engine/store/Store.ts"
import type { Dialect } from "./Dialect.ts"
import { lacksKey } from "./encrypted.ts"
import { countRunning } from "./limits.ts"
import { late, prepare } from "./prepared.ts"
import { earliest, type LimitRecord, toLimit } from "./rows.ts"
import { isNamed, jsonArrays, texts } from "./selects.ts"
import { asked, waiting } from "./waiters.ts"

/** The values of these statements. `limits` are the names of the limits whose queues are read. */
export interface Surveyed extends ClaimRequest {
  readonly rotation: Rotation
  readonly limits: ReadonlyArray<string>
  readonly floor: number
}

/** A lane: the first due rows of one queue and one fairness key. */
interface Lane {
  readonly waiter: Waiter
  readonly id: string
  readonly fairness: number
  /** How many rows were asked for. `first` has one extra row if the lane has more. */
  readonly most: number
  /** A JSON array of each row's due time and size, and the values that settle a tie. */
  readonly first: string | null
}

/** A queue that has waiters of one kind, with the lane of the waiters that have no fairness key. */
export interface Head extends Lane, Pick<Queue, "kind" | "handler" | "priority">, Partial<LimitRecord> {
  /** When the next row without a fairness key becomes due, and the next row with a key. */
  readonly next: number | null
  readonly next_with_key: number | null
  /** The earliest due time, past or future, of a row with a fairness key. */
  readonly first_with_key: number | null
  /** Whether the store is encrypted, and the worker does not encrypt. SQLite gives a boolean as a number. */
  readonly lacks_key: boolean | number
}

/** A limited queue, with the fairness key that had the latest turn and the state of its limit. */
export interface LimitedHead extends Head {
  readonly limit_name: string
  readonly turn: number
  readonly running: number
  readonly on_trial: number
  readonly next_at: number
}

/** Aggregates the rows of `first` into a `Lane.first`. */
const asJson = (dialect: Dialect): Fragment => jsonArrays(dialect, "due_at, bytes, name, id")

/** Whether a pause holds back the waiters of a queue. A job that has begun still gets its report and its messages. */
const isPaused = (dialect: Dialect, waiter: Waiter): Fragment =>
  waiter === "dueRun"
    ? dialect.sql`false`
    : dialect.sql`(kind <> 'workflow' AND handler IN (${texts(dialect, ({ paused }: Surveyed) => paused)}))`

/** Selects a `Head` for each row of `queue` that has such waiters. A queue that has none costs two seeks. */
const heads = (dialect: Dialect, waiter: Waiter, most: Fragment): Fragment => dialect.sql`
  WITH waiter AS NOT MATERIALIZED (${waiting(dialect, waiter)})
  SELECT queue.*, ${dialect.sql.literal(`'${waiter}'`)} AS waiter, 0 AS fairness, ${most} AS most,
    (SELECT ${asJson(dialect)} FROM (
      SELECT due_at, bytes, name, id FROM waiter WHERE queue = queue.id AND fairness = 0 AND due_at <= ${asked.now} AND is_for_worker
      ORDER BY due_at, name, id LIMIT ${most} + 1) AS first) AS first,
    (SELECT due_at FROM waiter WHERE queue = queue.id AND fairness = 0 AND due_at > ${asked.now} ORDER BY due_at LIMIT 1) AS next,
    (SELECT due_at FROM waiter WHERE queue = queue.id AND fairness <> 0 AND due_at > ${asked.now} ORDER BY due_at LIMIT 1) AS next_with_key,
    (SELECT due_at FROM waiter WHERE queue = queue.id AND fairness <> 0 ORDER BY due_at LIMIT 1) AS first_with_key
  FROM queue
  WHERE kind ${dialect.sql.literal(waiter === "newRun" || waiter === "dueRun" ? "IN" : "NOT IN")} ('workflow', 'job')
    AND NOT ${isPaused(dialect, waiter)}
    AND coalesce(
      (SELECT 1 FROM waiter WHERE queue = queue.id AND fairness = 0 ORDER BY due_at LIMIT 1),
      (SELECT 1 FROM waiter WHERE queue = queue.id AND fairness <> 0 ORDER BY due_at LIMIT 1)) IS NOT NULL`

/**
 * Selects a `Lane` for each of the fairness keys whose turns come next. `queues` gives `id`, `turn` and `most`. The
 * walk goes from key to key, wraps around after the last key, and ends when it meets its first key again.
 *
 * A seek for the next key has to step over the rows that are due later. So if at most 50 rows are due, they are read by
 * due time instead. The keys that are found share `most`. In SQLite a LIMIT cannot depend on the outer row, so there
 * every key gets the largest share.
 */
const keysInTurn = (dialect: Dialect, waiter: Waiter, queues: Fragment): Fragment => dialect.sql`
  WITH RECURSIVE waiter AS NOT MATERIALIZED (${waiting(dialect, waiter)}),
  ready AS NOT MATERIALIZED (SELECT * FROM waiter WHERE due_at <= ${asked.now} AND is_for_worker),
  walk (id, most, has_few, steps, first_key, fairness) AS (
    SELECT id, most,
      (SELECT 1 FROM waiter WHERE queue = queue.id AND fairness <> 0 AND due_at <= ${asked.now} ORDER BY due_at LIMIT 1 OFFSET 50) IS NULL,
      0, CAST(0 AS double precision), CAST(turn AS double precision) FROM (${queues}) AS queue
    WHERE (SELECT due_at FROM waiter WHERE queue = queue.id AND fairness <> 0 ORDER BY due_at LIMIT 1) <= ${asked.now}
    UNION ALL
    SELECT id, most, has_few, steps + 1, CASE WHEN steps = 1 THEN fairness ELSE first_key END,
      CASE WHEN has_few THEN (
        SELECT coalesce(min(fairness) FILTER (WHERE fairness > walk.fairness), min(fairness))
        FROM (SELECT fairness FROM ready WHERE queue = walk.id AND fairness <> 0 ORDER BY due_at LIMIT 50) AS few)
      ELSE coalesce(
        (SELECT fairness FROM ready WHERE queue = walk.id AND fairness > walk.fairness ORDER BY fairness LIMIT 1),
        (SELECT fairness FROM ready WHERE queue = walk.id AND fairness > 0 ORDER BY fairness LIMIT 1)) END
    FROM walk WHERE steps = 0 OR (steps <= most + 1 AND fairness <> first_key)),
  share AS MATERIALIZED (
    SELECT id, fairness, CAST((most - 1 + count(*) OVER keys) / count(*) OVER keys AS integer) AS most
    FROM walk WHERE steps > 0 AND fairness <> first_key WINDOW keys AS (PARTITION BY id))
  SELECT share.*, ${dialect.sql.literal(`'${waiter}'`)} AS waiter,
    (SELECT ${asJson(dialect)} FROM (
      SELECT due_at, bytes, name, id FROM ready WHERE queue = share.id AND fairness = share.fairness
      ORDER BY due_at, name, id LIMIT ${dialect.sql.literal(dialect.isServer ? "share.most" : "(SELECT max(most) FROM share)")} + 1
    ) AS first) AS first
  FROM share`

/** Whether a row of `queues` is for the worker's task list and handlers. Every worker serves the pinned tasks. */
const isServed = (dialect: Dialect): Fragment => {
  const handlers = texts(dialect, ({ activities, jobs, workflows }: Surveyed) => [
    ...workflows.map((name) => `workflow ${name}`),
    ...jobs.map((name) => `job ${name}`),
    ...activities.map((name) => `task ${name}`)
  ])
  return dialect.sql`${isNamed(dialect, "task_list", asked.taskList)} AND (kind = 'pinned' OR kind || ' ' || handler IN (${handlers}))`
}

const mostFor = ({ sql }: Dialect, waiter: Waiter): Fragment =>
  sql`CAST(${late<Surveyed>((request) => mostOf(request, waiter))} AS integer)`

const waiters: ReadonlyArray<Waiter> = ["task", "limitedQueue", "newRun", "dueRun"]

/** The statements for the queues that have no limit. */
export const ofQueues = memoize((dialect: Dialect) => {
  const { sql, table } = dialect
  const keys = waiters.map((waiter) => {
    const turns = late<Surveyed>(({ rotation }) => JSON.stringify(turnsFor(rotation, waiter)))
    const queues = sql`SELECT id, CAST(${turns} AS ${sql.literal(dialect.isServer ? "json" : "text")}) ->> priority AS turn,
      ${mostFor(dialect, waiter)} AS most FROM ${table("queues")} WHERE ${isServed(dialect)} AND NOT ${isPaused(dialect, waiter)}`
    return [waiter, prepare<Surveyed, Lane>(dialect, keysInTurn(dialect, waiter, queues))] as const
  })
  const all = waiters.map((waiter) => sql`SELECT * FROM (${heads(dialect, waiter, mostFor(dialect, waiter))}) AS heads`)
  return {
    heads: prepare<Surveyed, Head>(
      dialect,
      sql`WITH queue AS MATERIALIZED (
          SELECT id, kind, handler, priority, ${lacksKey(dialect)} AS lacks_key FROM ${table("queues")} WHERE ${isServed(dialect)})
        ${sql.join(" UNION ALL ", false)(all)}`
    ),
    keys: new Map(keys)
  }
})

/** The statements for the queues of some limits. Run them in a transaction that has locked those limits. */
export const ofLimits = memoize((dialect: Dialect) => {
  const { sql, table } = dialect
  const queues = sql`
    SELECT limited.id, kind, handler, priority, limit_name, concurrency, spacing, suspects, fairness AS turn,
      ${countRunning(dialect, "*")} AS running, ${countRunning(dialect, "suspects")} AS on_trial,
      (SELECT next_at FROM ${table("limits")} WHERE name = limited.limit_name) AS next_at
    FROM ${table("limited_queues")} AS limited CROSS JOIN ${table("queues")} AS parent
    WHERE parent.id = limited.queue || '' AND ${isServed(dialect)}
      AND limit_name IN (${texts(dialect, ({ limits }: Surveyed) => limits)})`
  // PostgreSQL reads no more rows of a queue than its limit could let start.
  const most = dialect.isServer
    ? sql`CAST(least(${mostFor(dialect, "task")}, queue.concurrency, ceil(${sql.literal(String(burst))} / nullif(queue.spacing, 0))) AS integer)`
    : mostFor(dialect, "task")
  return {
    heads: prepare<Surveyed, LimitedHead>(
      dialect,
      sql`WITH queue AS MATERIALIZED (${queues}) SELECT * FROM (${heads(dialect, "task", most)}) AS heads`
    ),
    keys: prepare<Surveyed, Lane>(
      dialect,
      keysInTurn(dialect, "task", sql`SELECT id, turn, ${most} AS most FROM (${queues}) AS queue`)
    )
  }
})

/** The candidates in the queues' heads, and in the lanes of their fairness keys. */
export const toCandidates = (found: ReadonlyArray<Head>, keys: ReadonlyArray<Lane>): Array<Candidate> => {
  const byId = new Map(found.map((head) => [head.id, head]))
  return [...found, ...keys].flatMap(({ fairness, first, id: queue, most, waiter }) => {
    const head = byId.get(queue)
    // A queue that got its first row after the heads were read waits for the next claim.
    if (head === undefined || first === null) return []
    const [{ handler, kind, priority }, limit] = [head, toLimit(head)]
    const rows: Array<[dueAt: number, bytes: number, name: string, id: number]> = JSON.parse(first)
    const candidates = rows.map(([dueAt, bytes, name, id]): Candidate => {
      return { waiter, queue, kind, handler, priority, fairness, limit, dueAt, name, id, bytes, isLastRead: false }
    })
    return toLane(candidates, most)
  })
}

/** The next future due time in these queues. */
export const nextOf = (found: ReadonlyArray<Head>): number | null =>
  earliest(found.flatMap(({ next, next_with_key }) => [next, next_with_key]))
