// Hooks, and the endings that wait for them.
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type { Fragment } from "effect/sql/Statement"
import {
  type EndingCount,
  type EndingKey,
  type EndingRow,
  endingsPerPage,
  nameOfEnding,
  type StoredHook,
  type StoredHooks
} from "../../runtime/engine/store/hooks.ts"
import { pageBytes } from "../../runtime/engine/store/Store.ts"
import { text } from "./columns.ts"
import type { Dialect } from "./Dialect.ts"
import { withinBytes } from "./pages.ts"
import { late, prepare } from "./prepared.ts"
import type { TableRecord } from "./rows.ts"
import { columnList, joinsOn, rowsAsSelect } from "./selects.ts"
import * as Tables from "./tables.ts"

/** A run's label or, if `run` is null, a hook with its filter. */
interface HookOrLabel {
  readonly run: string | null
  readonly name: string
  readonly value: string
}

/**
 * The SQL condition that a hook may match a success of this workflow. It is false if the workflow is `NULL`. The hooks are
 * read once for a statement, and not for each run.
 */
export const hooksSuccessOf = ({ sql, table }: Dialect, workflow: string): Fragment => {
  const hooked = sql`SELECT hook.workflow FROM ${table("hooks")} AS hook WHERE on_success = 1 AND retired = 0`
  return sql`(${sql.literal(workflow)} IS NOT NULL
    AND (EXISTS (${hooked} AND hook.workflow IS NULL) OR ${sql.literal(workflow)} IN (${hooked})))`
}

/** What a commit reads for hooks, once it has locked its runs. */
export const hookReads = memoize((dialect: Dialect) => {
  const { forUpdate, isServer, sql, table } = dialect
  const runKey = { run: text((key: string) => key) }
  const runs = rowsAsSelect(dialect, runKey, (keys: ReadonlyArray<string>) => keys)
  const endings = rowsAsSelect(dialect, Tables.endingKey, (keys: ReadonlyArray<EndingKey>) =>
    keys.toSorted((a, b) => (nameOfEnding(a) < nameOfEnding(b) ? -1 : 1))
  )
  return {
    /**
     * The active hooks and, if there are any, the labels of some runs. `BETWEEN` keeps the planner off the index of all
     * labels.
     */
    hooksAndLabels: prepare<ReadonlyArray<string>, HookOrLabel>(
      dialect,
      sql`SELECT CAST(NULL AS text) AS run, name, filter AS value FROM ${table("hooks")} WHERE retired = 0
        UNION ALL SELECT stored.run, name, value FROM (${runs}) AS given CROSS JOIN ${table("entries")} AS stored
        WHERE EXISTS (SELECT 1 FROM ${table("hooks")}) AND ${joinsOn(dialect, runKey)} AND kind BETWEEN 'label' AND 'label'`
    ),
    /** Locks the given endings that are still waiting. */
    endings: prepare<ReadonlyArray<EndingKey>, EndingKey>(
      dialect,
      sql`SELECT stored.run, stored.name AS hook, stored.number FROM (${endings}) AS given CROSS JOIN ${table("endings")} AS stored
        WHERE ${joinsOn(dialect, Tables.endingKey)} ${forUpdate}${sql.literal(isServer ? " OF stored" : "")}`
    )
  }
})

/** What a batch has read for hooks, and the endings that its writes add and take. */
export class HookChanges {
  readonly active: ReadonlyArray<StoredHook>
  readonly added: Array<EndingRow> = []
  readonly taken: Array<EndingKey> = []
  /** The stored labels of the runs that end, by run key. */
  readonly labels: Map<string | null, ReadonlyArray<HookOrLabel>>
  readonly #waiting: Set<string>

  constructor(found: ReadonlyArray<HookOrLabel> = [], waiting: ReadonlyArray<EndingKey> = []) {
    this.labels = Map.groupBy(found, ({ run }) => run)
    this.active = this.labels.get(null)?.map(({ name, value }) => ({ name, filter: JSON.parse(value) })) ?? []
    this.#waiting = new Set(waiting.map(nameOfEnding))
  }

  take(ending: EndingKey): boolean {
    const waits = this.#waiting.delete(nameOfEnding(ending))
    if (waits) this.taken.push(ending)
    return waits
  }
}

/** The methods of a store that deal with hooks. */
export const hookMethods = (dialect: Dialect): StoredHooks => {
  const { read, sql, table, write } = dialect
  const [hooks, endings] = [table("hooks"), table("endings")]
  const [hook, run, number] = (["hook", "run", "number"] as const).map((part) =>
    late<EndingKey>((after) => after[part])
  )
  const rest = sql`FROM ${endings} WHERE name = ${hook} AND (run, number) > (${run}, ${number})`
  const sizes = sql`SELECT run, number, coalesce(octet_length(outcome), 0) AS size ${rest} ORDER BY run, number
    LIMIT ${sql.literal(String(endingsPerPage))}`
  const page = prepare<EndingKey, TableRecord<"endings">>(
    dialect,
    sql`SELECT * ${rest} AND (run, number) <= (SELECT run, number ${withinBytes(dialect, sizes, sql`run, number`, pageBytes)}
      ORDER BY run DESC, number DESC LIMIT 1) ORDER BY run, number LIMIT ${sql.literal(String(endingsPerPage))}`
  )
  return {
    hooks: () =>
      Effect.map(read({ rows: sql<TableRecord<"hooks">>`SELECT * FROM ${hooks}` }), ({ rows }) =>
        rows.map((row) => ({ name: row.name, missingSince: row.missing_since, isRetired: row.retired === 1 }))
      ),
    saveHook(given) {
      const [columns, row] = [Tables.all.hooks, { ...given, missingSince: null, isRetired: false }]
      const updates = Object.keys(columns).flatMap((name) => (name === "name" ? [] : `${name} = excluded.${name}`))
      return Effect.asVoid(
        write(sql`INSERT INTO ${hooks} (${columnList(dialect, columns)}) SELECT * FROM (${rowsAsSelect(dialect, columns, [row])}) AS given
          WHERE true ON CONFLICT (name) DO UPDATE SET ${sql.csv(updates)}`)
      )
    },
    markHook: ({ isRetired, missingSince, name }, before) =>
      Effect.asVoid(
        write(sql`UPDATE ${hooks} SET missing_since = ${missingSince}, retired = ${Number(isRetired)}
          WHERE name = ${name} AND ${before === null ? sql`missing_since IS NULL` : sql`missing_since = ${before}`}`)
      ),
    removeHook: (name) =>
      dialect.transact(
        {
          rows: sql<{ count: number }>`SELECT CAST(count(*) AS integer) AS count FROM ${endings} WHERE name = ${name}`
        },
        ({ rows }) => ({
          writes: [hooks, endings].map((from) => sql`DELETE FROM ${from} WHERE name = ${name}`),
          answer: () => rows[0]!.count
        })
      ),
    endings: (name, after) =>
      Effect.map(read({ rows: page(after ?? { hook: name, run: "", number: 0 }) }), ({ rows }) =>
        rows.map((row) => ({
          run: row.run,
          hook: name,
          number: row.number,
          ended: JSON.parse(row.ended),
          outcome: row.outcome
        }))
      ),
    countEndings: () =>
      Effect.map(
        read({
          rows: sql<EndingCount>`SELECT name, CAST(count(*) AS integer) AS waiting, min(ended_at) AS "oldestAt" FROM ${endings} GROUP BY name`
        }),
        ({ rows }) => rows
      )
  }
}
