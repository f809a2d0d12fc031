// The write that ends a run stores an ending for each hook that matches. The write that starts the hook's run removes
// that ending. So each ending starts exactly one run, even if the ended run is resumed or purged.
import type * as Effect from "effect/Effect"
import type { Ended, Hook } from "../../model/hook.ts"
import type { StoreError } from "../../model/WorkflowError.ts"

/** A hook as a write sees it. */
export type StoredHook = Pick<Hook, "name" | "filter">

/** Records whether any worker still has a hook. */
export interface HookRow {
  readonly name: string
  /** When a worker first found that no worker has the hook. */
  readonly missingSince: number | null
  /** A retired hook gets no new endings. */
  readonly isRetired: boolean
}

/** Identifies one ending of a run for one hook. `number` is the run's event count, which differs after each resume. */
export interface EndingKey {
  readonly run: string
  readonly hook: string
  readonly number: number
}

/** An ending that waits for a hook. */
export interface EndingRow extends EndingKey {
  readonly ended: Omit<Ended, "error">
  /** A copy of the run's stored outcome. It is `null` if the run has succeeded or has been purged. */
  readonly outcome: string | null
}

/** The endings that wait for one hook. */
export interface EndingCount {
  readonly name: string
  readonly waiting: number
  readonly oldestAt: number
}

/** The most endings in a page. */
export const endingsPerPage = 200

/** A store's operations on hooks. Each operation is harmless to repeat. */
export interface StoredHooks {
  readonly hooks: () => Effect.Effect<ReadonlyArray<HookRow>, StoreError>
  /** Adds a hook or changes its filter. It is then neither missing nor retired. */
  readonly saveHook: (hook: StoredHook) => Effect.Effect<void, StoreError>
  /** Changes a hook's row, unless its `missingSince` has changed from the value `read`. */
  readonly markHook: (row: HookRow, read: number | null) => Effect.Effect<void, StoreError>
  /** Removes a hook with its endings, and returns the number of endings. */
  readonly removeHook: (name: string) => Effect.Effect<number, StoreError>
  /** A page of a hook's endings, ordered by run and number. The page is shorter if their outcomes are large. */
  readonly endings: (hook: string, after: EndingKey | undefined) => Effect.Effect<ReadonlyArray<EndingRow>, StoreError>
  readonly countEndings: () => Effect.Effect<ReadonlyArray<EndingCount>, StoreError>
}

/** An `EndingKey` as one text. The texts of one hook sort by run and number. */
export const nameOfEnding = ({ hook, number, run }: EndingKey): string =>
  `${hook} ${run} ${String(number).padStart(10, "0")}`
