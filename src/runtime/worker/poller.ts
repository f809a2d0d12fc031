import * as Effect from "effect/Effect"
import type { Alarm } from "../engine/Alarm.ts"
import { pollInterval } from "../engine/backend.ts"
import type { Attempts } from "./Attempts.ts"
import type { Host } from "./Host.ts"
import type { RunCache } from "./RunCache.ts"

const maxRuns = 100
const maxTasksPerClaim = 500

/** Claims one batch of due work, as far as there are slots, and sets the alarm for the next. */
export const poll = Effect.fnUntraced(function* (
  host: Host,
  alarm: Alarm,
  runs: RunCache,
  attempts: Attempts
): Effect.fn.Return<void> {
  const { backend, lease, registry, settings, slots } = host
  const { clock, recovery, store } = backend
  const { term } = lease
  const maxTasks = slots.take(Math.min(maxTasksPerClaim, Math.ceil(settings.concurrency / settings.pollers)))
  const wanted = {
    hold: host.newHold(),
    taskList: settings.taskList,
    workflows: [...registry.workflows.keys()],
    activities: [...registry.activities.keys()],
    maxRuns,
    maxTasks
  }
  let tries = 0
  const claimed = yield* recovery.insist(
    Effect.suspend(() => {
      const now = clock.currentTimeMillisUnsafe()
      return store.claim({ ...wanted, now, runsDueAgainAt: now + settings.lease, repeated: tries++ > 0 })
    })
  )

  slots.refund(maxTasks - claimed.tasks.length)
  slots.backlog = claimed.tasks.length === maxTasks
  if (slots.backlog) slots.ringWhenFree()
  if (claimed.runs.length === maxRuns) alarm.ring()
  alarm.ring(claimed.nextDueAt)
  if (store.shared) alarm.ring(clock.currentTimeMillisUnsafe() + pollInterval)

  for (const task of claimed.tasks) attempts.start(task, term)
  for (const run of claimed.runs) runs.deliver(run)
})
