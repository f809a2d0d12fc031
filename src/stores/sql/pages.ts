// Reads that are bounded in bytes. A database knows a value's size without reading it, so skipped rows cost little.
import type { Fragment } from "effect/sql/Statement"
import type { ReadPage, Store } from "../../runtime/engine/store/Store.ts"
import type { Dialect } from "./Dialect.ts"
import type { InboxRecord } from "./unread.ts"
import { type Bound, late, type Late, prepare } from "./prepared.ts"

/** The most rows in a page. Each page reads the sizes of up to this many rows. */
const pageRows = 5000

/** A FROM clause with the first of some rows, up to the row that brings their total `size` to `bytes`. */
export const withinBytes = ({ sql }: Dialect, rows: Fragment, order: Fragment, bytes: number | Late<never>): Fragment =>
  sql`FROM (SELECT *, sum(size) OVER (ORDER BY ${order}) - size AS earlier FROM (${rows}) AS sized) AS summed
    WHERE earlier < ${bytes}`

/** The arguments of `ReadPage`. */
type Range = Parameters<ReadPage>

/** An event, or a message with the columns of its signal. */
type Paged = { number: number; text: string } & Partial<Pick<InboxRecord, "signal" | "signal_key" | "sent_at">>

/** A run's events or messages, as `ReadPage` describes. */
export const pagesOf = (
  dialect: Dialect,
  name: "events" | "kept_events" | "messages"
): ((range: Range) => Bound<Paged>) => {
  const { sql, table } = dialect
  const [key, from, bytes] = [0, 1, 3].map((index) => late<Range>((range) => range[index]))
  const end = sql`${late<Range>(([, , before = Infinity]) => Math.min(before, 2 ** 31 - 1))}`
  const [rows, column] = [
    sql`FROM ${table(name)} WHERE run = ${key} AND number >= ${from}`,
    sql.literal(name === "messages" ? "message" : "event")
  ]
  const sizes = sql`SELECT number, octet_length(${column}) AS size ${rows} AND number < ${end} ORDER BY number
    LIMIT ${sql.literal(String(pageRows))}`
  const head = sql.literal(name === "messages" ? ", signal, signal_key, sent_at" : "")
  const upTo = (stop: Fragment) =>
    prepare<Range, Paged>(
      dialect,
      sql`SELECT number, ${column} AS text${head} ${rows} AND number < ${stop} ORDER BY number`
    )
  const [all, some] = [
    upTo(end),
    upTo(sql`(SELECT max(number) + 1 ${withinBytes(dialect, sizes, sql`number`, bytes!)})`)
  ]
  return (range) => ((range[3] ?? Infinity) === Infinity ? all : some)(range)
}

/** A page of `Store.inbox`. */
export const inboxPages = (dialect: Dialect): ((range: Parameters<Store["inbox"]>) => Bound<InboxRecord>) => {
  const { sql, table } = dialect
  const [key, from, bytes] = [0, 1, 2].map((index) => late<Parameters<Store["inbox"]>>((range) => range[index]))
  const rows = sql`FROM ${table("messages")} WHERE run = ${key} AND number >= ${from}`
  const sizes = sql`SELECT number, coalesce(octet_length(signal) + octet_length(signal_key), octet_length(message)) AS size
    ${rows} ORDER BY number LIMIT ${sql.literal(String(pageRows))}`
  return prepare(
    dialect,
    sql`SELECT number, octet_length(message) AS bytes, signal, request, signal_key, sent_at, CASE WHEN signal IS NULL THEN message END AS message
      ${rows} AND number <= (SELECT max(number) ${withinBytes(dialect, sizes, sql`number`, bytes!)}) ORDER BY number`
  )
}
