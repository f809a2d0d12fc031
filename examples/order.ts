// An order is charged, waits three days for approval, and is refunded if it gets none or cannot be shipped.
import { Effect, Schema } from "effect"
import { Activity, Signal, Workflow } from "effect-pulse"

export class Rejected extends Schema.TaggedError<Rejected>()("Rejected", { reason: Schema.String }) {}

export const Charge = Activity.make("Charge", { payload: { cents: Schema.Int }, success: Schema.String })
export const Refund = Activity.make("Refund", { payload: { receipt: Schema.String } })
export const Ship = Activity.make("Ship", { success: Schema.String })

export const Decision = Signal.make("Decision", { approved: Schema.Boolean, by: Schema.String })

export const Order = Workflow.make("Order", { payload: { cents: Schema.Int }, success: Schema.String, error: Rejected })

export const orderHandler = Order.implement(
  Effect.fnUntraced(function* ({ cents }) {
    yield* Workflow.withCompensation(Charge.execute({ cents }), (receipt) => Refund.execute({ receipt }))
    const { approved, by } = yield* Effect.timeoutOrElse(Decision.receive, {
      duration: "3 days",
      orElse: () => new Rejected({ reason: "Nobody decided in three days" })
    })
    if (!approved) return yield* new Rejected({ reason: `Turned down by ${by}` })
    return yield* Ship.execute()
  })
)
