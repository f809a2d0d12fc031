// Lists runs at a cost that depends on the size of the page, and not of the table, by choosing which index to start
// from.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import type { Fragment, Statement } from "effect/sql/Statement"
import { countedStatuses, type FailureCount } from "../../runtime/contract/failures.ts"
import { asksForFailure, newestOf, type RunFilter } from "../../runtime/contract/filter.ts"
import { fromKind, isKindFor, kindOf } from "../../runtime/engine/store/failures.ts"
import type { Store } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"
import {
  idHas,
  idStartsWith,
  type Label,
  type Lead,
  onlyFor,
  type PageFilter,
  selectCount,
  selectPage,
  withLabel
} from "./listingPage.ts"
import { toRun } from "./rows.ts"
import { distinct, indexed, leads } from "./selects.ts"

type Read<A> = Effect.Effect<A, StoreError>

/**
 * If at most this many runs have a value, that value's index finds a page fastest. With more, any index soon fills a
 * page.
 */
const few = 1000

/** Each kind of failure is read from its own part of the index, unless a filter matches more kinds than this. */
const fewKinds = 20

/** Whether few runs meet a condition, given the order of the index that serves it. */
const areFew = ({ read, sql, table }: Dialect, condition: Fragment, order: Fragment): Read<boolean> =>
  Effect.map(
    read({
      beyond: sql`SELECT 1 FROM ${table("runs")} WHERE ${condition} ORDER BY ${order} LIMIT 1 OFFSET ${few}`
    }),
    ({ beyond }) => beyond.length === 0
  )

/**
 * The most selective label: the label with the fewest runs, or else the label whose newest runs reach back furthest.
 */
const rarestOf = Effect.fnUntraced(function* (dialect: Dialect, labels: Array<Label>) {
  if (labels.length < 2) return labels[0]
  const probe = (label: Label) => dialect.sql<{ count: number; oldest: string | null }>`
    SELECT CAST(count(*) AS integer) AS count, min(run) AS oldest
    FROM (SELECT run ${withLabel(dialect, label)} ORDER BY run DESC LIMIT ${few}) AS newest`
  const found = yield* dialect.read(Object.fromEntries(labels.map((label) => [label[0], probe(label)])))
  return labels.toSorted(([a], [b]) => {
    const [first, second] = [found[a]![0]!, found[b]![0]!]
    return first.count - second.count || (first.oldest! < second.oldest! ? -1 : 1)
  })[0]
})

/** The ids that contain a text, if they are few. No index can find them, so this reads every id. */
const fewIdsWith = (dialect: Dialect, part: string): Read<Lead | undefined> => {
  const { read, sql, table } = dialect
  const found = sql<{
    id: string
  }>`SELECT id FROM ${table("runs")} WHERE ${idHas(dialect, part)} LIMIT ${few + 1}`
  return Effect.map(read({ found }), ({ found }) =>
    found.length > few ? undefined : { by: "ids", ids: found.map(({ id }) => id) }
  )
}

/** The stored kinds of failure that a filter asks for. */
const kindsFor = (dialect: Dialect, filter: RunFilter): Read<Array<string> | undefined> => {
  const [{ read, sql, table }, { activity, code }] = [dialect, filter]
  if (!asksForFailure(filter)) return Effect.undefined
  if (activity !== undefined && code !== undefined)
    return Effect.succeed([kindOf(activity, code)].filter((kind) => isKindFor(filter, kind)))
  const all = sql<{
    name: string
  }>`${distinct(dialect, "failure", sql`FROM ${table("runs")} WHERE ${sql.literal(onlyFor.failure)}`)}`
  return Effect.map(read({ all }), (found) => found.all.flatMap(({ name }) => (isKindFor(filter, name) ? name : [])))
}

/** A `Lead` that works for every status of the filter, if there is one. */
const narrowLead = Effect.fnUntraced(function* (
  dialect: Dialect,
  { idContains, idPrefix, waiting }: RunFilter,
  kinds: ReadonlyArray<string> | undefined
): Effect.fn.Return<Lead | undefined, StoreError> {
  if (idPrefix && (yield* areFew(dialect, idStartsWith(dialect, idPrefix, true), indexed(dialect, "id"))))
    return { by: "id" }
  if (kinds !== undefined && kinds.length <= fewKinds) return { by: "failure" }
  if (waiting !== undefined) return { by: "backlog" }
  return idContains ? yield* fewIdsWith(dialect, idContains) : undefined
})

/** Chooses a `Lead`: a column whose value few runs have, or else a label, or else any indexed column. */
const broadLead = Effect.fnUntraced(function* (
  dialect: Dialect,
  filter: PageFilter
): Effect.fn.Return<Lead, StoreError> {
  const { labels = {}, status, taskList, workflow } = filter
  const values = [
    ["status", status === "succeeded" ? undefined : status],
    ["workflow", workflow],
    ["task_list", taskList === "default" ? undefined : taskList]
  ] as const
  const columns = values.flatMap(([by, value]) => (value === undefined ? [] : { by, value }))
  const hasChoice = columns.length + Object.keys(labels).length > 1
  for (const { by, value } of hasChoice ? columns : []) {
    const condition = dialect.sql`${leads(dialect, by, value)} AND ${dialect.sql.literal(onlyFor[by])}`
    if (yield* areFew(dialect, condition, dialect.sql`${indexed(dialect, by)}, key`)) return { by }
  }
  const label = yield* rarestOf(dialect, Object.entries(labels))
  return label ? { by: "label", label } : { by: columns[0]?.by ?? "key" }
})

/** Reads each status and each kind of failure from its own part of an index. No run is in two parts. */
const readParts = Effect.fnUntraced(function* <Row extends object>(
  dialect: Dialect,
  filter: RunFilter,
  select: (dialect: Dialect, part: PageFilter, lead: Lead) => Statement<Row>
): Effect.fn.Return<Array<ReadonlyArray<Row>>, StoreError> {
  const kinds = yield* kindsFor(dialect, filter)
  const lead = yield* narrowLead(dialect, filter, kinds)
  const parts = (lead?.by === "failure" ? kinds!.map((kind) => [kind]) : [kinds]).flatMap((own) =>
    [...new Set(filter.statuses ?? [undefined])].map((status): PageFilter => ({ ...filter, status, kinds: own }))
  )
  const statements = yield* Effect.forEach(parts, (part) =>
    Effect.map(lead ? Effect.succeed(lead) : broadLead(dialect, part), (own) => select(dialect, part, own))
  )
  return Object.values(yield* dialect.read(Object.fromEntries(statements.entries())))
})

/** Every kind of failure that has no activity is between these two texts. */
const isOwnKind = `failure > '["",' AND failure < '[""-'`

/** Counts failing runs. For activities it reads only the index of failures. */
const countFailures = ({ read, sql, table }: Dialect, of: "activities" | "workflows"): Read<Array<FailureCount>> => {
  const [kinds, groups] =
    of === "workflows" ? [isOwnKind, "failure, status, workflow"] : [`NOT (${isOwnKind})`, "failure, status"]
  const counts = sql<Omit<FailureCount, "activity" | "code"> & { failure: string }>`
    SELECT ${sql.literal(groups)}, CAST(count(*) AS integer) AS count, max(failed_at) AS at, min(failing_since) AS since
    FROM ${table("runs")} WHERE ${sql.literal(onlyFor.failure)} AND ${sql.literal(kinds)} AND dismissed = 0
      AND status || '' IN ${sql.in(countedStatuses)} GROUP BY ${sql.literal(groups)}`
  return Effect.map(read({ counts }), (found) =>
    found.counts.map(({ failure, ...rest }) => ({ ...fromKind(failure), ...rest }))
  )
}

/** The methods of a store that list and count runs. */
export const listingMethods = (dialect: Dialect): Pick<Store, "listRuns" | "countRuns" | "failures"> => ({
  listRuns: (filter) =>
    Effect.map(readParts(dialect, filter, selectPage), (pages) => newestOf(pages, filter.limit).map(toRun)),
  countRuns: (filter) =>
    Effect.map(readParts(dialect, filter, selectCount), (parts) => sumAll(parts.flat().map(({ count }) => count))),
  failures: (of) => countFailures(dialect, of)
})
