// A receipt says that a write has been stored or refused, and outlasts the write's run. A sender says below which number it
// has settled all its writes. The store drops the receipts below that number, and refuses the writes that would have had
// them. So the store keeps few receipts, and forgets none that matters.
import { idsFrom } from "../../../internal/ids.ts"
import type { Receipt } from "../../model/Receipt.ts"

/** What names one receipt. */
export type ReceiptKey = Pick<Receipt, "sender" | "number">

/** A receipt to store. With a `refusal`, which is a `Reason` as JSON, its write can never take effect. */
export interface NewReceipt extends Omit<Receipt, "at"> {
  readonly refusal?: string | undefined
}

/** The store has taken a receipt's write, has never seen the receipt, can no longer tell, or has refused the write. */
export type ReceiptStatus = "taken" | "new" | "late" | { readonly refusal: string }

/** The status of a receipt. `refusal` is `null` if its write was taken, and `undefined` if the receipt is not stored. */
export const statusOfReceipt = (
  { number }: ReceiptKey,
  settledBelow: string | undefined,
  refusal: string | null | undefined
): ReceiptStatus =>
  number < (settledBelow ?? "") ? "late" : refusal === undefined ? "new" : refusal === null ? "taken" : { refusal }

/** For so many milliseconds a store can tell a client whether its write was stored. A client gives up long before. */
export const repeatWindow = 60_000

/** The sender of the receipts that purges leave. The lock of a run guards its receipt, so this sender needs no lock. */
export const purgedRuns = "purged runs"

/** A run is the receipt of its own start, so a start needs this receipt only once the run is purged. */
export const receiptOfRun = (key: string): ReceiptKey => ({ sender: purgedRuns, number: key })

/** The receipt that a purge leaves. For all but a young run it is below `settledBelow`, and is not kept. */
export const receiptOfPurge = (key: string, at: number): NewReceipt => ({
  ...receiptOfRun(key),
  settledBelow: idsFrom(at - repeatWindow)
})
