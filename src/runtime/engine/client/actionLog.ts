// The log of operators' actions is stored as the receipts of this sender. A receipt keeps its first text, and old
// receipts are dropped.
import * as Effect from "effect/Effect"
import type { ActionLog } from "../../contract/actionLog.ts"
import { briefly, submit } from "./calls.ts"
import type { Services } from "./services.ts"

const sender = "operators"

/** The log that all processes on a store share. */
export const actionLog: Effect.Effect<ActionLog, never, Services> = Effect.map(
  Effect.context<Services>(),
  (services) => ({
    add: (number, refusal, settledBelow) =>
      submit({ _tag: "SettleReceipt", receipt: { sender, number, settledBelow, refusal } }).pipe(
        Effect.asVoid,
        Effect.provideContext(services)
      ),
    get: (number) =>
      briefly((store) => store.receiptStatus({ sender, number })).pipe(
        Effect.map((status) => (typeof status === "object" ? status.refusal : undefined)),
        Effect.provideContext(services)
      )
  })
)
