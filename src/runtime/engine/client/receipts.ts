// Says why the store has refused a write that may be a repeat.
import * as Effect from "effect/Effect"
import { WorkflowError } from "../../model/WorkflowError.ts"
import { type ReceiptKey, receiptOfRun } from "../store/receipts.ts"
import type { RunRow } from "../store/Store.ts"
import { brieflyFor } from "./calls.ts"
import type { Services } from "./services.ts"

/** Whether the store has taken the write with this receipt, if there is one. It fails if the store can no longer tell. */
export const wasTaken = Effect.fnUntraced(function* (
  id: string,
  receipt: ReceiptKey | undefined
): Effect.fn.Return<boolean, WorkflowError, Services> {
  const standing = receipt && (yield* brieflyFor(id, (store) => store.standing(receipt)))
  if (standing !== "late") return standing === "taken"
  const message = "its sender has settled this start or signal before, and it may have taken effect then."
  return yield* new WorkflowError({ id, reason: { _tag: "Invalid", message } })
})

/** Fails if a start has been repeated so late that its first try may have run and been purged without a trace. */
export const checkRepeat = Effect.fnUntraced(function* ({
  id,
  key
}: RunRow): Effect.fn.Return<void, WorkflowError, Services> {
  if ((yield* brieflyFor(id, (store) => store.standing(receiptOfRun(key)))) !== "late") return
  const message =
    "The answer to its start was lost, and the store can no longer tell whether it has run and been purged."
  return yield* new WorkflowError({ id, reason: { _tag: "StoreFailed", message } })
})
