// A short program for another runtime . With a URL and a schema it runs on PostgreSQL, encrypted.
import { Effect, Layer, Logger, Option, Redacted, Schema } from "effect"
import { Activity, Engine, State, Update, Worker, Workflow } from "effect-pulse"
import * as Postgres from "effect-pulse/Postgres"

const Flaky = Activity.make("Flaky", { success: Schema.Int, retry: { delay: 1, maxJitter: 0 } })
const Add = Update.make("Add", { payload: Schema.Int, success: Schema.Int })
const Stage = State.make("Stage", Schema.String)
const Flow = Workflow.make("Flow", { success: Schema.Int })
const handlers = [
  Flaky.implement((_, { number }) => (number === 1 ? Effect.fail({ status: 503 }) : Effect.succeed(number))),
  Flow.implement(() =>
    Flaky.execute().pipe(
      Effect.tap((tries) => Add.next((n) => Effect.succeed(n + tries))),
      Effect.tap(Stage.set("done"))
    )
  )
]

const [url, schema] = process.argv.slice(2)
const encryption = { keys: [{ id: "a", key: Redacted.make(btoa("k".repeat(32))) }] }
const engine = url ? Postgres.layer({ url, schema, encryption }) : Engine.layerMemory

await Effect.gen(function* () {
  const { id, result } = yield* Flow.start()
  const sum = yield* Add.execute(id, 1)
  console.log(yield* result, sum, Option.getOrNull(yield* Stage.get(id)))
}).pipe(
  Effect.provide(Layer.provide(Layer.provideMerge(Worker.layer({ handlers }), engine), Logger.layer([]))),
  Effect.runPromise
)
