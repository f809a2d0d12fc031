// A signal from Temporal's own client has no time, and Temporal gives a workflow its signals before its timers. So when
// such a signal and a deadline come in one workflow task, a worker reads from history which of the two came first.
import * as Temporal from "@temporalio/workflow"
import type { RunInput } from "../../runtime/model/messages.ts"
import { readArrivals } from "./follower.ts"
import { patched } from "./markers.ts"
import type { SignalPlace } from "../protocol/resumeOrder.ts"

const isDeadline = (input: RunInput): boolean =>
  input._tag === "TimerFired" || (input._tag === "Cancel" && input.timedOut !== undefined)

/** Sorts the signals that have no time behind the deadlines that they have missed. */
export class NativeArrivals {
  readonly #inbox: Array<RunInput>
  /**
   * The inputs that have no time. An update has no place in history either, because Temporal stores it only once a
   * worker has it.
   */
  readonly #undated = new WeakMap<RunInput, SignalPlace | undefined>()

  constructor(inbox: Array<RunInput>) {
    this.#inbox = inbox
  }

  /** Notes an input that has no time. */
  add(input: RunInput, place: SignalPlace | undefined): void {
    this.#undated.set(input, place)
  }

  /**
   * If the order of the inbox is in doubt, returns a promise that resolves once it is settled. The body must take no
   * input meanwhile.
   */
  settle(taskList: string): Promise<void> | undefined {
    const isInDoubt = this.#inbox.some(isDeadline) && this.#inbox.some((input) => this.#undated.has(input))
    return isInDoubt && patched("pulse/reads arrivals") ? this.#settle(taskList) : undefined
  }

  get #deadlines(): Array<number> {
    return this.#inbox.filter(isDeadline).map(({ at }) => at)
  }

  async #settle(taskList: string): Promise<void> {
    const arrivals = new Map<RunInput, number>()
    // A signal that comes during a read is later than the deadlines before that read. So only a new deadline needs
    // another read.
    for (let known = 0; known < this.#deadlines.length;) {
      known = this.#deadlines.length
      const unread = this.#inbox.filter((input) => this.#undated.get(input) && !arrivals.has(input))
      if (unread.length === 0) break
      const times = await readArrivals(
        taskList,
        unread.map((input) => this.#undated.get(input)!)
      )
      unread.forEach((input, index) => arrivals.set(input, times[index]!))
      // Yields once, so that all inputs of this workflow task reach the inbox.
      await Temporal.condition(() => true)
    }
    const deadlines = this.#deadlines
    // Signals keep their order, so each signal that follows a late signal is late too.
    let earliest = -Infinity
    for (const [index, input] of this.#inbox.entries()) {
      if (input._tag !== "Signal") continue
      const arrivedAt = this.#undated.has(input) ? (arrivals.get(input) ?? Infinity) : -Infinity
      for (const at of deadlines) if (at < arrivedAt) earliest = Math.max(earliest, at + 1)
      this.#inbox[index] = { ...input, at: Math.max(input.at, earliest) }
    }
  }
}
