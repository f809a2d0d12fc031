// A receipt says that a write has been stored, and outlasts the write's run. Each sender has a floor. The store drops the
// receipts below that, and refuses the writes that would have had them. So it keeps few, and forgets none that matters.
import { idsFrom } from "../../../internal/ids.ts"
import type { Receipt } from "../../model/Receipt.ts"

/** What names one receipt. */
export type ReceiptKey = Pick<Receipt, "sender" | "number">

/** A receipt with the floor that its sender has reached. */
export type NewReceipt = Omit<Receipt, "at">

/** Whether the store has a receipt, has never had it, or can no longer tell. */
export type Standing = "taken" | "new" | "late"

/** How a receipt stands, given its sender's floor. */
export const standingOf = ({ number }: ReceiptKey, floor: string | undefined, isStored: boolean): Standing =>
  number < (floor ?? "") ? "late" : isStored ? "taken" : "new"

/** For so many milliseconds a store can tell a client whether its write was stored. A client gives up long before. */
export const repeatWindow = 60_000

/** A run is the receipt of its own start, so that needs this one only once the run is purged. */
export const receiptOfRun = (key: string): ReceiptKey => ({ sender: "purged runs", number: key })

/** The receipt that a purge leaves. For all but a young run it is below the floor, and is not kept. */
export const receiptOfPurge = (key: string, at: number): NewReceipt => ({
  ...receiptOfRun(key),
  floor: idsFrom(at - repeatWindow)
})
