import * as Temporal from "@temporalio/workflow"
import { awaitGrace } from "./NativeGrace.ts"
import { timeoutSummary } from "../protocol/protocol.ts"

/**
 * A run's `timeout`, and the grace after it. We do not use Temporal's own timeout, which would end a run whose
 * finalizers wait for a worker. A reset starts the timeout again, as a resume does on our own engine.
 */
export class NativeTimeout {
  /** Set once the timer has started. */
  deadline: number | undefined
  /** Whether the body has used up its grace. */
  isGraceOver = false
  readonly #timeout: number
  #timer: { readonly scope: Temporal.CancellationScope; readonly restart: () => void } | undefined

  constructor(timeout: number) {
    this.#timeout = timeout
  }

  /** The deadline after a reset. While a run's `delay` lasts, its original deadline is later than a fresh timeout, and is kept. */
  renewed(earlier: number): number {
    return Math.max(earlier, Date.now() + this.#timeout)
  }

  /** Calls `onTimeout` at the deadline, and then counts the grace. */
  start(deadline: number, onTimeout: (at: number) => void): void {
    const scope = new Temporal.CancellationScope()
    this.deadline = deadline
    this.isGraceOver = false
    this.#timer = { scope, restart: () => this.start(this.renewed(deadline), onTimeout) }
    const count = async (): Promise<void> => {
      await Temporal.sleep(deadline - Date.now(), { summary: timeoutSummary })
      onTimeout(deadline)
      await awaitGrace()
      this.isGraceOver = true
    }
    scope.run(count).catch(() => {})
  }

  /** Replaces the timer, if there is one. */
  restart(): void {
    this.#timer?.scope.cancel()
    this.#timer?.restart()
  }
}
