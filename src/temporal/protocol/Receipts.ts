// The receipts that a run has taken, by which it ignores a repeated start or signal. This also runs in Temporal's
// sandbox.
import type { Receipt } from "../../runtime/model/Receipt.ts"

/**
 * The part of a receipt that a signal carries. `id` stays the same when an operator's retry gives the signal a new
 * number.
 */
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
 * How many ids `continueAsNew` carries for each sender. A retried outbox row has a new number, so only its id shows
 * that it has arrived before. Such rows all belong to one batch, and their sender sends the run nothing else in
 * between.
 */
const idsKept = 1000

/**
 * A sender's signals reach a run in the order of their numbers, so the latest number stands for all earlier numbers.
 */
export class Receipts {
  readonly #latest: Map<string, { number: string; readonly ids: Set<string> }>

  constructor(latest: LatestReceipts = {}) {
    this.#latest = new Map(
      Object.entries(latest).map(([sender, { ids, number }]) => [sender, { number, ids: new Set(ids) }])
    )
  }

  /** The receipts to pass to the next run with this id. */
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

  /** Adds the receipts that another workflow has taken. */
  include(other: Receipts): void {
    for (const [sender, { ids, number }] of other.#latest) {
      this.take({ sender, number })
      for (const id of ids) this.#latest.get(sender)!.ids.add(id)
    }
  }

  /** Notes a signal or a start, and says whether it is new. */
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
