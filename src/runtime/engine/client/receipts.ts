// Finds out what became of a start or a signal that may be a repeat.
import * as Effect from "effect/Effect"
import { type Reason, WorkflowError } from "../../model/WorkflowError.ts"
import { type NewReceipt, type ReceiptKey, receiptOfRun } from "../store/receipts.ts"
import type { RunRow } from "../store/Store.ts"
import { brieflyFor, submitFor } from "./calls.ts"
import type { Services } from "./services.ts"

/**
 * Whether the store has accepted the write with this receipt. It is `false` without a receipt. It fails if the write
 * was refused, or if the store can no longer tell.
 */
export const wasTaken = Effect.fnUntraced(function* (
  id: string,
  receipt: ReceiptKey | undefined
): Effect.fn.Return<boolean, WorkflowError, Services> {
  const status = receipt && (yield* brieflyFor(id, (store) => store.receiptStatus(receipt)))
  if (typeof status === "object") return yield* new WorkflowError({ id, reason: JSON.parse(status.refusal) as Reason })
  if (status !== "late") return status === "taken"
  const message = "its sender has settled this start or signal before, and it may have taken effect then."
  return yield* new WorkflowError({ id, reason: { _tag: "Invalid", message } })
})

/**
 * Stores a receipt as accepted, or as refused with `reason`, unless it is stored already. The first stored result holds
 * for every repeat: this succeeds if the write counts as accepted, and otherwise fails with its refusal.
 */
export const settle = Effect.fnUntraced(function* (
  id: string,
  receipt: NewReceipt | undefined,
  reason?: Reason
): Effect.fn.Return<void, WorkflowError, Services> {
  if (receipt === undefined || (yield* wasTaken(id, receipt))) return
  yield* submitFor(id, { _tag: "SettleReceipt", receipt: { ...receipt, refusal: reason && JSON.stringify(reason) } })
  yield* wasTaken(id, receipt)
})

/** The error for a write whose answer was lost, and whose run may have been purged since. */
export const untraceable = (id: string): WorkflowError => {
  const message =
    "An answer from the store was lost. The write may have taken effect, in a run that has been purged since."
  return new WorkflowError({ id, reason: { _tag: "StoreFailed", message } })
}

/** Fails if a start has been repeated so late that its first try may have run and been purged without a trace. */
export const checkRepeat = Effect.fnUntraced(function* ({
  id,
  key
}: RunRow): Effect.fn.Return<void, WorkflowError, Services> {
  if ((yield* brieflyFor(id, (store) => store.receiptStatus(receiptOfRun(key)))) === "late")
    return yield* untraceable(id)
})
