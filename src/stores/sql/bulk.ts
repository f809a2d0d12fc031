// Statements that write many rows at once.
import type { Fragment, Statement } from "effect/sql/Statement"
import type { Dialect, Table } from "./Dialect.ts"
import { type Columns, rowsAsSelect } from "./rows.ts"

type Rows = ReadonlyArray<ReadonlyArray<unknown>>
type Statements = Array<Statement<object>>

/** Each gives no statement for no rows. A row has its keys first, and then its other columns. */
export interface Bulk {
  readonly each: (columns: Columns, rows: Rows, make: (select: Fragment) => Statement<object>) => Statements
  readonly insert: (table: Table, columns: Columns, rows: Rows) => Statements
  readonly update: (table: Table, keys: Columns, columns: Columns, rows: Rows) => Statements
  readonly remove: (table: Table, keys: Columns, rows: Rows) => Statements
}

const maxCharacters = 8_000_000

/** Splits rows so that no parameter outgrows what a string or a database can hold. */
const inGroups = (rows: Rows): Array<Rows> => {
  const groups: Array<Array<ReadonlyArray<unknown>>> = []
  let size = Infinity
  for (const row of rows) {
    if (size > maxCharacters) {
      groups.push([])
      size = 0
    }
    groups.at(-1)!.push(row)
    for (const value of row) if (typeof value === "string") size += value.length
  }
  return groups
}

/** The bulk statements of a dialect. */
export const bulk = (dialect: Dialect): Bulk => {
  const { sql, table } = dialect
  const list = (columns: Columns, separator = ", ", show = (name: string): string => name): Fragment =>
    sql`${sql.literal(Object.keys(columns).map(show).join(separator))}`
  const each: Bulk["each"] = (columns, rows, make) =>
    rows.length === 0
      ? []
      : (
          dialect.values?.(Object.keys(columns), rows) ??
          inGroups(rows).map((group) => rowsAsSelect(dialect, columns, group))
        ).map(make)
  return {
    each,
    insert: (name, columns, rows) =>
      each(columns, rows, (select) => sql`INSERT INTO ${table(name)} (${list(columns)}) ${select}`),
    update: (name, keys, columns, rows) =>
      each(
        { ...keys, ...columns },
        rows,
        (
          select
        ) => sql`UPDATE ${table(name)} AS stored SET ${list(columns, ", ", (column) => `${column} = given.${column}`)}
          FROM (${select}) AS given WHERE ${list(keys, " AND ", (key) => `stored.${key} = given.${key}`)}`
      ),
    remove: (name, keys, rows) =>
      each(keys, rows, (select) => sql`DELETE FROM ${table(name)} WHERE (${list(keys)}) IN (${select})`)
  }
}
