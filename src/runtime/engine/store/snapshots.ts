// Reads many runs at once, for the check of a deploy.
import type * as Effect from "effect/Effect"
import type { StoreError } from "../../model/WorkflowError.ts"

/** A snapshot has a run's history if that has at most so many bytes. */
export const snapshotBytes = 65_536

/** A run that has not ended, as it stood at one moment. */
export interface RunSnapshot {
  readonly key: string
  /** The position of its next event. */
  readonly events: number
  readonly takeovers: number
  /** All its events, unless they are too large. */
  readonly history: ReadonlyArray<string> | undefined
  readonly hasMessages: boolean
  /** Whether it has a task on the task list, and whether one of those has stored a heartbeat. */
  readonly hasTask: boolean
  readonly hasProgress: boolean
}

/** How a store gives snapshots. */
export interface Snapshots {
  /** Snapshots of the runs with these keys that are on a task list, have a task on it, or have unread messages. */
  readonly snapshots: (
    keys: ReadonlyArray<string>,
    taskList: string
  ) => Effect.Effect<ReadonlyArray<RunSnapshot>, StoreError>
}
