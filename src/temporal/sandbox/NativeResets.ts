import * as Temporal from "@temporalio/workflow"
import { readReset } from "./follower.ts"
import { asRecorded } from "./markers.ts"
import type { NativePlace } from "./NativePlace.ts"
import type { ResumeOrder } from "../protocol/resumeOrder.ts"

/** Notices each reset of a run, and reads whether it is a resume. A run in a line then waits to be released again. */
export class NativeResets {
  readonly #taskList: string
  readonly #onReset: (order: ResumeOrder | undefined) => void
  readonly #place: NativePlace | undefined
  #checks = 0
  /** The id that the latest reset has given the run. */
  #runId = Temporal.workflowInfo().originalExecutionRunId
  #reading: Promise<void> | undefined

  constructor(taskList: string, place: NativePlace | undefined, onReset: (order: ResumeOrder | undefined) => void) {
    this.#place = place
    this.#taskList = taskList
    this.#onReset = onReset
  }

  /**
   * If a reset has come since the last check, returns a promise that resolves once `onReset` has been called. The run
   * must do nothing meanwhile.
   */
  check(): Promise<void> | undefined {
    if (this.#reading === undefined && this.#hasCome())
      this.#reading = Temporal.CancellationScope.nonCancellable(() => this.#read())
    return this.#reading
  }

  /** Waits for the run's first release. */
  async awaitRelease(place: NativePlace): Promise<void> {
    while (true) {
      await this.check()
      const change = place.nextChange(this.#runId)
      if (change === undefined) return
      await change
    }
  }

  /** A reset run has its new id throughout a replay, so a marker says where the reset came. */
  #hasCome(): boolean {
    return asRecorded(`pulse/reset ${++this.#checks}`, Temporal.workflowInfo().runId !== this.#runId)
  }

  async #read(): Promise<void> {
    let order: ResumeOrder | undefined
    for (let isReset = true; ; isReset = this.#hasCome()) {
      if (isReset) {
        const reset = await readReset(this.#taskList)
        ;[this.#runId, order] = [reset.runId, reset.order]
      } else {
        const change = this.#place?.nextChange(this.#runId, order)
        if (change === undefined) break
        await change
      }
      // Yields once, so that all inputs of this workflow task reach the inbox.
      await Temporal.condition(() => true)
    }
    this.#reading = undefined
    this.#onReset(order)
  }
}
