// Reads and replaces the values of a database as they are stored, a page at a time.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Record from "effect/Record"
import type { Fragment, Statement } from "effect/sql/Statement"
import { headLength, type Replacement, type ValuePage, valuesPerPage } from "../../runtime/contract/keys.ts"
import { type EntryRow, pageBytes } from "../../runtime/engine/store/Store.ts"
import { placeOf, type Site, type StoredValues } from "../../runtime/engine/store/values.ts"
import { type Bulk, withRows } from "./bulk.ts"
import { type Columns, text } from "./columns.ts"
import type { Dialect, Table } from "./Dialect.ts"
import { lacksKey } from "./encrypted.ts"
import { withinBytes } from "./pages.ts"

/** The columns that the place of a value may depend on, of all the tables together. */
interface Found extends Pick<EntryRow, "kind" | "name"> {
  readonly run: string
  readonly key: string
  readonly number: number
  readonly id: number
  readonly step: number
  readonly task: number
  readonly serial: number
  readonly signal: string | null
  readonly signal_key: string
  readonly ended_at: number | null
  readonly stored: string
}

/** A column of values. */
interface ValueColumn {
  readonly table: Table
  readonly column: string
  /** Its table's primary key, which begins with the key of a run. */
  readonly key: ReadonlyArray<"run" | "key" | "number" | "id" | "kind" | "name">
  /** The other columns that `place` reads. */
  readonly reads?: ReadonlyArray<keyof Found>
  /** The condition that a row holds a value. It is absent if all rows do. */
  readonly where?: string
  readonly place: (found: Found) => string
}

const events = { column: "event", key: ["run", "number"], place: ({ number }: Found) => placeOf.event(number) } as const
const tasks = { table: "tasks", key: ["run", "id"] } as const

const valueColumns: Readonly<Record<Site, ValueColumn>> = {
  events: { ...events, table: "events" },
  keptEvents: { ...events, table: "kept_events" },
  messages: {
    table: "messages",
    column: "message",
    key: ["run", "number"],
    reads: ["signal", "signal_key"],
    place: ({ signal, signal_key: key }) => placeOf.message(signal === null ? null : { signal, key })
  },
  specs: { ...tasks, column: "spec", place: ({ id }) => placeOf.spec(id) },
  checkpoints: {
    ...tasks,
    column: "progress",
    where: "progress IS NOT NULL",
    place: ({ id }) => placeOf.checkpoint(id)
  },
  entries: {
    table: "entries",
    column: "value",
    key: ["run", "kind", "name"],
    where: "kind <> 'label'",
    place: placeOf.entry
  },
  feeds: {
    table: "feed_batches",
    column: "text",
    key: ["run", "number"],
    reads: ["step", "task", "serial"],
    place: ({ serial, step, task }) => placeOf.feedBatch(step, task, serial)
  },
  details: {
    table: "runs",
    column: "detail",
    key: ["key"],
    reads: ["ended_at"],
    where: "detail IS NOT NULL",
    place: ({ ended_at }) => placeOf.detail(ended_at !== null)
  },
  endings: {
    table: "endings",
    column: "outcome",
    key: ["run", "name", "number"],
    where: "outcome IS NOT NULL",
    place: () => placeOf.detail(true)
  }
}

/** The tables that hold values. */
export const valueTables: ReadonlyArray<Table> = [...new Set(Object.values(valueColumns).map(({ table }) => table))]

/** The next page. It first finds the page's last row from the sizes alone, and then reads up to that row. */
const selectPage = (
  dialect: Dialect,
  valueColumn: ValueColumn,
  { after, skip }: ValuePage,
  run?: string
): Statement<Found> => {
  const { sql, table } = dialect
  // Within one run only the rest of the key is compared. Otherwise each page would scan from the run's first row.
  const fixed = run !== undefined && valueColumn.key.length > 1 ? 1 : 0
  const order = valueColumn.key.slice(fixed)
  const [column, key] = [sql`${sql.literal(valueColumn.column)}`, sql`${sql.literal(order.join(", "))}`]
  const conditions: Array<Fragment | string> = [valueColumn.where ?? "true"]
  if (after) conditions.push(sql`(${key}) > (${sql.csv(after.slice(fixed).map((part) => sql`${part}`))})`)
  if (run !== undefined) conditions.push(sql`${sql.literal(valueColumn.key[0]!)} = ${run}`)
  const rows = sql`FROM ${table(valueColumn.table)} WHERE ${sql.and(conditions)}`
  const sizes = sql`SELECT ${key}, octet_length(${column}) AS size ${rows} ORDER BY ${key} LIMIT ${valuesPerPage}`
  const descending = sql.literal(order.map((name) => `${name} DESC`).join(", "))
  return sql<Found>`SELECT ${sql.literal([...valueColumn.key, ...(valueColumn.reads ?? [])].join(", "))},
      CASE WHEN substr(${column}, 1, ${sql.literal(String(skip.length))}) = ${skip}
        THEN substr(${column}, 1, ${sql.literal(String(headLength))}) ELSE ${column} END AS stored
    ${rows} AND (${key}) <= (SELECT ${key} ${withinBytes(dialect, sizes, key, pageBytes)} ORDER BY ${descending} LIMIT 1)
    ORDER BY ${key} LIMIT ${valuesPerPage}`
}

/**
 * Replaces the values that have not changed since they were read. It waits for no lock, so it can neither deadlock with
 * a worker's commit nor delay a commit for long. Like any write, it cannot put plain text into an encrypted store.
 */
const replacing = ({ column, key, table: name }: ValueColumn): Bulk<Replacement> => {
  const keyColumns = key.map((part, index): [string, Columns<Replacement>[string]] => [
    part,
    { type: part === "number" || part === "id" ? "integer" : "text", from: ({ row }) => row[index]! }
  ])
  const isAsRead = (row: string): string =>
    [...key.map((part) => `${row}.${part} = given.${part}`), `${row}.${column} = given.earlier`].join(" AND ")
  return {
    columns: {
      ...Object.fromEntries(keyColumns),
      earlier: text((value) => value.text),
      next: text(({ next }) => next)
    },
    make(dialect, given) {
      const { isServer, sql, table } = dialect
      const update = sql`UPDATE ${table(name)} AS stored SET ${sql.literal(column)} = given.next FROM (${given}) AS given`
      const unchanged = sql`WHERE ${sql.literal(isAsRead("stored"))} AND NOT ${lacksKey(dialect)}`
      return isServer
        ? sql`${update} CROSS JOIN LATERAL (SELECT 1 FROM ${table(name)} AS free
            WHERE ${sql.literal(isAsRead("free"))} FOR UPDATE SKIP LOCKED) AS locked ${unchanged} RETURNING 1 AS replaced`
        : sql`${update} ${unchanged} RETURNING 1 AS replaced`
    }
  }
}

const replacements = Record.map(valueColumns, replacing)

/** The part of a database's store that reads and replaces values. */
export const sqlValues = (dialect: Dialect): StoredValues => ({
  values(site, page, run) {
    const valueColumn = valueColumns[site]
    return Effect.map(dialect.read({ rows: selectPage(dialect, valueColumn, page, run) }), ({ rows }) =>
      rows.map((found) => {
        const row = valueColumn.key.map((part) => found[part])
        return { row, owner: String(row[0]), place: valueColumn.place(found), text: found.stored }
      })
    )
  },
  replaceValues(site, values) {
    const last = Object.fromEntries(withRows(dialect, replacements[site], values).entries())
    return dialect.transact({}, () => ({
      writes: [],
      last,
      answer: (replaced) => sumAll(Object.values(replaced).map((rows) => rows.length))
    }))
  }
})
