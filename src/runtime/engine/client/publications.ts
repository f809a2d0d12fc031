import * as Effect from "effect/Effect"
import type { Publication } from "../../contract/definitions.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { briefly } from "./calls.ts"
import type { Services } from "./services.ts"

/** The definitions that present and past workers have published. */
export const publications: Effect.Effect<Array<Publication>, StoreError, Services> = Effect.gen(function* () {
  const rows = yield* briefly((store) => store.catalogs?.() ?? Effect.succeed([]))
  const workers = new Map((yield* briefly((store) => store.workers())).map((worker) => [worker.id, worker]))
  return rows.map(({ worker, ...row }) => {
    const { alive = false, lastSeenAt = row.publishedAt } = workers.get(worker) ?? {}
    return { ...row, isLive: alive, seenAt: Math.max(lastSeenAt, row.publishedAt) }
  })
})
