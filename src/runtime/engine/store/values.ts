// Where a store keeps values, for encryption. The names of the places are part of each ciphertext, so they never change.
import type * as Effect from "effect/Effect"
import type { Replacement, StoredValue, ValueColumn, ValuePage } from "../../contract/keys.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { Claim, EntryRow, RunRow, SignalHead } from "./Store.ts"

/** The columns that hold values. Events are ahead of kept events, so that a pass finds one that moves meanwhile. */
export const sites = ["events", "keptEvents", "messages", "specs", "checkpoints", "entries", "details"] as const
export type Site = (typeof sites)[number]

/** The place of each kind of value within its run. A message gets its number only as it is stored, so that is no part. */
export const placeOf = {
  event: (position: number): string => `event ${position}`,
  message: (head: Pick<SignalHead, "signal" | "key"> | null | undefined): string =>
    head ? `signal ${head.signal.length} ${head.signal} ${head.key}` : "message",
  spec: (task: number): string => `task ${task}`,
  checkpoint: (task: number): string => `checkpoint ${task}`,
  entry: ({ kind, name }: Pick<EntryRow, "kind" | "name">): string => `${kind} ${name}`,
  detail: (hasEnded: boolean): string => (hasEnded ? "outcome" : "parked")
}

/** How a store gives access to its values as they are stored. Each does for a site what `ValueColumn` says. */
export interface StoredValues {
  /** With `run`, only the values of the run with that key. */
  readonly values: (site: Site, page: ValuePage, run?: string) => Effect.Effect<ReadonlyArray<StoredValue>, StoreError>
  readonly replaceValues: (site: Site, values: ReadonlyArray<Replacement>) => Effect.Effect<number, StoreError>
}

/** What a worker asks of a store that has keys. */
export interface KeyDuties {
  /** Moves the values of a run that has continued as new to the current key. */
  readonly moveRun: (key: string) => Effect.Effect<void, StoreError>
  /**
   * If this process lacks a key that a run needs: a live worker that has the run's handler and all those keys. `missingKey` is
   * one that the run needs for another run's value.
   */
  readonly heirOf: (run: RunRow, missingKey?: string) => Effect.Effect<Claim["worker"] | undefined, StoreError>
  /** Whether a live worker on a task list has an activity's handler, all the keys of this process, and one more `key`. */
  readonly hasStandIn: (taskList: string, activity: string, key: string) => Effect.Effect<boolean, StoreError>
}

/** Some sites of a store as columns: whole, or only what belongs to the run with a key. */
export const columnsOf = (store: StoredValues, some: ReadonlyArray<Site>, run?: string): Array<ValueColumn> =>
  some.map((site) => ({
    read: (page) => store.values(site, page, run),
    replace: (values) => store.replaceValues(site, values)
  }))
