// Stores a backlog of jobs, and times a worker that drains it. Two more jobs arrive once that is well under way.
import { Effect, Latch, Layer } from "effect"
import { Worker } from "../../dist/index.js"
import { Job, runtimeFor } from "../engines/pulse.ts"

const { isFair, millis, place, slots } = JSON.parse(process.argv[2])
const count = 10_000
const late = { "a sixth tenant": { fairness: "tenant 5" }, "priority 1": { priority: 1 } }
const [underWay, startedAs] = [Latch.makeUnsafe(), new Map()]
let started = 0

const handler = Job.implement((n) => {
  startedAs.set(n, started++)
  if (started === count / 20) underWay.openUnsafe()
  return Effect.as(Effect.sleep(millis), n)
})

const comeLate = Effect.fnUntraced(function* ([name, options], index) {
  const job = yield* Job.start(count + index, isFair ? options : {})
  const before = started
  yield* job.result
  return [name, Math.max(0, startedAs.get(count + index) - before)]
})

const drain = Effect.gen(function* () {
  const start = (_, n) => Job.start(n, isFair ? { fairness: `tenant ${Math.floor((5 * n) / count)}` } : {})
  const jobs = yield* Effect.forEach(Array(count), start, { concurrency: 500 })
  const startedAt = performance.now()
  yield* Layer.build(Worker.layer({ handlers: [handler], concurrency: slots }))
  yield* underWay.await
  const passed = yield* Effect.forEach(Object.entries(late), comeLate, { concurrency: 2 })
  yield* Effect.forEach(jobs, (job) => job.result, { concurrency: 500, discard: true })
  return { seconds: (performance.now() - startedAt) / 1000, ...Object.fromEntries(passed) }
})

process.send(await runtimeFor(place).runPromise(Effect.scoped(drain)), () => process.exit())
