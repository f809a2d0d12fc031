import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Schema from "effect/Schema"
import { idsFrom } from "../../../internal/ids.ts"
import { rateWindow, readWorkerInfo, Tally, type TaskListDescription, type TaskListName } from "../../contract/views.ts"
import { defaultPriority } from "../../model/precedence.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { isInForce } from "../store/pauses.ts"
import type { BacklogRow } from "../store/Store.ts"
import { briefly, storeNow } from "./calls.ts"
import type { Services } from "./services.ts"
import { LocalWorkers } from "./LocalWorkers.ts"

const total = (rows: ReadonlyArray<BacklogRow>, now: number): { size: number; oldestAge: number } => ({
  size: sumAll(rows.map(({ size }) => size)),
  oldestAge: now - Math.min(...rows.map(({ oldestDueAt }) => oldestDueAt))
})

const byHandler = (backlog: ReadonlyArray<BacklogRow>, now: number): TaskListDescription["waiting"] =>
  Array.from(Map.groupBy(backlog, ({ kind, name }) => `${kind} ${name}`).values(), (rows) => {
    const byPriority = [...Map.groupBy(rows, ({ priority }) => priority)].sort(([a], [b]) => a - b)
    return {
      kind: rows[0]!.kind,
      name: rows[0]!.name,
      ...total(rows, now),
      limited: rows.every(({ limited, size }) => limited === size),
      ...(rows.some(({ priority }) => priority !== defaultPriority) && {
        priorities: byPriority.map(([priority, some]) => ({ priority, ...total(some, now) }))
      })
    }
  })

/** Reads a task list. The returned function describes it, with only the workers that had started by the given time. */
export const readTaskList = Effect.fnUntraced(function* (
  name: string
): Effect.fn.Return<(startedBy: number) => TaskListDescription, StoreError, Services> {
  const [now, local] = [yield* storeNow, yield* LocalWorkers]
  const backlog = yield* briefly((store) => store.backlog(name, now, now - rateWindow))
  const all = (yield* briefly((store) => store.workers()))
    .filter(({ taskList }) => taskList === name)
    .map(({ alive, id, info, lastSeenAt }) => {
      const current = local.get(id)?.info()
      return { id, alive, lastSeenAt: current ? now : lastSeenAt, ...(current ?? readWorkerInfo(info)) }
    })
  const pauses = (yield* briefly((store) => store.pauses()))
    .filter((pause) => isInForce(pause) && pause.taskList === name)
    .map(({ activity, since, taskList }) => ({ taskList, activity, since }))
    .sort((a, b) => a.since - b.since)
  const unclaimed = backlog.map((row) => row.recent)
  const waiting = byHandler(backlog, now)
  return (startedBy) => {
    const workers = all.filter(({ id }) => id < idsFrom(startedBy + 1))
    const recent = workers.filter((worker) => worker.lastSeenAt > now - rateWindow)
    return {
      name,
      workers: workers.flatMap(({ alive, arrivals: _, completions: __, id: ___, pauses: ____, ...worker }) =>
        alive ? [worker] : []
      ),
      backlog: sumAll(backlog.map((row) => row.size)),
      oldestAge: backlog.length === 0 ? undefined : now - Math.min(...backlog.map((row) => row.oldestDueAt)),
      waiting,
      pauses,
      arrivalsPerMinute: sumAll([...unclaimed, ...recent.map((worker) => worker.arrivals)]),
      completionsPerMinute: sumAll(recent.map((worker) => worker.completions))
    }
  }
})

/** A task list as it is now. */
export const describeTaskList = (name: string): Effect.Effect<TaskListDescription, StoreError, Services> =>
  Effect.map(readTaskList(name), (describe) => describe(Infinity))

/** The task lists that have a worker, work or a pause, by name. */
export const taskListNames: Effect.Effect<Array<TaskListName>, StoreError, Services> = Effect.gen(function* () {
  const [workers, busy, pauses] = yield* briefly((store) =>
    Effect.all([store.workers(), store.taskLists(), store.pauses()])
  )
  const paused = pauses.filter(isInForce).map(({ taskList }) => taskList)
  const served = new Set(workers.flatMap(({ alive, taskList }) => (alive ? taskList : [])))
  return [...new Set([...served, ...busy, ...paused])].sort().map((name) => ({ name, served: served.has(name) }))
})

const readTallies = Schema.decodeUnknownSync(Schema.fromJsonString(Schema.Array(Tally)))

/**
 * The tallies of all workers since a time. Workers in this process also add the counts that they have not stored yet.
 */
export const tallies = Effect.fnUntraced(function* (
  since: number
): Effect.fn.Return<Array<Tally>, StoreError, Services> {
  const [rows, workers] = [yield* briefly((store) => store.tallies(since)), yield* LocalWorkers]
  const stored = rows.flatMap(({ counts, worker }) => (workers.has(worker) ? [] : readTallies(counts)))
  const live = [...workers.values()].flatMap((worker) => worker.tallies())
  return [...stored, ...live].filter(({ minute }) => minute >= since).sort((a, b) => a.minute - b.minute)
})
