// How rows are passed to PostgreSQL.
import * as PgTypes from "@effect/sql-pg/PgTypes"
import * as Result from "effect/Result"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Column, Columns } from "../sql/columns.ts"
import type { RowSet } from "../sql/Dialect.ts"

const types = {
  text: { oid: PgTypes.OID.text, parameter: PgTypes.text },
  integer: { oid: PgTypes.OID.int4, parameter: PgTypes.int4 },
  "double precision": { oid: PgTypes.OID.float8, parameter: PgTypes.float8 }
}

/** The value that all rows have in a column, or `undefined` if they differ. */
const sharedBy = <Row>(rows: ReadonlyArray<Row>, { from }: Column<Row, unknown>): unknown => {
  const first = rows.length === 0 ? null : from(rows[0]!)
  return rows.every((row) => Object.is(from(row), first)) ? first : undefined
}

const toArray = <Row>(rows: ReadonlyArray<Row>, { from, type }: Column<Row, unknown>): PgTypes.Parameter => {
  const values = rows.map((row) => from(row))
  return Result.getOrThrow(PgTypes.array(values, types[type].oid))
}

/**
 * Sends rows as one binary array for each column, which the server need not parse. In most columns, all rows of a batch
 * have the same value. That value is sent once and the array is left empty, which a SELECT pads with nulls. The first
 * column is always sent in full, because it sets the number of rows.
 */
export const asArrays = <Row>(sql: SqlClient, columns: Columns<Row>): RowSet<Row> => {
  const [[first, ...others], [firstName, ...otherNames]] = [Object.values(columns), Object.keys(columns)]
  type Rows = ReadonlyArray<Row>
  return {
    // The shared values come first, and then the arrays.
    encoders: [
      ...others.map(
        (column) => (rows: Rows) => types[column.type].parameter((sharedBy(rows, column) ?? null) as never)
      ),
      (rows) => toArray(rows, first!),
      ...others.map((column) => (rows: Rows) => toArray(sharedBy(rows, column) === undefined ? rows : [], column))
    ],
    select(parameters) {
      const [shared, arrays] = [parameters.slice(0, others.length), parameters.slice(others.length)]
      const filled = otherNames.map(
        (name, at) => sql`coalesce(${sql.literal(name)}, ${shared[at]}) AS ${sql.literal(name)}`
      )
      const sent = Object.keys(columns).map((name, at) => sql`unnest(${arrays[at]}) AS ${sql.literal(name)}`)
      return sql`SELECT ${sql.csv([sql`${sql.literal(firstName!)}`, ...filled])} FROM (SELECT ${sql.csv(sent)}) AS sent`
    }
  }
}
