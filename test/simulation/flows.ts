// Short runs of every shape of body, some of which are cancelled or meet an operator.
import { Effect, Schema } from "effect"
import { Activity, Signal, Workflow } from "../../src/index.ts"
import { startRuns } from "./operators.ts"

const Add = Activity.make("Add", {
  payload: Schema.Int,
  success: Schema.Int,
  timeouts: { heartbeat: 1500 },
  retry: { maxAttempts: 2, delay: 200 }
})
const Flow = Workflow.make("Flow", { payload: Schema.Int, success: Schema.Int })
const Two = Signal.make("Two", Schema.Int)
const add = (n, options) => Add.execute(n, options)

/** Each gives 3. */
const bodies = [
  Effect.flatMap(Effect.flatMap(add(0), add), add),
  Effect.map(Effect.all([add(0), Effect.delay(add(1), 1000)], { concurrency: 2 }), ([a, b]) => a + b),
  Effect.flatMap(add(1, { atMostOnce: true }), add),
  Effect.flatMap(Effect.race(add(1), Effect.as(Effect.sleep(1200), 2)), add),
  Effect.ensuring(Effect.delay(add(2), 2000), Effect.ignore(add(0))),
  Flow.execute(0),
  Effect.race(Flow.execute(1), Effect.delay(add(2), 1500)),
  // A second signal would be a doubled one.
  Effect.flatMap(Workflow.runId, (id) =>
    Effect.all([Two.send(id, 2), Effect.flatMap(Two.receive, add), Effect.timeoutOption(Two.receive, 500)]).pipe(
      Effect.map(([, sum, extra]) => (extra._tag === "None" ? sum : -1))
    )
  ),
  Effect.andThen(add(0), Flow.continueAsNew(0)),
  Effect.flatMap(
    Workflow.withCompensation(add(1), () => Effect.ignore(add(0))),
    add
  ),
  Effect.flatMap(Add.start(2), (job) => job.result),
  Effect.flatMap(add(1, { limit: { concurrency: 1 } }), (n) => add(n, { limit: { concurrency: 1 } })),
  Effect.retry(Workflow.onOneWorker(Effect.flatMap(add(1), add)), { while: ({ _tag }) => _tag === "WorkerLostError" })
]

export const flows = (world) => {
  const { referee, roll } = world
  const addHandler = Add.implement((n, attempt) => {
    referee.onExecution(attempt)
    const work = Effect.forEach(Array(roll(4)), () => Effect.delay(attempt.heartbeat(1), roll(1600)))
    return Effect.andThen(work, roll(5) === 0 ? Effect.fail({ status: 503 }) : Effect.succeed(n + 1))
  })
  const runs = [
    ...Array.from({ length: 6 }, (_, n) => ({ id: `run-${n}`, workflow: Flow, payload: roll(bodies.length) })),
    { id: "job", workflow: Add, payload: 2 }
  ].map((run) => ({ ...run, result: 3, operated: roll(6) === 0 }))
  return { handlers: () => [addHandler, Flow.implement((shape) => bodies[shape])], start: startRuns(world, runs) }
}
