// Reads a store of an earlier format without changing it.
import * as Effect from "effect/Effect"
import { type Fragment, literal } from "effect/sql/Statement"
import * as Record from "effect/Record"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect, Table } from "./Dialect.ts"
import { type Format, formats } from "./formats.ts"
import { formatVersion, selectVersion } from "./migrations.ts"

const columnsOf = (some: ReadonlyArray<Format>, name: Table): Array<[string, string]> =>
  some.flatMap(({ columns }) => Object.entries(columns[name] ?? {}))

/** A table of format `version` as a SELECT of what a migration would make of it. */
const asMigrated = ({ sql, table }: Dialect, name: Table, version: number): Fragment => {
  const present = columnsOf(formats.slice(0, version), name).map(([column]) => column)
  const missing = columnsOf(formats.slice(version), name).map(([column, definition]) => {
    const [type] = definition.split(/ [A-Z]/)
    return `CAST(${/DEFAULT (\S+)/.exec(definition)?.[1] ?? "NULL"} AS ${type}) AS ${column}`
  })
  const rows = present.length > 0 ? sql`FROM ${table(name)}` : sql`WHERE false`
  return sql`SELECT ${sql.csv([...present, ...missing])} ${rows}`
}

/**
 * A dialect whose reads see the columns that format `opened` lacks, with their defaults, or with what they hold once
 * another process has migrated the store. It refuses to write.
 */
export const unmigrated = (store: string, dialect: Dialect, opened: number): Dialect => {
  const { sql } = dialect
  const behind = new Set(formats.slice(opened).flatMap(({ columns }) => Object.keys(columns) as Array<Table>))
  const view = (name: Table): Fragment => sql`${sql.literal(`migrated_${name}`)}`
  const version = Effect.map(dialect.read({ rows: selectVersion(dialect) }), ({ rows }) => rows[0]!.version)
  const refusal = new StoreError({
    message: `${store} has format ${opened}, and writing needs format ${formatVersion}. Open it once without "migrate: false".`
  })
  return {
    ...dialect,
    table: (name) => (behind.has(name as Table) ? view(name as Table) : dialect.table(name)),
    read: (statements) =>
      Effect.flatMap(version, (current) => {
        const views = [...behind].map(
          (name) => sql`${view(name)} AS NOT MATERIALIZED (${asMigrated(dialect, name, current)})`
        )
        const wrapped = Record.map(
          statements,
          (statement) =>
            statement && sql`WITH ${sql.csv(views)} SELECT * FROM (${literal(...statement.compile())}) AS found`
        )
        return dialect.read(wrapped as typeof statements)
      }),
    transact: () => Effect.fail(refusal),
    write: () => Effect.fail(refusal),
    writeUnlessFound: () => Effect.fail(refusal)
  }
}
