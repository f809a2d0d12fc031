import { Effect, Layer } from "effect"
import { Runs, Worker } from "../../dist/index.js"
import { Job, runtimeFor } from "../engines/pulse.ts"

export const open = async (place, { keys }) => {
  const runtime = runtimeFor(place)
  await runtime.runPromise(Effect.void)
  const toStart = (payload) => (keys ? { payload, inOrder: `key ${payload % keys}` } : { payload })
  return {
    add: (numbers) => runtime.runPromise(Job.startMany(numbers.map(toStart))),
    work(concurrency, handle) {
      const handlers = [Job.implement((n) => Effect.sync(() => handle(n)))]
      return runtime.runPromise(Layer.launch(Worker.layer({ handlers, concurrency })))
    },
    isEmpty: async () => (await runtime.runPromise(Runs.list({ status: "running", limit: 1 }))).length === 0
  }
}
