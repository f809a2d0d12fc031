// The statement for one page of runs. The caller chooses the index, and `column || ''` keeps the planner off all
// others.
import type { Fragment, Statement } from "effect/sql/Statement"
import type { RunFilter } from "../../runtime/contract/filter.ts"
import type { Status } from "../../runtime/contract/views.ts"
import type { Dialect } from "./Dialect.ts"
import type { RunRowRecord } from "./rows.ts"
import { byUnique, indexed, indexedLength, isNamed, keptUntilColumn, leads, texts, waitsOnTaskList } from "./selects.ts"
import * as Tables from "./tables.ts"
import { selectDueRuns } from "./waiters.ts"

/** A run's `detail` can be large, and a listing does not show it. */
export const listed = Object.keys(Tables.runRow).map((name) => (name === "detail" ? "NULL AS detail" : name))

/** A label's name and value. */
export type Label = readonly [name: string, value: string]

/** The conditions of the partial indexes. A planner uses such an index only if the query repeats its condition. */
export const onlyFor = {
  status: "status <> 'succeeded'",
  task_list: "task_list || '' <> 'default'",
  failure: "failure IS NOT NULL",
  workflow: "true"
} as const

/** Where a listing finds the runs that it then checks against the rest of its filter. */
export type Lead =
  /** The index that begins with this column. */
  | { readonly by: "key" | "id" | keyof typeof onlyFor }
  | { readonly by: "ids"; readonly ids: ReadonlyArray<string> }
  | { readonly by: "label"; readonly label: Label }
  | { readonly by: "backlog" }

/** A filter for at most one status. `kinds` are the failures that have its activity and code. */
export interface PageFilter extends Omit<RunFilter, "statuses" | "activity" | "code"> {
  readonly status: Status | undefined
  readonly kinds: ReadonlyArray<string> | undefined
}

/** The SQL condition that an id begins with a prefix. `usesIndex` says whether the index on ids should serve it. */
export const idStartsWith = (dialect: Dialect, prefix: string, usesIndex: boolean): Fragment => {
  const { sql } = dialect
  const between = (text: Fragment, start: string): Fragment =>
    sql`${text} >= ${start} AND ${text} < ${`${start}\u{10FFFF}`}`
  const exact = between(sql`id || ''`, prefix)
  const head = Array.from(prefix)
    .slice(0, indexedLength / 4)
    .join("")
  return usesIndex ? sql`${between(indexed(dialect, "id"), head)} AND ${exact}` : exact
}

/** The SQL condition that an id contains a text. */
export const idHas = ({ sql }: Dialect, part: string): Fragment =>
  sql.onDialectOrElse({ pg: () => sql`strpos(id, ${part}) > 0`, orElse: () => sql`instr(id, ${part}) > 0` })

/** The rows of `entries` that give runs a label. */
export const withLabel = ({ sql, table }: Dialect, [name, value]: Label): Fragment =>
  sql`FROM ${table("entries")} WHERE kind = 'label' AND name = ${name} AND value = ${value}`

type Waiting = NonNullable<RunFilter["waiting"]>

const inBacklog = (dialect: Dialect, { dueBy, taskList }: Waiting): Fragment =>
  dialect.sql`SELECT run AS text FROM ${dialect.table("tasks")}
      WHERE ${isNamed(dialect, "task_list", taskList)} AND ${dialect.sql.literal(waitsOnTaskList)} AND due_at <= ${dueBy}
    UNION SELECT key FROM (${selectDueRuns(dialect, "key", taskList, dueBy)}) AS due`

const isWaiting = ({ sql, table }: Dialect, { dueBy, taskList }: Waiting): Fragment =>
  sql`((task_list || '' = ${taskList} AND coalesce(claimed_until, wake_at) <= ${dueBy}) OR (SELECT count(*) FROM ${table("tasks")} WHERE run = found.key
    AND task_list || '' = ${taskList} AND worker || '' IS NULL AND cancelled = 0 AND due_at <= ${dueBy}) > 0)`

/** A FROM clause with the runs `found`, and the column that has their keys. */
const fromClauseOf = (dialect: Dialect, filter: PageFilter, lead: Lead): readonly [from: Fragment, key: string] => {
  const { sql, table } = dialect
  switch (lead.by) {
    case "label":
      return [byUnique(dialect, "key", sql`SELECT run AS text ${withLabel(dialect, lead.label)}`), "given.text"]
    case "backlog":
      return [byUnique(dialect, "key", sql`${inBacklog(dialect, filter.waiting!)} ORDER BY 1 DESC`), "given.text"]
    case "ids":
      return [byUnique(dialect, "id", texts(dialect, lead.ids)), "key || ''"]
    default:
      return [sql`FROM ${table("runs")} AS found`, lead.by === "id" ? "key || ''" : "key"]
  }
}

/**
 * The FROM and WHERE clauses for a filter, and the column of the keys. If the lead is "failure", the filter must have
 * one kind.
 */
const matching = (dialect: Dialect, filter: PageFilter, lead: Lead): readonly [rows: Fragment, key: Fragment] => {
  const { sql, table } = dialect
  const when = <A>(value: A | undefined, condition: (value: A) => Fragment): Array<Fragment> =>
    value === undefined ? [] : [condition(value)]
  const equals = (name: keyof typeof onlyFor, value: string): Fragment =>
    name === lead.by
      ? sql`${leads(dialect, name, value)} AND ${sql.literal(onlyFor[name])}`
      : sql`${sql.literal(name)} || '' = ${value}`
  const [from, keyColumn] = fromClauseOf(dialect, filter, lead)
  const [key, byFailure] = [sql`${sql.literal(keyColumn)}`, lead.by === "failure"]
  const conditions = [
    ...when(filter.kinds, (kinds) =>
      byFailure ? equals("failure", kinds[0]!) : sql`failure || '' IN (${texts(dialect, kinds)})`
    ),
    ...when(filter.status, (status) => (byFailure ? sql`status = ${status}` : equals("status", status))),
    ...when(filter.workflow, (workflow) => equals("workflow", workflow)),
    ...when(filter.taskList, (taskList) => equals("task_list", taskList)),
    ...when(filter.idPrefix || undefined, (prefix) => idStartsWith(dialect, prefix, lead.by === "id")),
    ...when(filter.idContains || undefined, (part) => idHas(dialect, part)),
    ...when(lead.by === "backlog" ? undefined : filter.waiting, (waiting) => isWaiting(dialect, waiting)),
    ...Object.entries(filter.labels ?? {}).flatMap(([name, value]) =>
      lead.by === "label" && name === lead.label[0]
        ? []
        : sql`(SELECT value FROM ${table("entries")} WHERE run = found.key AND kind = 'label' AND name || '' = ${name}) = ${value}`
    ),
    ...when(filter.startedFrom, (time) => sql`started_at >= ${time}`),
    ...when(filter.startedBefore, (time) => sql`started_at < ${time}`),
    ...when(filter.failedSince, (time) => sql`failed_at >= ${time}`),
    ...when(filter.dismissed, (is) => sql`dismissed = ${Number(is)}`),
    ...when(filter.endedFrom, (time) => sql`ended_at >= ${time}`),
    ...when(filter.endedBy, (time) => sql`ended_at <= ${time}`),
    ...when(filter.unkeptAt, (time) => sql`coalesce(${sql.literal(keptUntilColumn)}, 0) <= ${time}`),
    ...when(filter.keyFrom, (first) => sql`${key} >= ${first}`),
    ...when(filter.keyBelow, (below) => sql`${key} < ${below}`)
  ]
  return [sql`${from} WHERE ${sql.and(conditions)}`, key]
}

/** Counts the runs on all pages. */
export const selectCount = (dialect: Dialect, filter: PageFilter, lead: Lead): Statement<{ count: number }> =>
  dialect.sql`SELECT CAST(count(*) AS integer) AS count ${matching(dialect, filter, lead)[0]}`

/** One page of runs, newest first. */
export const selectPage = (dialect: Dialect, filter: PageFilter, lead: Lead): Statement<RunRowRecord> => {
  const [{ sql }, [rows, key]] = [dialect, matching(dialect, filter, lead)]
  return sql<RunRowRecord>`SELECT ${sql.csv(listed)} ${rows}
    ORDER BY ${lead.by in onlyFor ? sql`${indexed(dialect, lead.by)} DESC,` : sql``} ${key} DESC LIMIT ${filter.limit}`
}
