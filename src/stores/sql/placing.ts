// Gives due runs or tasks the places that places.ts describes.
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type { Fragment } from "effect/sql/Statement"
import { band, pastLastPriority, round } from "../../runtime/engine/store/places.ts"
import type { ClaimRequest } from "../../runtime/engine/store/Store.ts"
import { defaultPriority } from "../../runtime/model/precedence.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"
import { prepare } from "./prepared.ts"
import { asked, dueOfName, firstOfEach, namesOf, onList, type Queue, tasks } from "./queues.ts"

/** How many rows one statement places, and how many statements a claim waits for. */
const [batch, mostBatches] = [1000, 20]

/** `priorityOf` for the column `bucket`. */
export const priority = `CAST(substr(bucket || '${defaultPriority}', 1, 1) AS integer)`

/** The due rows without a place: those without a limit, and for tasks those with one. */
const unplaced = (dialect: Dialect, queue: Queue): Array<Fragment> =>
  (queue === tasks ? ([0, 1] as const) : ([0] as const)).map((limited) =>
    dueOfName(dialect, queue, limited, `${queue.sortKey} >= 0`)
  )

/** Whether the task list has a row with a priority or a fairness key, and a due row without a place. */
export const needsPlaces = (dialect: Dialect, queue: Queue): Fragment => {
  const { sql } = dialect
  const exists = unplaced(dialect, queue).map((rows) => sql`(SELECT 1 ${rows} LIMIT 1) IS NOT NULL`)
  return sql`(SELECT 1 ${onList(dialect, queue)} AND bucket <> '' AND bucket > '' ORDER BY bucket LIMIT 1) IS NOT NULL
    AND EXISTS (SELECT 1 FROM ${sql.literal(`${queue.table}_names`)} AS names WHERE ${sql.or(exists)})`
}

/**
 * The place that the first new row of the bucket in the row `fresh` follows. Each limit keeps rounds of its own. One that
 * has no place yet begins where the tasks are that can start now.
 */
const placeBefore = (dialect: Dialect, queue: Queue): Fragment => {
  const { sql, table } = dialect
  const placed = (gate: string): Fragment =>
    sql`${onList(dialect, queue)} AND place IS NOT NULL ${sql.literal(queue === tasks ? `AND gate = ${gate}` : "")}`
  const headOf = (column: string, rows: Fragment): Fragment => {
    const value = sql.literal(column)
    return sql`(SELECT ${value} ${rows} AND ${value} > fresh.band AND ${value} < fresh.band + ${sql.literal(String(band))}
      ORDER BY ${value} LIMIT 1)`
  }
  const turns = sql`FROM ${table("turns")} WHERE task_list = ${asked("taskList")} AND due_at IS NOT NULL`
  const heads = [
    headOf("place + 0", placed("fresh.gate")),
    ...(queue === tasks ? [headOf("place + 0", placed("''")), headOf("due_at", turns)] : [])
  ]
  return sql`coalesce((SELECT place ${placed("fresh.gate")} AND bucket = fresh.bucket ORDER BY place DESC LIMIT 1),
    coalesce(${sql.csv(heads)}, fresh.band) - 1)`
}

const statement = (dialect: Dialect, queue: Queue): Fragment => {
  const { rowId, sql, table, unsynced } = dialect
  const [order, most] = [sql.literal(`sort_key, ${queue.ties}`), sql`${sql.literal(String(batch))}`]
  const columns = `${queue.ties}, bucket, ${queue === tasks ? "gate" : "'' AS gate"}`
  const due = unplaced(dialect, queue).map((rows) => firstOfEach(dialect, queue, { rows, columns, most }))
  const bySeek = sql.onDialectOrElse({
    sqlite: () => sql`AND stored.rowid IN (SELECT row_id FROM given)`,
    orElse: () => sql``
  })
  return sql`WITH ${namesOf(dialect, queue)},
    numbered AS MATERIALIZED (
      SELECT row_id, bucket, gate, ${sql.literal(`(${priority} - ${pastLastPriority}) * CAST(${band} AS double precision)`)} AS band,
        row_number() OVER (PARTITION BY bucket, gate ORDER BY ${order}) AS number
      FROM (SELECT * FROM (${sql.join(" UNION ALL ", false)(due)}) AS due ORDER BY ${order} LIMIT ${most}) AS oldest),
    given AS MATERIALIZED (
      SELECT row_id, ${sql.literal(String(round))} * number
        + max(CASE WHEN number = 1 THEN ${placeBefore(dialect, queue)} END) OVER (PARTITION BY bucket, gate) AS place
      FROM numbered AS fresh)
    UPDATE ${table(queue.table)} AS stored SET place = given.place FROM given
    WHERE stored.${sql.literal(rowId)} = given.row_id ${bySeek} RETURNING ${unsynced} AS placed`
}

const statementOf = memoize((dialect: Dialect) =>
  memoize((queue: Queue) => prepare<ClaimRequest>(dialect, statement(dialect, queue)))
)

/** Places the rows of a queue that the worker may claim. A place that is lost is given again. */
export const place = Effect.fnUntraced(function* (
  dialect: Dialect,
  queue: Queue,
  request: ClaimRequest
): Effect.fn.Return<void, StoreError> {
  const next = dialect.write(statementOf(dialect)(queue)(request), { mayBeLost: true })
  for (let batches = 0; batches < mostBatches; batches++) if ((yield* next).length < batch) return
})
