import * as Effect from "effect/Effect"
import { pollInterval } from "../client/Backend.ts"
import type { Wakeup } from "../client/Wakeup.ts"
import type { Attempts } from "./Attempts.ts"
import type { RunCache } from "./RunCache.ts"
import type { WorkerContext } from "./WorkerContext.ts"

const maxRuns = 100
const maxTasksPerClaim = 500

/** Claims one batch of due work, as far as there are slots, and sets the wakeup for the next. */
export const poll = Effect.fnUntraced(function* (
  host: WorkerContext,
  wakeup: Wakeup,
  runs: RunCache,
  attempts: Attempts
): Effect.fn.Return<void> {
  const { backend, lease, registry, settings, slots } = host
  const { clock, retry, store } = backend
  const { term } = lease
  const maxTasks = slots.take(Math.min(maxTasksPerClaim, Math.ceil(settings.concurrency / settings.pollers)))
  const wanted = {
    claim: host.newClaim(),
    taskList: settings.taskList,
    workflows: [...registry.workflows.keys()],
    activities: [...registry.activities.keys()],
    maxRuns,
    maxTasks
  }
  let tries = 0
  const claimed = yield* retry.retryForever(
    Effect.suspend(() => {
      const now = clock.currentTimeMillisUnsafe()
      return store.claim({ ...wanted, now, runsDueAgainAt: now + settings.lease, repeated: tries++ > 0 })
    })
  )

  slots.refund(maxTasks - claimed.tasks.length)
  slots.backlog = claimed.tasks.length === maxTasks
  if (slots.backlog) slots.wakeWhenFree()
  if (claimed.runs.length === maxRuns) wakeup.now()
  wakeup.at(claimed.nextDueAt)
  if (store.shared) wakeup.at(clock.currentTimeMillisUnsafe() + pollInterval)

  for (const task of claimed.tasks) attempts.start(task, term)
  for (const run of claimed.runs) runs.deliver(run)
})
