// The load of the monitoring example: each run's first attempt gets a 503.
import { Effect } from "effect"
import { Activity, RetryPolicy, Workflow } from "effect-pulse"

const Pay = Activity.make("Pay", { retry: RetryPolicy.quick })
export const Checkout = Workflow.make("Checkout")

export const handlers = [
  Checkout.implement(() => Pay.execute()),
  Pay.implement((_, attempt) => (attempt.number === 1 ? Effect.fail({ status: 503 }) : Effect.void))
]
