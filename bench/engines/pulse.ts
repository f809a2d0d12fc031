import { Effect, Layer, ManagedRuntime, Schema } from "effect"
import { Activity, Worker, Workflow } from "../../dist/index.js"
import * as Postgres from "../../dist/stores/Postgres.js"
import * as Sqlite from "../../dist/stores/Sqlite.js"

const numbers = { payload: Schema.Number, success: Schema.Number }
const Step = Activity.make("Step", numbers)
export const Flow = Workflow.make("Flow", numbers)
export const Long = Workflow.make("Long", numbers)
export const Sleeper = Workflow.make("Sleeper")

export const workflows = (options) => [
  Flow.implement(
    Effect.fnUntraced(function* (n) {
      for (let step = 0; step < 3; step++) n = yield* Step.execute(n, options)
      return n
    })
  ),
  Long.implement((steps) =>
    Effect.as(
      Effect.forEach(Array(steps), (_, n) => Step.execute(n), { discard: true }),
      steps
    )
  ),
  Sleeper.implement(() => Effect.sleep("30 days"))
]
export const step = Step.implement((n) => Effect.succeed(n + 1))

export const runtimeFor = (place, worker) => {
  const engine = place.filename ? Sqlite.layer(place) : Postgres.layer(place)
  return ManagedRuntime.make(worker ? Layer.provideMerge(Worker.layer(worker), engine) : engine)
}

/** With `remote`, the activities go to a task list that another process serves. */
export const open = async ({ remote, ...place }) => {
  const runtime = runtimeFor(place, { handlers: remote ? workflows({ taskList: "remote" }) : [...workflows(), step] })
  return (n) => runtime.runPromise(Flow.execute(n))
}
