// Reads many runs at once, for the check of a deploy.
import type * as Effect from "effect/Effect"
import type { StoreError } from "../../model/WorkflowError.ts"

/** A snapshot includes a run's history up to this many bytes. */
export const snapshotBytes = 65_536

/** A run that has not ended, as it stood at one moment. */
export interface RunSnapshot {
  readonly key: string
  /** The position of the run's next event. */
  readonly events: number
  readonly takeovers: number
  /** The run's whole history, unless it exceeds `snapshotBytes`. */
  readonly history: ReadonlyArray<string> | undefined
  readonly hasMessages: boolean
  /** Whether the run has a task on the task list, and whether such a task has stored a heartbeat. */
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
