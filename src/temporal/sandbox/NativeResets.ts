import * as Temporal from "@temporalio/workflow"
import { readReset } from "./follower.ts"
import { asRecorded } from "./markers.ts"
import type { ResumeOrder } from "../protocol/resumeOrder.ts"

/** Notices each reset of a run, and reads whether it is a resume. */
export class NativeResets {
  readonly #taskList: string
  readonly #onReset: (order: ResumeOrder | undefined) => void
  #checks = 0
  /** The id that the latest reset has given the run. */
  #runId = Temporal.workflowInfo().originalExecutionRunId
  #reading: Promise<void> | undefined

  constructor(taskList: string, onReset: (order: ResumeOrder | undefined) => void) {
    this.#taskList = taskList
    this.#onReset = onReset
  }

  /** If a reset has come since the last check, gives a wait until `onReset` has been called. The run must do nothing meanwhile. */
  check(): Promise<void> | undefined {
    if (this.#reading === undefined && this.#hasCome())
      this.#reading = Temporal.CancellationScope.nonCancellable(() => this.#read())
    return this.#reading
  }

  /** A reset run has its new id throughout a replay, so a marker says where the reset came. */
  #hasCome(): boolean {
    return asRecorded(`pulse/reset ${++this.#checks}`, Temporal.workflowInfo().runId !== this.#runId)
  }

  async #read(): Promise<void> {
    let order: ResumeOrder | undefined
    do {
      const reset = await readReset(this.#taskList)
      ;[this.#runId, order] = [reset.runId, reset.order]
      // Yields once, so that all inputs of this workflow task reach the inbox.
      await Temporal.condition(() => true)
    } while (this.#hasCome())
    this.#reading = undefined
    this.#onReset(order)
  }
}
