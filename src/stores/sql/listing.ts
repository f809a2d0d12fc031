// Lists runs at a cost that depends on the size of the page, and not of the table.
import * as Effect from "effect/Effect"
import type { Fragment, Statement } from "effect/sql/Statement"
import { newestOf, type RunFilter } from "../../runtime/contract/filter.ts"
import type { Status } from "../../runtime/contract/views.ts"
import type { RunRow } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"
import { type RunRowRecord, toRun } from "./rows.ts"
import * as Tables from "./tables.ts"

/** A run's `detail` can be large, and a listing does not show it. */
const listed = Object.keys(Tables.runRow).map((name) => (name === "detail" ? "NULL AS detail" : name))

/**
 * If at most this many ids have a prefix, their runs are found by the index on `id` and then sorted. If more have it, a
 * scan in key order soon fills a page.
 */
const fewIds = 1000

/** One page of runs. It chooses the index itself: `column || ''` keeps a planner from using that column's. */
const page = (
  { sql, table }: Dialect,
  filter: RunFilter,
  status: Status | undefined,
  byId: boolean
): Statement<RunRowRecord> => {
  const when = <A>(value: A | undefined, condition: (value: A) => Fragment): Array<Fragment> =>
    value === undefined ? [] : [condition(value)]
  const byStatus = !byId && status !== undefined && status !== "succeeded"
  const column = (name: string, isIndexed: boolean): Fragment => sql`${sql.literal(isIndexed ? name : `${name} || ''`)}`
  const [id, key] = [column("id", byId), column("key", !byId)]
  const conditions = [
    ...when(status, (value) => sql`${column("status", byStatus)} = ${value}`),
    // A planner uses the partial index `runs_by_status` only if the query repeats its condition.
    ...(byStatus ? [sql`status <> 'succeeded'`] : []),
    ...when(filter.workflow, (workflow) => sql`${column("workflow", !byId && !byStatus)} = ${workflow}`),
    ...when(filter.idPrefix || undefined, (prefix) => sql`${id} >= ${prefix} AND ${id} < ${`${prefix}\u{10FFFF}`}`),
    ...when(filter.startedFrom, (time) => sql`started_at >= ${time}`),
    ...when(filter.startedBefore, (time) => sql`started_at < ${time}`),
    ...when(filter.endedBy, (time) => sql`ended_at <= ${time}`),
    ...when(filter.keyFrom, (from) => sql`${key} >= ${from}`),
    ...when(filter.keyBelow, (below) => sql`${key} < ${below}`)
  ]
  return sql<RunRowRecord>`SELECT ${sql.csv(listed)} FROM ${table("runs")}
    WHERE ${sql.and(conditions)} ORDER BY ${key} DESC LIMIT ${filter.limit}`
}

/** Lists runs, newest first. Each status is read in the order of its own index, and the pages are merged. */
export const listRuns = Effect.fnUntraced(function* (
  dialect: Dialect,
  filter: RunFilter
): Effect.fn.Return<Array<RunRow>, StoreError> {
  const { sql, table } = dialect
  const { idPrefix, limit, statuses = [undefined] } = filter
  const isRare = (prefix: string): Effect.Effect<boolean, StoreError> => {
    const beyond = sql`SELECT id FROM ${table("runs")} WHERE id >= ${prefix} AND id < ${`${prefix}\u{10FFFF}`}
      ORDER BY id LIMIT 1 OFFSET ${fewIds}`
    return Effect.map(dialect.read({ beyond }), (found) => found.beyond.length === 0)
  }
  const byId = idPrefix ? yield* isRare(idPrefix) : false
  const pages = yield* dialect.read(
    Object.fromEntries(statuses.map((status) => [String(status), page(dialect, filter, status, byId)]))
  )
  return newestOf(Object.values(pages), limit).map(toRun)
})
