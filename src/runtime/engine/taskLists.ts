import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import type { StoreError } from "../errors/WorkflowError.ts"
import type { Backend } from "./backend.ts"
import { rateWindow, readWorkerInfo, type TaskListDescription } from "./views.ts"

/** Adds up a task list's backlog and what its workers say about themselves. */
export const describeTaskList = Effect.fnUntraced(function* (
  { clock, recovery, store, workers: local }: Backend,
  name: string
): Effect.fn.Return<TaskListDescription, StoreError> {
  const now = clock.currentTimeMillisUnsafe()
  const backlog = yield* recovery.request(store.backlog(name, now, now - rateWindow))
  const workers = (yield* recovery.request(store.workers(name))).map(({ alive, id, info, lastSeenAt }) => {
    const current = local.get(id)?.info()
    return { alive, lastSeenAt: current ? now : lastSeenAt, ...(current ?? readWorkerInfo(info)) }
  })
  const recent = workers.filter((worker) => worker.lastSeenAt > now - rateWindow)
  const unclaimed = backlog.map((row) => (row.kind === "activity" ? row.recent : 0))
  return {
    name,
    workers: workers.flatMap(({ alive, arrivals: _, completions: __, ...worker }) => (alive ? [worker] : [])),
    backlog: sumAll(backlog.map((row) => row.size)),
    oldestAge: backlog.length === 0 ? undefined : now - Math.min(...backlog.map((row) => row.oldestDueAt)),
    waiting: backlog.map(({ kind, name, size }) => ({ kind, name, size })),
    arrivalsPerMinute: sumAll([...unclaimed, ...recent.map((worker) => worker.arrivals)]),
    completionsPerMinute: sumAll(recent.map((worker) => worker.completions))
  }
})
