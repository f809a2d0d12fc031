// Statements that write many rows at once.
import type { Fragment, Statement } from "effect/sql/Statement"
import { type AnyColumns, type Columns, toValues } from "./columns.ts"
import type { Dialect, Table } from "./Dialect.ts"
import { columnList, valuesAsSelect } from "./selects.ts"

type Values = ReadonlyArray<ReadonlyArray<unknown>>
type Statements = Array<Statement<object>>

/** Builds statements for any number of rows, and none for no rows. */
export interface Bulk {
  /** Calls `make` with the rows as a SELECT, or with several SELECTs in turn if they are too many for one. */
  readonly each: <Row>(
    columns: Columns<Row>,
    rows: ReadonlyArray<Row>,
    make: (select: Fragment) => Statement<object>
  ) => Statements
  readonly insert: <Row>(table: Table, columns: Columns<NoInfer<Row>>, rows: ReadonlyArray<Row>) => Statements
  readonly update: <Row>(
    table: Table,
    keys: Columns<NoInfer<Row>>,
    columns: Columns<NoInfer<Row>>,
    rows: ReadonlyArray<Row>
  ) => Statements
  readonly remove: <Row>(table: Table, keys: Columns<NoInfer<Row>>, rows: ReadonlyArray<Row>) => Statements
}

const maxCharacters = 8_000_000

/** Splits rows so that no parameter outgrows what a string or a database can hold. */
const inGroups = (rows: Values): Array<Values> => {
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
  const assignments = (columns: AnyColumns, prefix: string, separator: string): Fragment => {
    const pairs = Object.keys(columns).map((name) => `${prefix}${name} = given.${name}`)
    return sql`${sql.literal(pairs.join(separator))}`
  }
  const each: Bulk["each"] = (columns, rows, make) => {
    if (rows.length === 0) return []
    const values = toValues(columns, rows)
    const selects =
      dialect.values?.(Object.keys(columns), values) ??
      inGroups(values).map((group) => valuesAsSelect(dialect, columns, group))
    return selects.map(make)
  }
  return {
    each,
    insert: (name, columns, rows) =>
      each(columns, rows, (select) => sql`INSERT INTO ${table(name)} (${columnList(dialect, columns)}) ${select}`),
    update(name, keys, columns, rows) {
      if (rows.length === 0) return []
      const [set, where] = [assignments(columns, "", ", "), assignments(keys, "stored.", " AND ")]
      return each(
        { ...keys, ...columns },
        rows,
        (select) => sql`UPDATE ${table(name)} AS stored SET ${set} FROM (${select}) AS given WHERE ${where}`
      )
    },
    remove: (name, keys, rows) =>
      each(keys, rows, (select) => sql`DELETE FROM ${table(name)} WHERE (${columnList(dialect, keys)}) IN (${select})`)
  }
}
