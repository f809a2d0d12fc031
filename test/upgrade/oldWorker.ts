// Runs from a copy beside the first release's package. It is a worker, and starts the runs that it is sent.
import { Layer, Logger, ManagedRuntime } from "effect"
import { Worker } from "effect-pulse"
import { engineFor, handlers, Order } from "./app.ts"

const { folder, place } = JSON.parse(process.argv[2])
const runtime = ManagedRuntime.make(
  Worker.layer({ handlers: handlers("old", folder) }).pipe(
    Layer.provideMerge(engineFor(place)),
    Layer.provide(Logger.layer([]))
  )
)
await runtime.context()
process.on("message", ({ id, payload }) =>
  runtime.runPromise(Order.start(payload, { id })).then(() => process.send(id))
)
process.on("SIGTERM", () => runtime.dispose().then(() => process.exit()))
process.on("disconnect", () => process.exit())
process.send("ready")
