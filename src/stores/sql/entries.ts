// Reads a run's entries, and removes the entries that runs have released.
import * as Effect from "effect/Effect"
import type { Statement } from "effect/sql/Statement"
import type { EntryRow, Store } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"
import { late, prepare, type Query } from "./prepared.ts"
import { texts } from "./selects.ts"

const removeReleased = (
  { skipLocked, sql, table }: Dialect,
  ...[kind, releasedBy, limit]: Parameters<Store["removeEntries"]>
): Statement<object> =>
  sql`DELETE FROM ${table("entries")} WHERE (run, kind, name) IN (SELECT run, kind, name FROM ${table("entries")}
    WHERE kind = ${kind} AND released_at <= ${releasedBy} ORDER BY released_at LIMIT ${limit} ${skipLocked}) RETURNING 1`

/** The methods of a store that deal with entries. */
export const entryMethods = (dialect: Dialect): Pick<Store, "entries" | "keyEntries" | "removeEntries"> => {
  const { sql, table } = dialect
  type Asked = Parameters<Store["entries"]>
  const select = <Row extends object>(statement: Query<Row>): Effect.Effect<Array<Row>, StoreError> =>
    Effect.map(dialect.read({ rows: statement }), ({ rows }) => (rows as ReadonlyArray<Row>).map((row) => ({ ...row })))
  const ofRun = sql`SELECT kind, name, value, released_at AS "releasedAt" FROM ${table("entries")}
    WHERE run = ${late<Asked>(([key]) => key)} AND kind IN (${texts<Asked>(dialect, ([, kinds]) => kinds)})`
  const all = prepare<Asked, EntryRow>(dialect, ofRun)
  const named = prepare<Asked, EntryRow>(dialect, sql`${ofRun} AND name = ${late<Asked>(([, , name]) => name)}`)
  const keys = prepare<string, EntryRow & { run: string }>(
    dialect,
    sql`SELECT run, kind, name, value FROM ${table("entries")} WHERE kind = 'key' AND name = ${late<string>((name) => name)}`
  )
  return {
    entries: (key, kinds, name) => select((name === undefined ? all : named)([key, kinds, name])),
    keyEntries: (name) => select(keys(name)),
    removeEntries: (...which) => Effect.map(dialect.write(removeReleased(dialect, ...which)), ({ length }) => length)
  }
}
