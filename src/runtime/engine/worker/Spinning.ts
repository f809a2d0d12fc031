import { type RunRow, suspectAt } from "../store/Store.ts"
import type { StoredRun } from "./StoredRun.ts"

/** An operator's `retryNow` or cancellation makes a parked run a suspect, so it gets a full try. */
const isReleased = ({ takeovers }: Pick<StoredRun, "takeovers">): boolean => takeovers >= suspectAt

/** The bodies that have kept this worker's event loop until they were halted. The same code would do so again. */
export class Spinning {
  readonly #lease: number
  /** By the run's key. */
  readonly #reasons = new Map<string, string>()
  readonly #workflows = new Set<string>()

  constructor(lease: number) {
    this.#lease = lease
  }

  add({ key, workflow }: RunRow, reason: string): void {
    this.#reasons.set(key, reason)
    this.#workflows.add(workflow)
  }

  /** Why a run is parked again without a try, if it is. */
  reasonToSkip(run: StoredRun): string | undefined {
    if (isReleased(run)) this.#reasons.delete(run.row.key)
    return this.#reasons.get(run.row.key)
  }

  /**
   * For how many milliseconds a body may run without waiting. The first to loop is halted in time to store that before
   * the lease ends. Other runs of its workflow are likely to follow, and must fit into what is left.
   */
  budgetOf(run: Pick<StoredRun, "row" | "takeovers">): number {
    return this.#lease / (this.#workflows.has(run.row.workflow) && !isReleased(run) ? 20 : 2)
  }
}
