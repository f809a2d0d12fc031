// Where a store keeps values, for encryption. The names of the places are part of each ciphertext, so they never change.
import type * as Effect from "effect/Effect"
import type { Replacement, StoredValue, ValueColumn, ValuePage } from "../../contract/keys.ts"
import type { Format } from "../../model/sealed.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { Claim, EntryRow, RunRow, SignalHead, TaskRow } from "./Store.ts"

/**
 * The columns that hold values. Events come before kept events, so a pass still finds an event that is moved meanwhile.
 */
export const sites = [
  "events",
  "keptEvents",
  "messages",
  "specs",
  "checkpoints",
  "entries",
  "feeds",
  "details",
  "endings"
] as const
export type Site = (typeof sites)[number]

/**
 * The place of each kind of value within its run. A message's place has no number, which is assigned after encryption.
 */
export const placeOf = {
  event: (position: number): string => `event ${position}`,
  message: (head: Pick<SignalHead, "signal" | "key"> | null | undefined): string =>
    head ? `signal ${head.signal.length} ${head.signal} ${head.key}` : "message",
  spec: (task: number): string => `task ${task}`,
  checkpoint: (task: number): string => `checkpoint ${task}`,
  entry: ({ kind, name }: Pick<EntryRow, "kind" | "name">): string => `${kind} ${name}`,
  feedBatch: (step: number, task: number, serial: number): string => `feed ${step} ${task} ${serial}`,
  detail: (hasEnded: boolean): string => (hasEnded ? "outcome" : "parked")
}

/** Every value is JSON, except for the reason why a run is parked. */
export const formatAt = (place: string): Format => (place === placeOf.detail(false) ? "words" : "json")

/** How a store reads and replaces its stored values. Each method works like that of a `ValueColumn`, for one site. */
export interface StoredValues {
  /** If `run` is given, reads only the values of the run with that key. */
  readonly values: (site: Site, page: ValuePage, run?: string) => Effect.Effect<ReadonlyArray<StoredValue>, StoreError>
  readonly replaceValues: (site: Site, values: ReadonlyArray<Replacement>) => Effect.Effect<number, StoreError>
}

/** What a worker asks of a store that has keys. */
export interface KeyDuties {
  /** Re-encrypts the values of a run that has continued as new, if any of them was read under an older key. */
  readonly moveRun: (key: string) => Effect.Effect<void, StoreError>
  /**
   * If this process lacks a key that a run needs, finds a live worker that has the run's handler and all its keys.
   * `missingKey` is a key that the run needs in order to read another run's value.
   */
  readonly heirOf: (run: RunRow, missingKey?: string) => Effect.Effect<Claim["worker"] | undefined, StoreError>
  /** A live worker that has a task's handler and the key of its `spec`. */
  readonly heirOfTask: (task: TaskRow) => Effect.Effect<Claim["worker"] | undefined, StoreError>
}

/** The given sites of a store as columns. With `run`, the columns hold only the values of the run with that key. */
export const columnsOf = (store: StoredValues, some: ReadonlyArray<Site>, run?: string): Array<ValueColumn> =>
  some.map((site) => ({
    formatAt,
    read: (page) => store.values(site, page, run),
    replace: (values) => store.replaceValues(site, values)
  }))
