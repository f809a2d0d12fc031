import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import type { Alarm } from "../engine/Alarm.ts"
import { makeWitness } from "../engine/expiry.ts"
import { inWords } from "../findings/Finding.ts"
import { ofQueue } from "../findings/queue.ts"
import type { Attempts } from "./Attempts.ts"
import type { Host } from "./Host.ts"

const backlog = Metric.gauge("pulse_backlog", { description: "Attempts and runs that are due and wait for a worker" })
const slots = Metric.gauge("pulse_slots", { description: "A worker's concurrency" })
const slotsInUse = Metric.gauge("pulse_slots_in_use", { description: "A worker's running attempts" })

/** The least time between two readings, in milliseconds. */
const interval = 5000

/** Each time the alarm rings, sets a worker's gauges, and warns of work on its list that no worker has a handler for. */
export const keepGauges = (host: Host, alarm: Alarm, attempts: Attempts): Effect.Effect<never> => {
  const { backend, identity, registry, settings } = host
  const { taskList } = settings
  const ofWorker = { task_list: taskList, worker: identity }
  const warned = new Set<string>()
  const read = Effect.gen(function* () {
    yield* alarm.wait
    const now = backend.clock.currentTimeMillisUnsafe()
    const rows = yield* Effect.orElseSucceed(backend.store.backlog(taskList, now, now), () => undefined)
    yield* Metric.update(Metric.withAttributes(slots, ofWorker), settings.concurrency)
    yield* Metric.update(Metric.withAttributes(slotsInUse, ofWorker), attempts.running)
    if (rows)
      yield* Metric.update(
        Metric.withAttributes(backlog, { task_list: taskList }),
        rows.reduce((sum, row) => sum + row.size, 0)
      )
    for (const { kind, name, oldestDueAt } of rows ?? []) {
      if (registry[kind === "activity" ? "activities" : "workflows"].has(name) || warned.has(`${kind} ${name}`))
        continue
      // Its worker may be starting.
      if (now - oldestDueAt < interval / 2) {
        alarm.ring()
        continue
      }
      const queue = yield* makeWitness(backend)(taskList, kind, name)
      if (queue.capable === 0 && warned.add(`${kind} ${name}`))
        yield* Effect.logWarning(inWords(ofQueue(queue, now - oldestDueAt)))
    }
    yield* Effect.sleep(interval)
  })
  return Effect.forever(read)
}
