// Pieces of SELECT statements that several queries share.
import type { Fragment } from "effect/sql/Statement"
import { type AnyColumns, type Columns, text, toValues } from "./columns.ts"
import type { Dialect } from "./Dialect.ts"
import { late, type Late } from "./prepared.ts"

/** The names of columns, with commas between them. */
export const columnList = ({ sql }: Dialect, columns: AnyColumns): Fragment =>
  sql`${sql.literal(Object.keys(columns).join(", "))}`

/** A JSON array of lists of values as a SELECT. It is one parameter, so the text is the same for any number of them. */
export const jsonAsSelect = ({ elements, sql }: Dialect, columns: AnyColumns, json: string | Late<never>): Fragment => {
  const list = Object.entries(columns).map(([name, { type }], at) => `CAST(value ->> ${at} AS ${type}) AS ${name}`)
  return sql`SELECT ${sql.literal(list.join(", "))} FROM ${elements(json)}`
}

/** Rows now, or from the values of each use of a prepared statement. */
type Given<Row, Values> = ReadonlyArray<Row> | ((values: Values) => ReadonlyArray<Row>)

/** Some columns of rows as a SELECT. */
export const rowsAsSelect = <Row, Values>(
  dialect: Dialect,
  columns: Columns<Row>,
  rows: Given<Row, Values>
): Fragment => {
  const toJson = (some: ReadonlyArray<Row>): string => JSON.stringify(toValues(columns, some))
  return jsonAsSelect(
    dialect,
    columns,
    typeof rows === "function" ? late<Values>((given) => toJson(rows(given))) : toJson(rows)
  )
}

/** The one column, `text`, of a list of strings. */
export const textColumn: Columns<string> = { text: text((value) => value) }

/** Strings as a SELECT of the column `text`. */
export const texts = <Values>(dialect: Dialect, values: Given<string, Values>): Fragment =>
  rowsAsSelect(dialect, textColumn, values)

/**
 * Says that the first column of an index has a value, for a query that is ordered as that index is. After a plain `=`,
 * PostgreSQL drops the column from the order, and may then scan another index.
 */
export const leads = ({ sql }: Dialect, column: string, value: string): Fragment =>
  sql.onDialectOrElse({
    pg: () => sql`${sql.literal(column)} = ANY (ARRAY[CAST(${value} AS text)])`,
    orElse: () => sql`${sql.literal(column)} = ${value}`
  })

/** The distinct, non-empty values of an indexed column, as a SELECT of `name`. Each value costs one index seek. */
export const distinct = ({ sql }: Dialect, column: Fragment, rows: Fragment): Fragment => {
  const after = (name: string): Fragment =>
    sql`(SELECT ${column} ${rows} AND ${column} > ${sql.literal(name)} ORDER BY ${column} LIMIT 1)`
  return sql`WITH RECURSIVE found (name) AS (
    SELECT ${after("''")} UNION ALL SELECT ${after("found.name")} FROM found WHERE name IS NOT NULL)
  SELECT name FROM found WHERE name IS NOT NULL`
}

/** The runs `found` whose key or id is among some texts, in the order of those, as a FROM clause. Each costs one seek. */
export const byUnique = (
  { sql, table }: Dialect,
  column: "key" | "id",
  values: Fragment,
  lock: Fragment = sql``
): Fragment =>
  sql.onDialectOrElse({
    // While a table is small, a planner that is left the choice reads a whole index.
    pg: () => sql`FROM (${values}) AS given
      CROSS JOIN LATERAL (SELECT * FROM ${table("runs")} WHERE ${sql(column)} = given.text OFFSET 0 ${lock}) AS found`,
    orElse: () =>
      sql`FROM (${values}) AS given CROSS JOIN ${table("runs")} AS found ON found.${sql(column)} = given.text`
  })
