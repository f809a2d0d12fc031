import { type RunRow, suspectAt } from "../store/Store.ts"
import type { StoredRun } from "./StoredRun.ts"

/** Whether an operator may have released the run. `retryNow` or a cancellation makes a parked run a suspect again. */
const isReleased = ({ takeovers }: Pick<StoredRun, "takeovers">): boolean => takeovers >= suspectAt

/**
 * Remembers the bodies that blocked this worker's event loop until they were halted. The same code would do so again.
 */
export class Spinning {
  readonly #lease: number
  /** Why each run was halted, by run key. */
  readonly #reasons = new Map<string, string>()
  readonly #workflows = new Set<string>()

  constructor(lease: number) {
    this.#lease = lease
  }

  add({ key, workflow }: RunRow, reason: string): void {
    this.#reasons.set(key, reason)
    this.#workflows.add(workflow)
  }

  /** The reason to park a run again without running its body, if there is one. */
  reasonToSkip(run: StoredRun): string | undefined {
    if (isReleased(run)) this.#reasons.delete(run.row.key)
    return this.#reasons.get(run.row.key)
  }

  /**
   * For how many milliseconds a body may run without waiting. The first body that loops gets half a lease, so that its
   * parking is stored before the lease ends. Other runs of the same workflow will probably loop too, so each gets only
   * a twentieth.
   */
  budgetOf(run: Pick<StoredRun, "row" | "takeovers">): number {
    return this.#lease / (this.#workflows.has(run.row.workflow) && !isReleased(run) ? 20 : 2)
  }
}
