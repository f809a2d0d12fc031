// A claimed new run stays in the queue of new runs (waiters.ts), where a pause or a lack of slots would hold up its
// takeover. So once its worker is dead, it is stored as any other claimed run is.
import * as Effect from "effect/Effect"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"
import { prepare } from "./prepared.ts"
import { earliest } from "./rows.ts"
import { byUnique, isGone, texts } from "./selects.ts"
import { inQueues } from "./waiters.ts"

/** Makes the new runs of dead workers due when their claims end. No index finds them, so this reads every new run. */
export const requeueAbandoned = Effect.fnUntraced(function* (dialect: Dialect): Effect.fn.Return<void, StoreError> {
  const { skipLocked, sql, table } = dialect
  const select = prepare<void, { key: string; claimed_until: number }>(
    dialect,
    sql`SELECT key, claimed_until FROM ${table("runs")} AS run
      WHERE ${inQueues(dialect, sql`SELECT id FROM ${table("queues")}`)} AND is_new = 1 AND wake_at IS NOT NULL
        AND claimed_until IS NOT NULL AND ${isGone(dialect, "run.worker")}`
  )
  const { runs } = yield* dialect.read({ runs: select() })
  const at = earliest(runs.map((run) => run.claimed_until))
  if (at === null) return
  const keys = runs.map(({ key }) => key)
  yield* dialect.write(sql`UPDATE ${table("runs")} SET is_new = 0, wake_at = claimed_until, claimed_until = NULL
    WHERE key IN (SELECT key ${byUnique(dialect, "key", texts(dialect, keys), skipLocked)}) AND claimed_until IS NOT NULL`)
  dialect.announce([{ _tag: "RunQueued", taskList: undefined, at }])
})
