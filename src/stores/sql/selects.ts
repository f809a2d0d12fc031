// Pieces of SELECT statements that several queries share.
import type { Fragment } from "effect/sql/Statement"
import { type AnyColumns, type Columns, text, toValues } from "./columns.ts"
import type { Dialect } from "./Dialect.ts"

/** The names of columns, with commas between them. */
export const columnList = ({ sql }: Dialect, columns: AnyColumns): Fragment =>
  sql`${sql.literal(Object.keys(columns).join(", "))}`

/** Lists of values as a SELECT. They go as one JSON parameter, so the statement is the same for any number of them. */
export const valuesAsSelect = (
  { elements, sql }: Dialect,
  columns: AnyColumns,
  values: ReadonlyArray<ReadonlyArray<unknown>>
): Fragment => {
  const list = Object.entries(columns).map(([name, { type }], at) => `CAST(value ->> ${at} AS ${type}) AS ${name}`)
  return sql`SELECT ${sql.literal(list.join(", "))} FROM ${elements(JSON.stringify(values))}`
}

/** Some columns of rows as a SELECT. */
export const rowsAsSelect = <Row>(dialect: Dialect, columns: Columns<Row>, rows: ReadonlyArray<Row>): Fragment =>
  valuesAsSelect(dialect, columns, toValues(columns, rows))

/** The one column, `text`, of a list of strings. */
export const textColumn: Columns<string> = { text: text((value) => value) }

/** Strings as a SELECT of the column `text`. */
export const texts = (dialect: Dialect, values: Iterable<string>): Fragment =>
  rowsAsSelect(dialect, textColumn, Array.from(values))

/** The distinct, non-empty values of an indexed column, as a SELECT of `name`. Each value costs one index seek. */
export const distinct = ({ sql }: Dialect, column: Fragment, rows: Fragment): Fragment =>
  sql`WITH RECURSIVE found (name) AS (
    SELECT (SELECT min(${column}) ${rows} AND ${column} > '')
    UNION ALL SELECT (SELECT min(${column}) ${rows} AND ${column} > found.name) FROM found WHERE name IS NOT NULL)
  SELECT name FROM found WHERE name IS NOT NULL`
