// What every engine says about a debounced run.
import type { WorkflowError } from "../model/WorkflowError.ts"
import { alreadyExists } from "./requests.ts"

/** How a debounced run that has not ended stands. */
export interface DebounceState {
  /** When it is or was due. Until it has begun, each start moves this time. */
  readonly dueAt?: number
  /** Present while it waits for the end of the run before it: the id of that run. */
  readonly follows?: string
  /** Present if a start has come since it began: the id of the run that is to follow it, until that takes over its own. */
  readonly followUp?: string
}

/** The error for a debounced start whose id a live run has that was not debounced. */
export const cannotDebounce = (id: string): WorkflowError =>
  alreadyExists(
    id,
    "It is still running, and was started without debounce. Debounce every start of this id, or choose another."
  )

/** The error for `startOrSignal` with the id of a live debounced run. Each would choose the run that takes over the id. */
export const cannotStartOrSignal = (id: string): WorkflowError =>
  alreadyExists(
    id,
    "It was started with debounce, so startOrSignal cannot use its id. Send it the signal, or choose another id."
  )
