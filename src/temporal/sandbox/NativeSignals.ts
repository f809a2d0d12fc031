import * as Temporal from "@temporalio/workflow"
import { forwardSignals } from "../../runtime/model/builtIn.ts"
import type { SignalMessage } from "../../runtime/model/history.ts"
import type { RunInput } from "../../runtime/model/messages.ts"
import { bounds } from "../protocol/bounds.ts"
import { NativeArrivals } from "./NativeArrivals.ts"
import { discardSignal, retryNowSignal, type SignalInput, type WorkflowInput } from "../protocol/protocol.ts"
import { Receipts } from "../protocol/Receipts.ts"
import type { SignalPlace } from "../protocol/resumeOrder.ts"

/** A signal that has come while a debounced run waited. */
export type EarlySignal = [name: string, ...args: Array<unknown>]

/** Puts Temporal's signals into a run's inbox, each with the time by which the inbox is sorted. */
export class NativeSignals {
  readonly receipts: Receipts
  readonly arrivals: NativeArrivals
  /**
   * The input that the body begins with. Carried signals that must come after the forwarded signals are in the inbox
   * instead.
   */
  readonly input: WorkflowInput
  readonly #inbox: Array<RunInput>
  /** The indexes of the forwarded signals that have arrived. */
  readonly #arrived = new Set<number>()
  /** How many signals of each name have come. */
  readonly #counts = new Map<string, number>()
  #lastSentAt = 0

  constructor(input: WorkflowInput, inbox: Array<RunInput>) {
    const { continued, owed, receipts } = input
    this.receipts = new Receipts(receipts)
    this.input = owed && continued ? { ...input, continued: { ...continued, signals: [] } } : input
    this.#inbox = inbox
    this.arrivals = new NativeArrivals(inbox)
    for (const message of (owed && continued?.signals) ?? []) this.receive(message, 0)
  }

  /** Takes the signals that came early, and then each signal as it arrives. */
  listen(early: ReadonlyArray<EarlySignal>): void {
    const onSignal = (...[signal, ...given]: EarlySignal): void => {
      // Sorted last, so that it also skips the backoffs after failures that arrive in this same workflow task.
      if (signal === retryNowSignal) return void this.#inbox.push({ _tag: "RetryNow", at: Infinity })
      if (signal === discardSignal)
        return void this.#inbox.push({ _tag: "DiscardSignal", at: Date.now(), reference: String(given[0]) })
      const place: SignalPlace = [signal, this.#counts.get(signal) ?? 0]
      this.#counts.set(signal, place[1] + 1)
      const [value = null, key, sentAt, asked, marks] = given as SignalInput
      if (!this.receipts.take(marks?.receipt)) return
      const { owed, salt } = this.input
      const [from, index = 0] = marks?.turn ?? []
      // The signal that has started a run is not forwarded from that run, unless a forwarded signal comes before it.
      const isFirst = owed === undefined || (from === owed.from && index === 0)
      const start = asked?.salt === salt && isFirst ? undefined : asked?.start
      const message: SignalMessage = {
        signal,
        ...(marks?.request && { request: true }),
        value,
        key: typeof key === "string" ? key : Temporal.uuid4(),
        ...((typeof key !== "string" || marks?.keyless) && { keyless: true }),
        ...(start && { start })
      }
      if (owed === undefined || from !== owed.from) return this.receive(message, sentAt, place)
      // Forwarded signals are sorted first, in the order in which the earlier run had them.
      this.#inbox.push({ _tag: "Signal", at: index - owed.count, ...message })
      this.#arrived.add(index)
    }
    for (const signal of early) onSignal(...signal)
    Temporal.setDefaultSignalHandler(onSignal)
  }

  readonly receive = (message: SignalMessage, sentAt: unknown, place?: SignalPlace): void => {
    this.#lastSentAt = Math.min(Math.max(this.#lastSentAt, Number(sentAt) || 0), Date.now())
    const input: RunInput = { _tag: "Signal", at: this.#lastSentAt, ...message }
    this.#inbox.push(input)
    if (typeof sentAt !== "number") this.arrivals.add(input, place)
  }

  /**
   * Waits for the signals that the previous run forwards, so that no later signal overtakes them. If they take too
   * long, the result is the reason to park. Each retry of the parked workflow task looks for them again.
   */
  async awaitOwed({ count, from }: NonNullable<WorkflowInput["owed"]>): Promise<string | undefined> {
    const isComplete = (): boolean =>
      this.#arrived.size === count ||
      this.#inbox.some((input) => input._tag === "DiscardSignal" && input.reference === from)
    const cancelIndex = (): number => this.#inbox.findIndex(({ _tag }) => _tag === "Cancel")
    await Temporal.condition(() => isComplete() || cancelIndex() >= 0, bounds.waitForForwarded)
    if (isComplete()) return undefined
    const index = cancelIndex()
    if (index < 0)
      return (
        `It lacks ${count - this.#arrived.size} of the signals that the run before it left unread, and no later one may overtake them. ` +
        `Resume the job "${forwardSignals}" that passes them on if it has failed, or go on without them with Runs.discardSignal or pulse discard-signal, by the reference ${from}.`
      )
    // The cancellation is sorted before every signal, so that the body takes none out of order.
    this.#inbox[index] = { ...this.#inbox[index]!, at: -count - 1 }
    return undefined
  }
}
