// The INSERT that adds rows to an outbox, in the forms that drivers take.
import type { SqlClient } from "effect/sql/SqlClient"
import { time } from "./appTables.ts"
import type { NewRow } from "./rows.ts"

/** One INSERT for the app's own driver. Run it once, or again after its transaction has been rolled back. */
export interface Statement {
  /** The SQL, with the placeholders `$1`, `$2` and so on for PostgreSQL, and `?` for SQLite. */
  readonly text: string
  readonly values: Array<string | null>
  /**
   * The same statement as the arguments of a template tag, for the `sql` of Drizzle or Kysely:
   * `sql(...statement.template)`.
   */
  readonly template: readonly [strings: TemplateStringsArray, ...values: Array<string | null>]
}

/** The text after each value of a row. Every value is a text, because drivers differ in how they send a number. */
const afterValues = [", ", ", ", ", ", ", CAST(CAST(", " AS text) AS integer), CAST(CAST(", ` AS text) AS ${time}))`]

/** The statement that adds some rows to the table with this name. `stored` is the time to record in them. */
export const toInsert = (sql: SqlClient, name: string, rows: ReadonlyArray<NewRow>, stored: number): Statement => {
  const values = rows.flatMap(({ id, line, request, run, starts }) => [
    id,
    run,
    request,
    line ?? null,
    `${starts}`,
    `${stored}`
  ])
  const start = `INSERT INTO ${name} (id, run, request, line, starts, stored) `
  const strings = [
    start + (rows.length > 0 ? "VALUES (" : "SELECT '', '', '', '', 0, 0 WHERE 1 = 0"),
    ...rows.flatMap((_, index) =>
      index < rows.length - 1 ? afterValues.with(-1, `${afterValues.at(-1)}, (`) : afterValues
    )
  ]
  const placeholder = (number: number): string => sql.onDialectOrElse({ pg: () => `$${number}`, orElse: () => "?" })
  const text = strings.reduce((before, string, index) => before + placeholder(index) + string)
  return { text, values, template: [Object.assign(strings, { raw: [...strings] }), ...values] }
}
