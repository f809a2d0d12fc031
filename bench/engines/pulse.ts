import { Effect, Layer, ManagedRuntime } from "effect"
import { Worker } from "../../dist/index.js"
import { Flow, Job, Step, workflows } from "./flows.ts"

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

const tenSlots = (millis) => ({
  handlers: [...workflows(), Step.implement((n) => Effect.as(Effect.sleep(millis), n + 1))],
  concurrency: 10
})

/** What each kind of worker serves. */
export const workers = {
  all: { handlers: [...workflows(), step] },
  bodies: { handlers: workflows({ taskList: "remote" }) },
  activities: { taskList: "remote", handlers: [step] },
  jobs: { handlers: [Job.implement((n) => Effect.succeed(n + 3))], concurrency: 50 },
  tenSlots: tenSlots(20),
  tenSlowSlots: tenSlots(200),
  none: undefined
}

/** `role` is the worker in the caller's own process. */
export const open = async ({ ids, job, role = "all", ...place }) => {
  const runtime = runtimeFor(place, workers[role])
  const execute = job ? (n, options) => Effect.flatMap(Job.start(n, options), ({ result }) => result) : Flow.execute
  return (n) => runtime.runPromise(execute(n, ids === "random" ? { id: `order:${crypto.randomUUID()}` } : undefined))
}
