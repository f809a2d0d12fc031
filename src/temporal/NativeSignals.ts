// Runs in Temporal's sandbox.
import * as Temporal from "@temporalio/workflow"
import type { SignalMessage } from "../runtime/model/history.ts"
import type { RunInput } from "../runtime/model/messages.ts"
import { discardSignal, retryNowSignal, type SignalInput, type WorkflowInput } from "./protocol.ts"
import { Receipts } from "./Receipts.ts"

/** A job that owes a run signals may have failed or been terminated. That shows on the job, and the body begins after this time. */
const longestWait = "10 minutes"

/** Puts Temporal's signals into a run's inbox, each with the time by which the inbox is sorted. */
export class NativeSignals {
  readonly receipts: Receipts
  /** The run's input as its body is to begin with it. Signals that must follow those which it is owed are in the inbox. */
  readonly input: WorkflowInput
  readonly #inbox: Array<RunInput>
  /** The places of the signals that have come, of those that the run is owed. */
  readonly #paid = new Set<number>()
  #lastSentAt = 0

  constructor(input: WorkflowInput, inbox: Array<RunInput>) {
    const { continued, owed, receipts } = input
    this.receipts = new Receipts(receipts)
    this.input = owed && continued ? { ...input, continued: { ...continued, signals: [] } } : input
    this.#inbox = inbox
    for (const message of (owed && continued?.signals) ?? []) this.receive(message, 0)
  }

  listen(): void {
    Temporal.setDefaultSignalHandler((signal, ...given) => {
      // Sorted last, so that it also skips the backoffs after failures that arrive in this same workflow task.
      if (signal === retryNowSignal) return void this.#inbox.push({ _tag: "RetryNow", at: Infinity })
      if (signal === discardSignal)
        return void this.#inbox.push({ _tag: "DiscardSignal", at: Date.now(), reference: String(given[0]) })
      const [value = null, key, sentAt, asked, marks] = given as SignalInput
      if (!this.receipts.take(marks?.receipt)) return
      const { owed, salt } = this.input
      const start = asked?.salt === salt ? undefined : asked?.start
      const message: SignalMessage = {
        signal,
        ...(marks?.request && { request: true }),
        value,
        key: typeof key === "string" ? key : Temporal.uuid4(),
        ...((typeof key !== "string" || marks?.keyless) && { keyless: true }),
        ...(start && { start })
      }
      const [from, index = 0] = marks?.turn ?? []
      if (owed === undefined || from !== owed.from) return this.receive(message, sentAt)
      // Sorted first, in the order in which the earlier run had them.
      this.#inbox.push({ _tag: "Signal", at: index - owed.count, ...message })
      this.#paid.add(index)
    })
  }

  readonly receive = (message: SignalMessage, sentAt: unknown): void => {
    this.#lastSentAt = Math.min(Math.max(this.#lastSentAt, Number(sentAt) || 0), Date.now())
    this.#inbox.push({ _tag: "Signal", at: this.#lastSentAt, ...message })
  }

  /** Waits for the signals that the run is owed, so that no later one overtakes them. */
  awaitOwed(count: number): Promise<unknown> {
    const isOver = (): boolean => this.#paid.size === count || this.#inbox.some(({ _tag }) => _tag === "Cancel")
    return Temporal.condition(isOver, longestWait)
  }
}
