import type { Report } from "../../model/messages.ts"
import type { Standing } from "./Attempts.ts"

/** For so many milliseconds a run passes its slot on from one step to the next, although other work of its rank waits. */
const sliceMillis = 200

/** A run's time slice at its worker's slots. It spares a run with short steps a trip through the queue for each of them. */
export class TimeSlice {
  #isChosen: boolean
  /** When the first of its attempts started that have followed one another without a wait. */
  #beganAt: number | undefined

  /** `isChosen` is set for a new run that has been claimed for a slot. */
  constructor(isChosen: boolean) {
    this.#isChosen = isChosen
  }

  /** The standings of a write's first new attempts, given the attempts that have just left their slots. */
  standings(ended: ReadonlyArray<Report>, now: number): Array<Standing> {
    if (this.#isChosen) {
      this.#isChosen = false
      return ["chosen"]
    }
    this.#beganAt ??= ended[0]?.startedAt
    return now < (this.#beganAt ?? -Infinity) + sliceMillis ? ended.map(() => "inSlice") : []
  }

  /** The run has passed no slot on. Its next attempt begins a new time slice. */
  end(): void {
    this.#beganAt = undefined
  }
}
