import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Tally, WorkerInfo } from "../../contract/views.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { Rank } from "../store/queues.ts"
import type { CreateRun } from "../store/writes.ts"
import type { Wakeup } from "./Wakeup.ts"

/** A worker's offer to take a run that starts in its process. */
export interface Offer {
  /** Creates the run as claimed by that worker. */
  readonly write: CreateRun
  /** Gives the run to the worker. */
  readonly take: () => void
  /** Frees the slot that was kept for the run, unless the worker has taken the run. */
  readonly withdraw: () => void
}

/** A worker in this process. */
export interface LocalWorker {
  readonly taskList: string
  /** Wakes the worker's pollers. */
  readonly poll: Wakeup
  /** Wakes the worker's rescuer, which looks for overdue and cancelled work. */
  readonly rescue: Wakeup
  /** Makes the worker purge the runs whose own retention is over. */
  readonly purge: Wakeup
  /** Makes the worker read the pauses again soon. `readPauses` reads them at once. */
  readonly pauses: Wakeup
  readonly readPauses: Effect.Effect<void, StoreError>
  /** Makes the worker claim a task that becomes due at this time, as soon as it has a slot. */
  readonly expectTask: (dueAt: number, rank?: Rank) => void
  /** Makes the worker read the new messages of a run that it owns. */
  readonly collect: (key: string) => void
  readonly info: () => WorkerInfo
  readonly tallies: () => ReadonlyArray<Tally>
  /** Why the worker cannot take work, if it cannot. */
  readonly problem: () => string | undefined
  /** The worker's offer to take a new run without a separate claim, if it makes one. */
  readonly offer: (created: CreateRun) => Offer | undefined
  /** Unloads a run that was terminated or has timed out. */
  readonly unload: (key: string) => void
}

/** The workers in this process, by their ids. */
export class LocalWorkers extends Context.Service<LocalWorkers, Map<string, LocalWorker>>()(
  "effect-pulse/LocalWorkers"
) {
  static readonly layer: Layer.Layer<LocalWorkers> = Layer.sync(LocalWorkers, () => new Map())
}
