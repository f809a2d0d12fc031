// On SQLite a plain batch is a list of prepared statements. It is stored whole, unless a run differs from its assumed
// state.
import * as Effect from "effect/Effect"
import type { RunState } from "../../runtime/engine/store/Tables.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { type Bulk, withRows } from "./bulk.ts"
import type { Dialect } from "./Dialect.ts"
import { lacksKey } from "./encrypted.ts"
import { hooksSuccessOf } from "./hooks.ts"
import { type Assumed, checked, checkedOf, endedWorkflow, ends, type Plain, unique } from "./plain.ts"
import { differingNext } from "./plainInLine.ts"

const differing: Bulk<Assumed> = {
  columns: { ...checked, ...ends },
  make(dialect, rows) {
    const { sql, table } = dialect
    return sql`SELECT 1 FROM (${rows}) AS given WHERE ${lacksKey(dialect)} OR NOT EXISTS (SELECT 1 FROM ${table("runs")} AS run
      WHERE key = given.key AND status || '' = 'running' AND ${sql.literal(`${checkedOf("run")} IS ${checkedOf("given")}`)}
        AND NOT ${hooksSuccessOf(dialect, endedWorkflow)})`
  }
}

const taken: Bulk<RunState> = {
  columns: unique,
  make: (dialect, rows) => dialect.sql`SELECT 1 FROM (${rows}) AS given
    WHERE ${lacksKey(dialect)} OR EXISTS (SELECT 1 FROM ${dialect.table("runs")} WHERE id = given.id)
      OR ${hooksSuccessOf(dialect, "given.ended")}`
}

/**
 * Says for each write whether it has been stored. A batch with a report is not stored, because a report needs a read.
 */
export const storeInFile = (dialect: Dialect, plain: Plain): Effect.Effect<ReadonlyArray<boolean>, StoreError> => {
  const { assumed, created, keys, nextInLines, notices, parts, reports } = plain
  if (reports.length > 0) return Effect.succeed(keys.map(() => false))
  const checks = [
    ...withRows(dialect, differing, assumed),
    ...withRows(dialect, taken, created),
    ...withRows(dialect, differingNext, nextInLines)
  ]
  const writes = parts.flatMap(({ bulk, rows }) => withRows(dialect, bulk, rows))
  return Effect.map(dialect.writeUnlessFound!({ checks, writes, size: keys.length }), (isStored) => {
    if (isStored) dialect.announce(notices)
    return keys.map(() => isStored)
  })
}
