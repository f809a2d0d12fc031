import { type NewReceipt, type ReceiptKey, type Standing, standingOf } from "./receipts.ts"

/** The receipts of the memory store. */
export class MemoryReceipts {
  readonly #senders = new Map<string, { readonly floor: string; readonly numbers: Set<string> }>()

  standing(receipt: ReceiptKey): Standing {
    const known = this.#senders.get(receipt.sender)
    return standingOf(receipt, known?.floor, known?.numbers.has(receipt.number) ?? false)
  }

  remove(sender: string): void {
    this.#senders.delete(sender)
  }

  add({ floor, number, sender }: NewReceipt): void {
    let known = this.#senders.get(sender)
    if (known === undefined || known.floor < floor) {
      known = { floor, numbers: new Set([...(known?.numbers ?? [])].filter((other) => other >= floor)) }
      this.#senders.set(sender, known)
    }
    if (number >= known.floor) known.numbers.add(number)
  }
}
