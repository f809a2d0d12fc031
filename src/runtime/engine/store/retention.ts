// When a run's own retention is over. stores/sql/retention.ts says the same in SQL.
import type * as Effect from "effect/Effect"
import { forEver } from "../../model/retention.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { RunRow } from "./Store.ts"

/** When a run's own retention is over. It is `null` until the run has ended, or if the engine's retention applies. */
export const keptUntil = ({ endedAt, retention, status }: RunRow): number | null => {
  const millis = status === "succeeded" ? retention?.succeeded : retention?.failed
  if (endedAt === null || millis === undefined) return null
  return millis === forEver ? Infinity : endedAt + millis
}

/** Whether a run's own retention forbids its removal at a time. */
export const isKeptAt = (run: RunRow, time: number): boolean => (keptUntil(run) ?? -Infinity) > time

/** The part of a store that finds the runs with a retention of their own. */
export interface KeptRuns {
  /**
   * Lists the runs that have a `keptUntil`, ordered by that time and by key, beginning after the run `after`. It may
   * leave out `detail`, and the runs that are kept for ever.
   */
  readonly keptRuns: (after: RunRow | undefined, limit: number) => Effect.Effect<ReadonlyArray<RunRow>, StoreError>
}
