// What every engine says about the lines of `inOrder` keys.
import type { InOrder } from "../model/inOrder.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"
import { alreadyExists } from "./requests.ts"
import type { RunSummary } from "./views.ts"

/** Where a run stands in the line of its `inOrder` key. */
export interface PlaceInLine extends InOrder {
  /** Present while the run waits behind other runs. */
  readonly behind?: {
    /** The first run of the line. */
    readonly id: string
    readonly status: RunSummary["status"]
    /** Whether that run has failed or timed out, and holds the line. */
    readonly holds: boolean
    /**
     * How many runs are ahead of this one, the first included.
     *
     * On Temporal this count and `waiting` may include runs that have ended.
     */
    readonly ahead: number
  }
  /** Present while the run is first in its line: how many runs wait behind it. */
  readonly waiting?: number
  /** Set if the run has failed or timed out. Its line then waits until the run is resumed, dismissed or replaced. */
  readonly holds?: true
  /** Present once the run has been first in its line: the time from which its timeouts count. */
  readonly dueAt?: number
}

/** A run that has failed or timed out, and holds its line. */
export interface HeldLine extends RunSummary {
  /** How many runs wait behind it. */
  readonly waiting: number
}

/**
 * The error for a start that would replace the run that holds a line without taking its place. The waiting runs would
 * overtake the new run.
 */
export const wouldLeaveLine = (id: string): WorkflowError =>
  alreadyExists(
    id,
    "It holds the line of its inOrder key, whose later runs would overtake this start. Start it with the same inOrder key, or resume or dismiss the run first."
  )

/** The most held lines that are listed. */
export const mostHeldLines = 100

/** The most lines that are searched for a deadlock. */
export const mostSuspectedLines = 20
