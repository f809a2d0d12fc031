import { type NewReceipt, type ReceiptKey, type ReceiptStatus, statusOfReceipt } from "./receipts.ts"

interface Sender {
  readonly settledBelow: string
  /** By receipt number: the reason why the write was refused, or `null` if it was stored. */
  readonly refusals: Map<string, string | null>
}

/** The receipts of the memory store. */
export class MemoryReceipts {
  readonly #senders = new Map<string, Sender>()

  status(receipt: ReceiptKey): ReceiptStatus {
    const known = this.#senders.get(receipt.sender)
    return statusOfReceipt(receipt, known?.settledBelow, known?.refusals.get(receipt.number))
  }

  remove(sender: string): void {
    this.#senders.delete(sender)
  }

  add({ number, refusal, sender, settledBelow }: NewReceipt): void {
    let known = this.#senders.get(sender)
    if (known === undefined || known.settledBelow < settledBelow) {
      const kept = [...(known?.refusals ?? [])].filter(([other]) => other >= settledBelow)
      known = { settledBelow, refusals: new Map(kept) }
      this.#senders.set(sender, known)
    }
    if (number >= known.settledBelow) known.refusals.set(number, refusal ?? null)
  }
}
