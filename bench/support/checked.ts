// The app whose runs the benchmark of a deploy's check replays.
import { Effect, Schema } from "effect"
import { Activity, Signal, Workflow } from "../../dist/index.js"

const payload = { customer: Schema.String, amount: Schema.Int }
const Step = Activity.make("Step", { payload, success: Schema.String })
const Cancelled = Signal.make("Cancelled")

/** Takes three steps, and then waits a month for a signal. */
export const Subscription = Workflow.make("Subscription", { payload })

export const handlers = [
  Step.implement(({ customer }) => Effect.succeed(customer)),
  Subscription.implement((order) =>
    Effect.andThen(
      Effect.replicateEffect(Step.execute(order), 3),
      Effect.asVoid(Effect.timeoutOption(Cancelled.receive, "30 days"))
    )
  )
]
