import type { Report } from "../../model/messages.ts"
import type { Standing } from "./Attempts.ts"

/** For this many milliseconds a run keeps its slot from one step to the next, although other work of its rank waits. */
const sliceMillis = 200

/**
 * Lets a run with short steps keep its slot for a while. Without this, one queued task would send every later step of
 * every run through the store, and the queue would never drain. More urgent work, or work of another fairness key,
 * still goes first.
 */
export class TimeSlice {
  #isChosen: boolean
  /** When the run's current series of back-to-back attempts began. */
  #beganAt: number | undefined

  /** `isChosen` is set for a new run that has been claimed for a slot. */
  constructor(isChosen: boolean) {
    this.#isChosen = isChosen
  }

  /** The standings of a write's first new attempts: one for each attempt that has just left its slot. */
  standings(ended: ReadonlyArray<Report>, now: number): Array<Standing> {
    if (this.#isChosen) {
      this.#isChosen = false
      return ["chosen"]
    }
    this.#beganAt ??= ended[0]?.startedAt
    return now < (this.#beganAt ?? -Infinity) + sliceMillis ? ended.map(() => "inSlice") : []
  }

  /** Ends the time slice, because the run has not kept a slot. Its next attempt begins a new slice. */
  end(): void {
    this.#beganAt = undefined
  }
}
