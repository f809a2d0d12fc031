import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { type Event, read } from "../decider/history.ts"
import { type OpenActivity, Steps } from "../decider/Steps.ts"
import { checkCount, nameProblem } from "../definition/definition.ts"
import { idsFrom } from "../definition/ids.ts"
import { WorkflowError } from "../errors/WorkflowError.ts"
import { type RunFilter, type RunRow, type Status, statuses, type TaskRow } from "../store/Store.ts"
import type { Backend } from "./backend.ts"
import { decoding, findRun } from "./lookup.ts"
import type { Engine } from "./service.ts"
import { type ListOptions, type PendingActivity, readWorkerInfo, type RunSummary } from "./views.ts"

type Inspector = Pick<Engine["Service"], "list" | "describe" | "history" | "follow">

const followInterval = "100 millis"

const summary = ({ endedAt, id, key, startedAt, status, taskList, workflow }: RunRow): RunSummary => ({
  id,
  key,
  workflow,
  taskList,
  status,
  startedAt,
  endedAt: endedAt ?? undefined
})

const toMillis = (time: DateTime.DateTime.Input | undefined): number | undefined =>
  time === undefined ? undefined : DateTime.toEpochMillis(DateTime.makeUnsafe(time))

const checkStatus = (status: Status): Status => {
  if (statuses.includes(status)) return status
  throw new RangeError(`status must be one of ${statuses.join(", ")}, but is ${JSON.stringify(status)}.`)
}

/** A key is made just before its run starts, so keys narrow a search by time without an index of their own. */
const keyLead = 60_000

const toFilter = (options: ListOptions): RunFilter => {
  const [since, until] = [toMillis(options.since), toMillis(options.until)]
  const [keyBelow] = [options.after, until === undefined ? undefined : idsFrom(until + 1)].sort()
  return {
    statuses: options.status === undefined ? undefined : [options.status].flat().map(checkStatus),
    workflow: options.workflow,
    idPrefix: options.idPrefix,
    startedFrom: since,
    startedBefore: until,
    keyFrom: since === undefined ? undefined : idsFrom(since - keyLead),
    keyBelow,
    limit: checkCount("limit", options.limit ?? 100, 10_000)
  }
}

const pending = (
  open: OpenActivity,
  task: TaskRow | undefined,
  worker: string | undefined,
  now: number
): PendingActivity => {
  const { activity, step, taskList } = open.scheduled
  const progress = task?.progress ? read.progress(task.progress) : undefined
  return {
    step,
    activity,
    taskList,
    state: open.dueAt > now ? "backoff" : task?.hold === null ? "queued" : "running",
    attempt: open.attempts.length + 1,
    dueAt: open.dueAt,
    startedAt: task?.startedAt ?? undefined,
    worker,
    lastHeartbeatAt: progress?.at,
    checkpoint: progress?.checkpoint === undefined ? open.checkpoint : progress.checkpoint,
    attempts: open.attempts
  }
}

/** Reads runs. It needs none of their code. */
export const makeInspector = (backend: Backend): Inspector => {
  const { clock, recovery, store } = backend

  /** The row must be read first: once it says that the run has ended, history is complete. */
  const eventsOf = Effect.fnUntraced(function* (run: RunRow, from: number) {
    const stored = yield* recovery.requestFor(run.id, store.history(run.key, from))
    return yield* decoding(run.id, (): Array<Event> => {
      const events = stored.map(read.event)
      if (run.endedAt !== null) events.push({ _tag: "RunEnded", at: run.endedAt, outcome: read.outcome(run.detail!) })
      return events
    })
  })

  const follow = ({ id, key }: RunRow): Stream.Stream<Event, WorkflowError> =>
    Stream.paginate(
      0,
      Effect.fnUntraced(function* (from) {
        if (from > 0) yield* Effect.sleep(followInterval)
        const [run] = yield* recovery.requestFor(id, store.runsByKey([key]))
        if (run === undefined) return yield* new WorkflowError({ id, reason: { _tag: "NotFound" } })
        const events = yield* eventsOf(run, from)
        return [events, run.endedAt === null ? Option.some(from + events.length) : Option.none()] as const
      })
    )

  const describe = Effect.fnUntraced(function* (id: string) {
    const run = yield* findRun(backend, id)
    const events = yield* eventsOf(run, 0)
    const steps = new Steps()
    if (run.endedAt === null) for (const event of events) steps.apply(event)
    const tasks = yield* recovery.requestFor(id, store.tasksOf(run.key))
    const lists = new Set(tasks.flatMap((task) => (task.hold === null ? [] : task.taskList)))
    const workers = (yield* recovery.requestFor(id, Effect.forEach(lists, store.workers))).flat()
    const byId = new Map(tasks.map((task) => [task.id, task]))
    const [first, last] = [events[0], events.at(-1)]
    return yield* decoding(id, () => ({
      ...summary(run),
      payload: first?._tag === "RunStarted" ? first.payload : null,
      deadline: run.deadline ?? undefined,
      outcome: last?._tag === "RunEnded" ? last.outcome : undefined,
      parked: run.status === "parked" ? run.detail! : undefined,
      activities: Array.from(steps.activities.values(), (open) => {
        const task = byId.get(open.task)
        const holder = workers.find((worker) => worker.id === task?.hold?.worker)
        return pending(open, task, holder && readWorkerInfo(holder.info).identity, clock.currentTimeMillisUnsafe())
      }),
      timers: steps.timers.all.map(({ at, item }) => ({ step: item, fireAt: at }))
    }))
  })

  return {
    list: (options) =>
      // No run has such a name, and a database may refuse to look for one.
      [options.workflow, options.idPrefix, options.after].some((text) => text && nameProblem(text))
        ? Effect.succeed([])
        : Effect.map(recovery.request(store.listRuns(toFilter(options))), (runs) => runs.map(summary)),
    describe,
    history: (id) => Effect.flatMap(findRun(backend, id), (run) => eventsOf(run, 0)),
    follow: (id) => Stream.unwrap(Effect.map(findRun(backend, id), follow))
  }
}
