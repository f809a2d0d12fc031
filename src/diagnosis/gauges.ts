// The gauges about all task lists. A list without a worker has nobody else to report on it.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import type { Engine } from "../runtime/contract/service.ts"
import { backlog } from "../runtime/supervisor/metrics.ts"
import * as TaskList from "../runtime/TaskList.ts"
import { parkedRuns, unservedOn } from "./attention.ts"
import { ofLines } from "./lines.ts"
import { ofOutboxes } from "./outboxes.ts"
import { ofStuckWatches } from "./stuckWatches.ts"
import { ofUnreported } from "./transfers.ts"

const unserved = Metric.gauge("pulse_unserved", {
  description: "Attempts and runs that wait, and that no worker can take"
})
const parked = Metric.gauge("pulse_parked_runs", { description: "Runs that are parked" })
const stuck = Metric.gauge("pulse_stuck", { description: "Findings about work that waits for an operator" })
const readAt = Metric.gauge("pulse_gauges_timestamp_seconds", {
  description: "When Diagnosis.layerGauges last read the store"
})

const stuckCauses = [
  "LINE_HELD",
  "LINE_DEADLOCK",
  "OUTBOX_STUCK",
  "WATCH_HELD",
  "WATCH_LETTER_CASE",
  "ON_TRANSFER_FAILING"
] as const

const read = Effect.fnUntraced(function* (known: Set<string>) {
  const lists = new Map((yield* TaskList.list).map((list) => [list.name, list]))
  for (const name of lists.keys()) known.add(name)
  // A gauge keeps its last value, so the gauge of a task list that is gone has to be set to 0.
  for (const name of known) {
    const list = lists.get(name)
    yield* Metric.update(Metric.withAttributes(backlog, { task_list: name }), list?.backlog ?? 0)
    yield* Metric.update(Metric.withAttributes(unserved, { task_list: name }), list ? unservedOn(list).size : 0)
  }
  const runs = yield* parkedRuns
  if (runs !== undefined) yield* Metric.update(parked, runs.length)
  const findings = [
    ...(yield* ofLines),
    ...(yield* ofOutboxes),
    ...(yield* ofStuckWatches),
    ...ofUnreported([...lists.values()])
  ]
  for (const cause of stuckCauses)
    yield* Metric.update(
      Metric.withAttributes(stuck, { cause }),
      findings.filter((each) => each.cause === cause).length
    )
  yield* Metric.update(readAt, (yield* Clock.currentTimeMillis) / 1000)
})

/** Reads the gauges again and again. */
export const keepGauges: Effect.Effect<never, never, Engine> = Effect.suspend(() =>
  read(new Set()).pipe(
    Effect.catch(({ message }) => Effect.logWarning(`The gauges cannot be read. ${message}`)),
    Effect.andThen(Effect.sleep("15 seconds")),
    Effect.forever
  )
)
