// Finds runs by the end of their own retention. The database computes that time, so the write that ends a run need not
// know it.
import * as Effect from "effect/Effect"
import { type KeptRuns, keptUntil } from "../../runtime/engine/store/retention.ts"
import type { Dialect } from "./Dialect.ts"
import { listed } from "./listingPage.ts"
import { type RunRowRecord, toRun } from "./rows.ts"
import { keptUntilColumn } from "./selects.ts"

/** The method of a store that reads the index `runs_kept`. */
export const keptRunsMethod = ({ read, sql, table }: Dialect): KeptRuns => ({
  keptRuns(after, limit) {
    const until = sql.literal(keptUntilColumn)
    const [time, key] = after ? [keptUntil(after), after.key] : [0, ""]
    const page = sql<RunRowRecord>`SELECT ${sql.csv(listed)} FROM ${table("runs")}
      WHERE ${until} >= ${time} AND (${until} > ${time} OR key > ${key}) ORDER BY ${until}, key LIMIT ${limit}`
    return Effect.map(read({ page }), (found) => found.page.map(toRun))
  }
})
