// What every engine says about a debounced run.
import type { WorkflowError } from "../model/WorkflowError.ts"
import { alreadyExists } from "./requests.ts"

/** The state of a debounced run that has not ended. */
export interface DebounceState {
  /** When the run is or was due. Until the run has begun, each start moves this time. */
  readonly dueAt?: number
  /** The id of the preceding run, while this run waits for that run to end. */
  readonly follows?: string
  /**
   * The id of the follow-up run, if a start has come since this run began. It is present until the follow-up takes over
   * this run's id.
   */
  readonly followUp?: string
}

/** The error for a debounced start whose id belongs to a live run that was not debounced. */
export const cannotDebounce = (id: string): WorkflowError =>
  alreadyExists(
    id,
    "It is still running, and was started without debounce. Debounce every start of this id, or choose another."
  )

/**
 * The error for `startOrSignal` with the id of a live debounced run. The debounce and `startOrSignal` would both choose
 * the run that takes over the id.
 */
export const cannotStartOrSignal = (id: string): WorkflowError =>
  alreadyExists(
    id,
    "It was started with debounce, so startOrSignal cannot use its id. Send it the signal, or choose another id."
  )
