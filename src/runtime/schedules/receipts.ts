// An attempt may be lost after it has started a run, and that run may be purged before the next attempt looks for it.
// So each start has a receipt. The receipt's number begins with the time at which the start became due, which no retry
// changes.
import * as Effect from "effect/Effect"
import { Engine } from "../contract/service.ts"
import type { Due, State } from "../cron/state.ts"
import { schedulePrefix } from "../model/ownRuns.ts"
import type { Receipt } from "../model/Receipt.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"

const sortable = (time: number): string => String(Math.floor(time)).padStart(16, "0")

/** When an entry became due. */
export const dueSince = ({ first, since = first }: Due): number => since

/** The receipts of one pass. */
export class Receipts {
  readonly #sender: string
  readonly #settledBelow: string
  readonly #at: number

  /**
   * The state must be the stored state, except for ticks that have become due since. Every start that the state lacks
   * is settled for good.
   */
  constructor(name: string, { due = [], now = 0 }: State) {
    const oldest = due.reduce((time, each) => Math.min(time, dueSince(each)), now)
    this.#sender = schedulePrefix + name
    this.#settledBelow = sortable(oldest)
    this.#at = now
  }

  /** Whether the run with an id has been started since it became due, even if the run has been purged. */
  has(id: string, since: number): Effect.Effect<boolean, WorkflowError, Engine> {
    return Engine.use(({ hasTaken }) => hasTaken?.(id, this.#of(id, since)) ?? Effect.succeed(false))
  }

  /** Adds the receipt for this id to the start that an Effect makes, on an engine that keeps receipts. */
  sign<A, E>(id: string, since: number, start: Effect.Effect<A, E, Engine>): Effect.Effect<A, E, Engine> {
    const receipt = this.#of(id, since)
    return Effect.updateService(start, Engine, (engine): Engine["Service"] =>
      engine.hasTaken ? { ...engine, start: (request) => engine.start({ ...request, receipt }) } : engine
    )
  }

  #of(id: string, since: number): Receipt {
    const number = `${sortable(since)}${id.slice(id.lastIndexOf("@"))}`
    return { sender: this.#sender, number, settledBelow: this.#settledBelow, at: this.#at }
  }
}
