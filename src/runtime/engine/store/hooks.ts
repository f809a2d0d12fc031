// The write that ends a run stores that ending for each hook that it sets off, and the write that starts the hook's run removes
// it. So each ending starts one run, whatever becomes of the run that has ended.
import type * as Effect from "effect/Effect"
import type { Ended, Hook } from "../../model/hook.ts"
import type { StoreError } from "../../model/WorkflowError.ts"

/** A hook as a write sees it. */
export type StoredHook = Pick<Hook, "name" | "filter">

/** Whether the workers still have a hook. */
export interface HookRow {
  readonly name: string
  /** When a worker first found that none has it. */
  readonly missingSince: number | null
  /** No ending is stored for it. */
  readonly isRetired: boolean
}

/** Names one ending of a run for one hook. `number` is how many events the run had, which each resume raises. */
export interface EndingKey {
  readonly run: string
  readonly hook: string
  readonly number: number
}

/** An ending that waits for a hook. */
export interface EndingRow extends EndingKey {
  readonly ended: Omit<Ended, "error">
  /** A copy of the run's outcome as that was stored, unless the run has succeeded or been purged. */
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

/** What a store does for hooks. Each of these is harmless to repeat. */
export interface StoredHooks {
  readonly hooks: () => Effect.Effect<ReadonlyArray<HookRow>, StoreError>
  /** Adds a hook or changes its filter. It is then neither missing nor retired. */
  readonly saveHook: (hook: StoredHook) => Effect.Effect<void, StoreError>
  /** Changes a hook's row, unless its `missingSince` is no longer the one that was `read`. */
  readonly markHook: (row: HookRow, read: number | null) => Effect.Effect<void, StoreError>
  /** Removes a hook with its endings, and counts those. */
  readonly removeHook: (name: string) => Effect.Effect<number, StoreError>
  /** A page of a hook's endings, by run and number. It has fewer if their outcomes are large. */
  readonly endings: (hook: string, after: EndingKey | undefined) => Effect.Effect<ReadonlyArray<EndingRow>, StoreError>
  readonly countEndings: () => Effect.Effect<ReadonlyArray<EndingCount>, StoreError>
}

/** An `EndingKey` as one text. Those of one hook sort by run and number. */
export const nameOfEnding = ({ hook, number, run }: EndingKey): string =>
  `${hook} ${run} ${String(number).padStart(10, "0")}`
