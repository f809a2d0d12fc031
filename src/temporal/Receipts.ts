// Also runs in Temporal's sandbox.
import type { Receipt } from "../runtime/model/Receipt.ts"

/** What a signal carries of its receipt. Its `id` stays the same when an operator's retry gives it a new number. */
export interface SignalReceipt extends Pick<Receipt, "sender" | "number"> {
  readonly id?: string
}

/** By sender: the highest number that a run has taken, and the ids of the latest signals. */
export type LatestReceipts = Readonly<Record<string, Latest>>

interface Latest {
  readonly number: string
  readonly ids: ReadonlyArray<string>
}

/**
 * One relay may deliver a row that another has been refused, and the rows behind it, and die before it has removed them.
 * They are all in one batch, and their sender sends the run nothing else until they have come again with new numbers.
 */
const idsKept = 1000

/** A sender's signals come to a run in the order of their numbers, so the latest number stands for all before it. */
export class Receipts {
  readonly #latest: Map<string, { number: string; readonly ids: Set<string> }>

  constructor(latest: LatestReceipts = {}) {
    this.#latest = new Map(
      Object.entries(latest).map(([sender, { ids, number }]) => [sender, { number, ids: new Set(ids) }])
    )
  }

  /** For the run that goes on from this one. */
  get carried(): { readonly receipts?: LatestReceipts } {
    const all = Array.from(this.#latest, ([sender, { ids, number }]) => [
      sender,
      { number, ids: [...ids].slice(-idsKept) }
    ])
    return all.length === 0 ? {} : { receipts: Object.fromEntries(all) }
  }

  has({ id, number, sender }: SignalReceipt): boolean {
    const latest = this.#latest.get(sender)
    return latest !== undefined && (number <= latest.number || (id !== undefined && latest.ids.has(id)))
  }

  /** Notes a signal, and says whether it is new. */
  take(receipt: SignalReceipt | undefined): boolean {
    if (receipt === undefined) return true
    const { id, number, sender } = receipt
    const isNew = !this.has(receipt)
    const latest = this.#latest.get(sender) ?? this.#latest.set(sender, { number, ids: new Set() }).get(sender)!
    if (number > latest.number) latest.number = number
    if (isNew && id !== undefined) latest.ids.add(id)
    return isNew
  }
}
