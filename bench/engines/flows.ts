// The workflows that the benchmarks run. Temporal bundles this file.
import { Effect, Schema } from "effect"
import { Activity, Workflow } from "../../dist/index.js"

const numbers = { payload: Schema.Number, success: Schema.Number }
export const Step = Activity.make("Step", numbers)
export const [Flow, Long, Parent] = ["Flow", "Long", "Parent"].map((name) => Workflow.make(name, numbers))
export const Job = Activity.make("Job", numbers)
export const Sleeper = Workflow.make("Sleeper")

const repeat = (call, concurrency) => (count) =>
  Effect.as(
    Effect.forEach(Array(count), (_, n) => call(n), { concurrency, discard: true }),
    count
  )

export const workflows = (options) => [
  Flow.implement(
    Effect.fnUntraced(function* (n) {
      for (let step = 0; step < 3; step++) n = yield* Step.execute(n, options)
      return n
    })
  ),
  Long.implement(repeat(Step.execute, 1)),
  Parent.implement(repeat(Flow.execute, "unbounded")),
  Sleeper.implement(() => Effect.sleep("30 days"))
]

export const handlers = workflows()
