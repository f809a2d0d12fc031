// Statements that take many rows at once.
import { memoize } from "effect/Function"
import type { Fragment } from "effect/sql/Statement"
import type { AnyColumns, Columns } from "./columns.ts"
import type { Dialect, Table } from "./Dialect.ts"
import { bound, type Bound } from "./prepared.ts"
import { columnList, joinsOn, rowsAsSelect } from "./selects.ts"

/** A statement for any number of rows. Its text is cached, so `make` must add no parameter of its own. */
export interface Bulk<in Row> {
  readonly columns: Columns<Row>
  /** Builds the statement, given the rows as a SELECT. */
  readonly make: (dialect: Dialect, rows: Fragment) => Fragment
}

const assignments = (columns: AnyColumns): string =>
  Object.keys(columns)
    .map((name) => `${name} = given.${name}`)
    .join(", ")

/** Inserts rows. */
export const insert = <Row>(name: Table, columns: Columns<Row>): Bulk<Row> => ({
  columns,
  make: (dialect, rows) => dialect.sql`INSERT INTO ${dialect.table(name)} (${columnList(dialect, columns)}) ${rows}`
})

/** Inserts the rows whose keys do not exist yet. It does not lock the existing rows. */
export const insertMissing = <Row>(name: Table, columns: Columns<Row>): Bulk<Row> => ({
  columns,
  make: (dialect, rows) => dialect.sql`INSERT INTO ${dialect.table(name)} (${columnList(dialect, columns)})
    SELECT * FROM (${rows}) AS given WHERE true ON CONFLICT DO NOTHING`
})

/** Sets some columns of the rows that have these keys. */
export const update = <Row>(name: Table, keys: Columns<Row>, columns: Columns<Row>): Bulk<Row> => ({
  columns: { ...keys, ...columns },
  make: (
    dialect,
    rows
  ) => dialect.sql`UPDATE ${dialect.table(name)} AS stored SET ${dialect.sql.literal(assignments(columns))}
    FROM (${rows}) AS given WHERE ${joinsOn(dialect, keys)}`
})

/** Deletes the rows that have these keys. */
export const remove = <Row>(name: Table, keys: Columns<Row>): Bulk<Row> => ({
  columns: keys,
  make: (dialect, rows) =>
    dialect.isServer
      ? dialect.sql`DELETE FROM ${dialect.table(name)} AS stored USING (${rows}) AS given WHERE ${joinsOn(dialect, keys)}`
      : dialect.sql`DELETE FROM ${dialect.table(name)} WHERE (${columnList(dialect, keys)}) IN (${rows})`
})

/**
 * The most characters in one statement. PostgreSQL takes a message of up to 1 GiB, and a character may take three
 * bytes.
 */
export const maxCharacters = 8_000_000

/** Splits rows so that no statement outgrows what a database can take. */
const bySize = <Row>(columns: Columns<Row>, rows: ReadonlyArray<Row>): Array<Array<Row>> => {
  const [groups, texts] = [new Array<Array<Row>>(), Object.values(columns).filter(({ type }) => type === "text")]
  let size = Infinity
  for (const row of rows) {
    if (size > maxCharacters) {
      groups.push([])
      size = 0
    }
    groups.at(-1)!.push(row)
    for (const { from } of texts) size += (from(row) as string | null)?.length ?? 0
  }
  return groups
}

/** Caches the texts of a statement by the number of rows that each binds. The text for a `RowSet` is under 0. */
const textsOf = memoize((_: Dialect) => memoize((_: Bulk<never>) => new Map<number, string>()))

const textOf = (dialect: Dialect, bulk: Bulk<never>, count: number): string => {
  const texts = textsOf(dialect)(bulk)
  if (!texts.has(count)) {
    const { columns, make } = bulk
    const rows = count === 0 ? rowsAsSelect(dialect, columns, []) : dialect.values!(Object.keys(columns), count)
    texts.set(count, dialect.sql`${make(dialect, rows)}`.compile()[0])
  }
  return texts.get(count)!
}

/** The most rows that one statement binds. A database caches statements by their text, so chunks have few sizes. */
const maxChunk = 64

const chunkSize = (left: number): number => (left < 8 ? left : Math.min(left - (left % 8), maxChunk))

/** The statements for some rows. The list is empty if there are no rows. */
export const withRows = <Row, Found = object>(
  dialect: Dialect,
  bulk: Bulk<Row>,
  rows: ReadonlyArray<NoInfer<Row>>
): Array<Bound<Found>> => {
  if (rows.length === 0) return []
  if (dialect.values === undefined) {
    const [text, { encoders }] = [textOf(dialect, bulk, 0), dialect.rowSet(bulk.columns)]
    return bySize(bulk.columns, rows).map((group) =>
      bound(
        text,
        encoders.map((encode) => encode(group))
      )
    )
  }
  const columns = Object.values(bulk.columns)
  const statements: Array<Bound<Found>> = []
  for (let from = 0; from < rows.length;) {
    const count = chunkSize(rows.length - from)
    const parameters: Array<unknown> = []
    for (const end = from + count; from < end; from++)
      for (const column of columns) parameters.push(column.from(rows[from]!))
    statements.push(bound(textOf(dialect, bulk, count), parameters))
  }
  return statements
}
