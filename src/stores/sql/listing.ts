// Lists runs at a cost that depends on the size of the page, and not of the table.
import * as Effect from "effect/Effect"
import type { Fragment, Statement } from "effect/sql/Statement"
import { newestOf, type RunFilter } from "../../runtime/contract/filter.ts"
import type { Status } from "../../runtime/contract/views.ts"
import type { RunRow } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"
import { type RunRowRecord, toRun } from "./rows.ts"
import { leads } from "./selects.ts"
import * as Tables from "./tables.ts"

/** A run's `detail` can be large, and a listing does not show it. */
const listed = Object.keys(Tables.runRow).map((name) => (name === "detail" ? "NULL AS detail" : name))

/**
 * If at most this many ids have a prefix, their runs are found by the index on `id` and then sorted. If more have it, a
 * scan in key order soon fills a page.
 */
const fewIds = 1000

type Label = readonly [name: string, value: string]

/** One page of runs. It chooses the index itself: `column || ''` keeps a planner from using that column's. */
const page = (
  dialect: Dialect,
  filter: RunFilter,
  status: Status | undefined,
  byId: boolean,
  label: Label | undefined
): Statement<RunRowRecord> => {
  const { sql, table } = dialect
  const when = <A>(value: A | undefined, condition: (value: A) => Fragment): Array<Fragment> =>
    value === undefined ? [] : [condition(value)]
  const byStatus = !byId && !label && status !== undefined && status !== "succeeded"
  const column = (name: string, isIndexed: boolean): Fragment => sql`${sql.literal(isIndexed ? name : `${name} || ''`)}`
  const [id, key] = [column("id", byId), label ? sql`run` : column("key", !byId)]
  const leading = byStatus ? "status" : !byId && !label && filter.workflow !== undefined ? "workflow" : undefined
  const equals = (name: string, value: string): Fragment =>
    name === leading ? leads(dialect, name, value) : sql`${column(name, false)} = ${value}`
  const conditions = [
    ...when(status, (value) => equals("status", value)),
    // A planner uses the partial index `runs_by_status` only if the query repeats its condition.
    ...(byStatus ? [sql`status <> 'succeeded'`] : []),
    ...when(filter.workflow, (workflow) => equals("workflow", workflow)),
    ...when(filter.idPrefix || undefined, (prefix) => sql`${id} >= ${prefix} AND ${id} < ${`${prefix}\u{10FFFF}`}`),
    ...Object.entries(filter.labels ?? {}).flatMap(([name, value]) =>
      name === label?.[0]
        ? []
        : sql`(SELECT value FROM ${table("entries")} WHERE run = found.key AND kind = 'label' AND name || '' = ${name}) = ${value}`
    ),
    ...when(filter.startedFrom, (time) => sql`started_at >= ${time}`),
    ...when(filter.startedBefore, (time) => sql`started_at < ${time}`),
    ...when(filter.endedBy, (time) => sql`ended_at <= ${time}`),
    ...when(filter.keyFrom, (from) => sql`${key} >= ${from}`),
    ...when(filter.keyBelow, (below) => sql`${key} < ${below}`)
  ]
  const runs = label
    ? sql`(SELECT run ${withLabel(dialect, label)}) AS labelled ${sql.onDialectOrElse({
        pg: () => sql`CROSS JOIN LATERAL (SELECT * FROM ${table("runs")} WHERE key = labelled.run OFFSET 0) AS found`,
        orElse: () => sql`CROSS JOIN ${table("runs")} AS found ON found.key = labelled.run`
      })}`
    : sql`${table("runs")} AS found`
  return sql<RunRowRecord>`SELECT ${sql.csv(listed)} FROM ${runs}
    WHERE ${sql.and(conditions)} ORDER BY ${sql.literal(leading ? `${leading} DESC,` : "")} ${key} DESC LIMIT ${filter.limit}`
}

/** The rows of `entries` that give runs a label. */
const withLabel = ({ sql, table }: Dialect, [name, value]: Label): Fragment =>
  sql`FROM ${table("entries")} WHERE kind = 'label' AND name = ${name} AND value = ${value}`

/**
 * Orders labels so that the first leads the search: the one whose newest runs reach back furthest, or that has the
 * fewest.
 */
const rarestFirst = Effect.fnUntraced(function* (dialect: Dialect, labels: Array<Label>) {
  if (labels.length < 2) return labels
  const probe = (label: Label) => dialect.sql<{ count: number; oldest: string | null }>`
    SELECT CAST(count(*) AS integer) AS count, min(run) AS oldest
    FROM (SELECT run ${withLabel(dialect, label)} ORDER BY run DESC LIMIT ${fewIds}) AS newest`
  const found = yield* dialect.read(Object.fromEntries(labels.map((label) => [label[0], probe(label)])))
  return labels.toSorted(([a], [b]) => {
    const [first, second] = [found[a]![0]!, found[b]![0]!]
    return first.count - second.count || (first.oldest! < second.oldest! ? -1 : 1)
  })
})

/** Whether a status is so rare that its own index finds a page sooner than that of a label. */
const hasFewRuns = ({ read, sql, table }: Dialect, status: Status | undefined): Effect.Effect<boolean, StoreError> =>
  status === undefined || status === "succeeded"
    ? Effect.succeed(false)
    : Effect.map(
        read({
          beyond: sql`SELECT key FROM ${table("runs")} WHERE status = ${status} AND status <> 'succeeded'
            ORDER BY key LIMIT 1 OFFSET ${fewIds}`
        }),
        ({ beyond }) => beyond.length === 0
      )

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
  const [label] = byId ? [] : yield* rarestFirst(dialect, Object.entries(filter.labels ?? {}))
  const pageOf = Effect.fnUntraced(function* (status: Status | undefined) {
    const isByLabel = label !== undefined && !(yield* hasFewRuns(dialect, status))
    return [String(status), page(dialect, filter, status, byId, isByLabel ? label : undefined)] as const
  })
  const pages = yield* dialect.read(Object.fromEntries(yield* Effect.forEach(statuses, pageOf)))
  return newestOf(Object.values(pages), limit).map(toRun)
})
