// A receipt records that a write has been stored or refused, and outlasts the write's run. A sender numbers its writes,
// and says below which number all of them are settled. The store drops the receipts below that number, and refuses any
// write with such a number. So the store keeps few receipts, and never applies a write twice. Outboxes, schedules and
// repeated starts use receipts.
import { idsFrom } from "../../../internal/ids.ts"
import type { Receipt } from "../../model/Receipt.ts"

/** Identifies one receipt. */
export type ReceiptKey = Pick<Receipt, "sender" | "number">

/** A receipt to store. With a `refusal`, which is a `Reason` as JSON, its write can never take effect. */
export interface NewReceipt extends Omit<Receipt, "at"> {
  readonly refusal?: string | undefined
}

/**
 * "taken" means that the write was stored, "new" that the receipt is unknown, and "late" that the store can no longer
 * tell. A `refusal` means that the write was refused for good.
 */
export type ReceiptStatus = "taken" | "new" | "late" | { readonly refusal: string }

/** The status of a receipt. `refusal` is `null` if its write was taken, and `undefined` if the receipt is not stored. */
export const statusOfReceipt = (
  { number }: ReceiptKey,
  settledBelow: string | undefined,
  refusal: string | null | undefined
): ReceiptStatus =>
  number < (settledBelow ?? "") ? "late" : refusal === undefined ? "new" : refusal === null ? "taken" : { refusal }

/** For this many milliseconds a store can tell a client whether its write was stored. A client gives up long before. */
const repeatWindow = 60_000

/** The sender of the receipts that purges leave. The lock of a run guards its receipt, so this sender needs no lock. */
export const purgedRuns = "purged runs"

/** A run's row proves that its start was stored, so a repeated start needs this receipt only once the run is purged. */
export const receiptOfRun = (key: string): ReceiptKey => ({ sender: purgedRuns, number: key })

/** The receipt that a purge leaves. It is kept only for a run that was started within `repeatWindow`. */
export const receiptOfPurge = (key: string, at: number): NewReceipt => ({
  ...receiptOfRun(key),
  settledBelow: idsFrom(at - repeatWindow)
})
