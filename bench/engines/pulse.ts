import { Effect, Layer, ManagedRuntime } from "effect"
import { Worker } from "../../dist/index.js"
import { Flow, Step, workflows } from "./flows.ts"

export * from "./flows.ts"
export const step = Step.implement((n) => Effect.succeed(n + 1))

const load = (name, use) => Layer.unwrap(Effect.promise(() => import(`../../dist/${name}.js`).then(use)))

export const runtimeFor = (place, worker) => {
  const engine = load(
    place.filename ? "stores/Sqlite" : place.url ? "stores/Postgres" : "temporal/Temporal",
    ({ layer }) => layer(place)
  )
  if (worker === undefined) return ManagedRuntime.make(engine)
  const bundled = load("temporal/Temporal", ({ layerWorker }) =>
    layerWorker({ handlers: [step], workflows: new URL("flows.ts", import.meta.url) })
  )
  return ManagedRuntime.make(Layer.provideMerge(place.address ? bundled : Worker.layer(worker), engine))
}

/** What each kind of worker serves. */
export const workers = {
  all: { handlers: [...workflows(), step] },
  bodies: { handlers: workflows({ taskList: "remote" }) },
  activities: { taskList: "remote", handlers: [step] },
  none: undefined
}

/** `role` is the worker in the caller's own process. */
export const open = async ({ ids, role = "all", ...place }) => {
  const runtime = runtimeFor(place, workers[role])
  return (n) =>
    runtime.runPromise(Flow.execute(n, ids === "random" ? { id: `order:${crypto.randomUUID()}` } : undefined))
}
