// What every engine says about the lines of `inOrder` keys.
import type { InOrder } from "../model/inOrder.ts"
import type { RunSummary } from "./views.ts"

/** Where a run stands in the line of its `inOrder` key. */
export interface PlaceInLine extends InOrder {
  /** Present while it waits for its turn. */
  readonly behind?: {
    /** The first run of the line. */
    readonly id: string
    readonly status: RunSummary["status"]
    /** Whether that run has failed or timed out, and holds the line. */
    readonly holds: boolean
    /** How many runs are ahead of this one, the first included. */
    readonly ahead: number
  }
  /** Present while it is the first of its line: how many runs wait behind it. */
  readonly waiting?: number
  /** Set if it has failed or timed out, and its line waits until it is resumed, dismissed or replaced. */
  readonly holds?: true
  /** Present once it has had its turn: the time from which its timeouts count. */
  readonly dueAt?: number
}

/** A run that has failed or timed out, and holds its line. */
export interface HeldLine extends RunSummary {
  /** How many runs wait behind it. */
  readonly waiting: number
}

/** At most so many held lines are listed. */
export const mostHeldLines = 100
