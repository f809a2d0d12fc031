// One process of the app in app.ts: a worker, or with `steps` a client that runs them and ends.
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Effect, Layer, Logger } from "effect"
import { Worker } from "effect-pulse"
import { engineFor, Steps, stepsHandler, workHandler } from "./app.ts"

const { ledger, place, steps, ...options } = JSON.parse(process.argv[2])
const worker = Effect.gen(function* () {
  const handlers = [stepsHandler, workHandler(ledger, options.identity)]
  yield* Layer.build(Worker.layer({ handlers, lease: 1500, shutdownGrace: 0, ...options }))
  process.send("ready")
  return yield* Effect.never
})

process.on("disconnect", () => process.exit())
process.channel?.unref()
const program = steps ? Steps.execute(steps) : Effect.scoped(Effect.provide(worker, Logger.layer([])))
NodeRuntime.runMain(Effect.provide(program, engineFor(place)))
