// Runs in Temporal's sandbox.
import * as Temporal from "@temporalio/workflow"
import { timeoutSummary } from "./protocol.ts"

/** A run's `timeout`. It starts again with a reset, as Temporal's own does, and as it does with a resume elsewhere. */
export class NativeTimeout {
  readonly #timeout: number
  #timer: { readonly scope: Temporal.CancellationScope; readonly restart: () => void } | undefined

  constructor(timeout: number) {
    this.#timeout = timeout
  }

  /** The deadline after a reset. The earlier deadline is the later one while a run's `delay` lasts. */
  renewed(earlier: number): number {
    return Math.max(earlier, Date.now() + this.#timeout)
  }

  /** Calls `onTimeout` at the deadline. */
  start(deadline: number, onTimeout: (at: number) => void): void {
    const scope = new Temporal.CancellationScope()
    this.#timer = { scope, restart: () => this.start(this.renewed(deadline), onTimeout) }
    void scope
      .run(() => Temporal.sleep(deadline - Date.now(), { summary: timeoutSummary }))
      .then(
        () => onTimeout(deadline),
        () => {}
      )
  }

  /** Replaces the timer, if there is one. */
  restart(): void {
    this.#timer?.scope.cancel()
    this.#timer?.restart()
  }
}
