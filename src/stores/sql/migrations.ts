// Checks a store's format, and brings it up to date.
import * as Effect from "effect/Effect"
import * as Migrator from "effect/sql/Migrator"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Statement } from "effect/sql/Statement"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect, Table } from "./Dialect.ts"
import { type Format, formats } from "./formats.ts"

/** The statements that take a store from the `earlier` formats to the next. */
const upgrade = (dialect: Dialect, format: Format, earlier: ReadonlyArray<Format>): Array<Statement<object>> => {
  const { sql, table, text } = dialect
  const tables = (Object.keys(format.columns) as Array<Table>).flatMap((name) => {
    const columns = Object.entries(format.columns[name]!).map(
      ([column, type]) => `${column} ${type.replace(/^text/, text)}`
    )
    if (earlier.some((other) => name in other.columns))
      return columns.map((column) => sql`ALTER TABLE ${table(name)} ADD COLUMN ${sql.literal(column)}`)
    const key = format.primaryKeys?.[name]
    return [sql`CREATE TABLE ${table(name)} (${sql.csv(key ? [...columns, `PRIMARY KEY (${key})`] : columns)})`]
  })
  return [...tables, ...(format.statements?.(dialect) ?? [])]
}

/** The format that this release writes. It opens this one and every earlier one. */
export const formatVersion = formats.length

/** Fails for a format that a later release has written, and for none at all unless the store may be created. */
export const checkVersion = (store: string, version: number, create: boolean): Effect.Effect<void, StoreError> => {
  if (version === 0 && !create)
    return new StoreError({ message: `${store} does not exist, or has never been used by effect-pulse.` })
  if (version <= formatVersion) return Effect.void
  return new StoreError({
    message: `${store} has format ${version}, and this release of effect-pulse reads up to ${formatVersion}. Upgrade effect-pulse.`
  })
}

/** What a process may do to the store that it opens. */
export interface Opening {
  readonly create?: boolean | undefined
  readonly migrate?: boolean | undefined
}

/** A statement that reads the format of a store that has a table of migrations. */
export const selectVersion = ({ sql, table }: Dialect): Statement<{ version: number }> =>
  sql`SELECT coalesce(max(migration_id), 0) AS version FROM ${table("pulse_migrations")}`

/**
 * Brings the tables up to date, in one transaction. `table` is the name of the table of migrations, and `first` runs
 * before any other table is touched.
 */
export const migrate = (
  dialect: Dialect,
  table: string,
  first: ReadonlyArray<Statement<object>> = []
): Effect.Effect<unknown, SqlError | Migrator.MigrationError> => {
  const loader = Migrator.fromRecord(
    Object.fromEntries(
      formats.map((format, index) => [
        `${index + 1}_format`,
        Effect.all([...first, ...upgrade(dialect, format, formats.slice(0, index))])
      ])
    )
  )
  return Effect.provideService(Migrator.make({})({ loader, table }), SqlClient, dialect.sql)
}
