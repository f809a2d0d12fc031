// Reads that are bounded in bytes. A size is known without reading the value, so what is left out costs little.
import type { Fragment, Statement } from "effect/sql/Statement"
import type { Dialect } from "./Dialect.ts"

/** The most rows in a page. Each page looks at the sizes of so many. */
const pageRows = 5000

/** The first of some rows, which have a `size`, up to the one that reaches `bytes`. A FROM clause. */
export const withinBytes = ({ sql }: Dialect, rows: Fragment, order: Fragment, bytes: number): Fragment =>
  sql`FROM (SELECT *, sum(size) OVER (ORDER BY ${order}) - size AS earlier FROM (${rows}) AS sized) AS summed
    WHERE earlier < ${bytes}`

/** A run's events or messages, as `ReadPage` describes. */
export const page = (
  dialect: Dialect,
  what: "event" | "message",
  [key, from, before = Infinity, bytes = Infinity]: readonly [
    string,
    number,
    (number | undefined)?,
    (number | undefined)?
  ]
): Statement<{ text: string }> => {
  const { sql, table } = dialect
  const [rows, column] = [sql`FROM ${table(`${what}s`)} WHERE run = ${key} AND number >= ${from}`, sql.literal(what)]
  const end = sql`${Math.min(before, 2 ** 31 - 1)}`
  const sizes = sql`SELECT number, octet_length(${column}) AS size ${rows} AND number < ${end} ORDER BY number
    LIMIT ${sql.literal(String(pageRows))}`
  const stop =
    bytes === Infinity ? end : sql`(SELECT max(number) + 1 ${withinBytes(dialect, sizes, sql`number`, bytes)})`
  return sql`SELECT ${column} AS text ${rows} AND number < ${stop} ORDER BY number`
}
