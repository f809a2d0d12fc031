// Also runs in Temporal's sandbox.
import type { Receipt } from "../runtime/model/Receipt.ts"

/** What a signal carries of its receipt. */
export type SignalReceipt = Pick<Receipt, "sender" | "number">

/** The highest number that a run has taken from each sender. */
export type LatestReceipts = Readonly<Record<string, string>>

/** A sender's signals come to a run in the order of their numbers, so the latest number stands for all before it. */
export class Receipts {
  readonly #latest: Map<string, string>

  constructor(latest: LatestReceipts = {}) {
    this.#latest = new Map(Object.entries(latest))
  }

  /** For the run that goes on from this one. */
  get carried(): { readonly receipts?: LatestReceipts } {
    return this.#latest.size === 0 ? {} : { receipts: Object.fromEntries(this.#latest) }
  }

  has({ number, sender }: SignalReceipt): boolean {
    return number <= (this.#latest.get(sender) ?? "")
  }

  /** Notes a signal, and says whether it is new. */
  take(receipt: SignalReceipt | undefined): boolean {
    if (receipt === undefined) return true
    if (this.has(receipt)) return false
    this.#latest.set(receipt.sender, receipt.number)
    return true
  }
}
