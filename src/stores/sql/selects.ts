// Pieces of SELECT statements that several queries share.
import type { Fragment } from "effect/sql/Statement"
import { type AnyColumns, type Columns, text } from "./columns.ts"
import type { Dialect } from "./Dialect.ts"
import { late, type Late, leaseTime } from "./prepared.ts"

/** The names of columns, with commas between them. */
export const columnList = ({ sql }: Dialect, columns: AnyColumns): Fragment =>
  sql`${sql.literal(Object.keys(columns).join(", "))}`

/** Rows, or a function that gets the rows from the values of each use of a prepared statement. */
type Given<Row, Values> = ReadonlyArray<Row> | ((values: Values) => ReadonlyArray<Row>)

/** Some columns of rows as a SELECT. */
export const rowsAsSelect = <Row, Values>(
  dialect: Dialect,
  columns: Columns<Row>,
  rows: Given<Row, Values>
): Fragment => {
  const { encoders, select } = dialect.rowSet(columns)
  return select(
    encoders.map((encode) => (typeof rows === "function" ? late((given: Values) => encode(rows(given))) : encode(rows)))
  )
}

/** The one column, `text`, of a list of strings. */
const textColumn: Columns<string> = { text: text((value) => value) }

/** Strings as a SELECT of the column `text`. */
export const texts = <Values>(dialect: Dialect, values: Given<string, Values>): Fragment =>
  rowsAsSelect(dialect, textColumn, values)

/** Aggregates rows into a JSON array, with an array of these values for each. */
export const jsonArrays = ({ isServer, sql }: Dialect, values: string, order = ""): Fragment =>
  sql`${sql.literal(
    isServer
      ? `CAST(json_agg(json_build_array(${values}) ${order}) AS text)`
      : `json_group_array(json_array(${values}) ${order})`
  )}`

/** The columns whose names may be too long for an entry of an index on PostgreSQL, which holds 2,704 bytes. */
const longNames: ReadonlyArray<string> = ["id", "workflow", "task_list"]

/** An index holds this many characters at the start of a name unchanged. */
export const indexedLength = 600

/**
 * The expression that the index on a column holds, for `value` or else for the column itself. A long name ends in a
 * digest.
 */
export const indexed = (
  { isServer, sql }: Dialect,
  column: string,
  value?: Fragment | Late<never> | string
): Fragment => {
  if (!isServer || !longNames.includes(column)) return value === undefined ? sql`${sql.literal(column)}` : sql`${value}`
  const [name, length] = [
    value === undefined ? sql.literal(column) : sql`CAST(${value} AS text)`,
    sql.literal(String(indexedLength))
  ]
  return sql`(CASE WHEN length(${name}) <= ${length} THEN ${name} ELSE left(${name}, ${length}) || md5(${name}) END)`
}

/** The SQL condition that a column has a value, in a form that can use the column's index. */
export const isNamed = (dialect: Dialect, column: string, value: Fragment | Late<never> | string): Fragment =>
  dialect.sql`${indexed(dialect, column)} = ${indexed(dialect, column, value)}`

/**
 * The SQL condition that the first column of an index has a value, for a query in that index's order. After a plain
 * `=`, PostgreSQL drops the column from the order, and may then scan another index.
 */
export const leads = (dialect: Dialect, column: string, value: string): Fragment =>
  dialect.isServer
    ? dialect.sql`${indexed(dialect, column)} = ANY (ARRAY[CAST(${indexed(dialect, column, value)} AS text)])`
    : isNamed(dialect, column, value)

/**
 * Joins the row `stored` to the row `given` by the columns of an index. If the last ANALYZE has found the table empty, as it often
 * finds a queue, PostgreSQL would answer a plain `=` by reading that whole index, with every dead entry in it.
 */
export const joinsOn = ({ isServer, sql }: Dialect, keys: AnyColumns): Fragment => {
  const equalities = Object.keys(keys).map((name, at) =>
    isServer && at === 0 ? `stored.${name} = ANY (ARRAY[given.${name}])` : `stored.${name} = given.${name}`
  )
  return sql`${sql.literal(equalities.join(" AND "))}`
}

/** The distinct, non-empty values of an indexed column, as a SELECT of `name`. Each value costs one index seek. */
export const distinct = (dialect: Dialect, column: string, rows: Fragment): Fragment => {
  const [{ sql }, key] = [dialect, indexed(dialect, column)]
  const after = (name: Fragment): Fragment =>
    sql`(SELECT ${sql.literal(column)} ${rows} AND ${key} > ${indexed(dialect, column, name)} ORDER BY ${key} LIMIT 1)`
  return sql`WITH RECURSIVE found (name) AS (
    SELECT ${after(sql`''`)} UNION ALL SELECT ${after(sql`found.name`)} FROM found WHERE name IS NOT NULL)
  SELECT name FROM found WHERE name IS NOT NULL`
}

/** A FROM clause with the runs `found` whose key or id is in `values`, in that order. Each run costs one seek. */
export const byUnique = (dialect: Dialect, column: "key" | "id", values: Fragment, lock?: Fragment): Fragment => {
  const { sql, table } = dialect
  return sql.onDialectOrElse({
    // The lateral subquery forces a seek. While a table is small, the planner would otherwise read a whole index.
    pg: () => sql`FROM (${values}) AS given CROSS JOIN LATERAL (
      SELECT * FROM ${table("runs")} WHERE ${isNamed(dialect, column, sql`given.text`)} OFFSET 0 ${lock ?? sql``}) AS found`,
    orElse: () =>
      sql`FROM (${values}) AS given CROSS JOIN ${table("runs")} AS found ON found.${sql(column)} = given.text`
  })
}

/**
 * The SQL condition that a task waits, spelled as in the index on task lists. A claim spells it differently to avoid
 * that index. With stale statistics PostgreSQL read all of it: 1,514 entries instead of 7 for each of 7,200 jobs.
 */
export const waitsOnTaskList = "worker IS NULL AND cancelled + 0 = 0"

/** The SQL condition that the worker whose id is in a column holds no lease, for a prepared statement. */
export const isGone = (dialect: Dialect, column: string): Fragment =>
  dialect.sql`NOT EXISTS (SELECT 1 FROM ${dialect.table("workers")}
    WHERE id = ${dialect.sql.literal(column)} AND lease_ends_at > ${leaseTime(dialect)})`

/** A run's `keptUntil`. A query must spell it so to use the index `runs_kept`. */
export const keptUntilColumn = "(ended_at + CASE WHEN status = 'succeeded' THEN keep_succeeded ELSE keep_failed END)"
