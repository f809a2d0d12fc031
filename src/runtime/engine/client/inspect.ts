import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { nameProblem } from "../../../internal/checks.ts"
import { storable } from "../../../internal/text.ts"
import { describeRun, type LiveState } from "../../contract/description.ts"
import { findsNothing, newestOf, type RunFilter, toFilter } from "../../contract/filter.ts"
import type { Engine } from "../../contract/service.ts"
import { readWorkerInfo, type RunSummary } from "../../contract/views.ts"
import { type Event, type EventOf, positioned } from "../../model/history.ts"
import { fromRunType, runTypesOf } from "../../model/job.ts"
import { decoding, read, unreadable } from "../../model/messages.ts"
import { WorkflowError } from "../../model/WorkflowError.ts"
import { pageBytes, type RunRow, suspectAt } from "../store/Store.ts"
import type { Backend } from "./Backend.ts"
import { readOutline } from "./outline.ts"
import { forRun } from "./Recovery.ts"

/** The run that has this id now. */
export const findRun = Effect.fnUntraced(function* (
  { recovery, store }: Backend,
  id: string
): Effect.fn.Return<RunRow, WorkflowError> {
  // The id of a replaced run has a suffix, which may take it past the limit on names.
  const isPossible = nameProblem(id.slice(0, 1000)) === undefined && storable(id) === id
  const run = isPossible ? yield* recovery.retryBrieflyFor(id, store.runById(id)) : undefined
  return run ?? (yield* new WorkflowError({ id, reason: { _tag: "NotFound" } }))
})

/** A run's stored events, from a position and before another. */
export const eventsOf = (
  { recovery, store }: Backend,
  { id, key }: RunRow,
  from = 0,
  before?: number
): Effect.Effect<Array<Event>, WorkflowError> =>
  Effect.flatMap(recovery.retryBrieflyFor(id, store.history(key, from, before)), (stored) =>
    decoding(id, () => stored.map(read.event))
  )

/** A run's stored events. In a large history the values of steps are left out. */
export const outlineOf = (
  { recovery, store }: Backend,
  { id, key }: RunRow
): Effect.Effect<Array<Event>, WorkflowError> =>
  readOutline((from) => recovery.retryBrieflyFor(id, store.history(key, from, Infinity, pageBytes))).pipe(
    Effect.map(({ events }) => events),
    Effect.catchDefect((defect) => unreadable(id, defect))
  )

/** A run's first event, unless it has been purged. */
export const startOf = (
  backend: Backend,
  run: RunRow
): Effect.Effect<EventOf<"RunStarted"> | undefined, WorkflowError> =>
  Effect.map(eventsOf(backend, run, 0, 1), ([first]) => (first?._tag === "RunStarted" ? first : undefined))

type Inspector = Pick<Engine["Service"], "list" | "describe" | "history" | "follow" | "exportHistory">

/** A run as a listing shows it. */
export const summary = ({ endedAt, id, key, startedAt, status, taskList, workflow }: RunRow): RunSummary => ({
  id,
  key,
  ...fromRunType(workflow),
  taskList,
  status,
  startedAt,
  endedAt: endedAt ?? undefined
})

/** Reads runs. It needs none of their code. */
export const makeInspector = (backend: Backend): Inspector => {
  const { clock, followers, recovery, store } = backend

  /** The row must be read first: once it says that the run has ended, history is complete. */
  const historyOf = Effect.fnUntraced(function* (run: RunRow, stored: Effect.Effect<Array<Event>, WorkflowError>) {
    const events = yield* stored
    if (run.endedAt === null) return events
    events.push({
      _tag: "RunEnded",
      at: run.endedAt,
      outcome: yield* decoding(run.id, () => read.outcome(run.detail!))
    })
    return events
  })

  const follow = ({ id, key }: RunRow): Stream.Stream<Event, WorkflowError> =>
    Stream.paginate(
      0,
      Effect.fnUntraced(function* (from) {
        if (from > 0) yield* forRun(id, followers.await(key, from))
        const [run] = yield* recovery.retryBrieflyFor(id, store.runsByKey([key]))
        if (run === undefined) return yield* new WorkflowError({ id, reason: { _tag: "NotFound" } })
        const events = yield* historyOf(run, eventsOf(backend, run, from))
        const [last = from - 1] = positioned(events, from).at(-1) ?? []
        return [events, run.endedAt === null ? Option.some(last + 1) : Option.none()] as const
      })
    )

  const describe = Effect.fnUntraced(function* (id: string) {
    const run = yield* findRun(backend, id)
    const events = yield* historyOf(run, outlineOf(backend, run))
    const tasks = new Map((yield* recovery.retryBrieflyFor(id, store.tasksOf(run.key))).map((task) => [task.id, task]))
    const workers = tasks.size === 0 ? [] : yield* recovery.retryBrieflyFor(id, store.workers())
    const running: LiveState["running"] = (open) => {
      const task = tasks.get(open.task)
      if (task?.claim === null) return undefined
      const holder = workers.find((worker) => worker.id === task?.claim?.worker)
      const progress = task?.progress ? read.progress(task.progress) : undefined
      return {
        startedAt: task?.startedAt ?? undefined,
        worker: holder && readWorkerInfo(holder.info).identity,
        lastHeartbeatAt: progress?.at,
        checkpoint: progress?.checkpoint
      }
    }
    const live = {
      now: clock.currentTimeMillisUnsafe(),
      deadline: run.deadline ?? undefined,
      running,
      killsWorkers: run.takeovers > suspectAt
    }
    return yield* decoding(id, () =>
      describeRun(summary(run), events, { ...live, parked: run.status === "parked" ? run.detail! : undefined })
    )
  })

  const list = (filter: RunFilter): ReturnType<Inspector["list"]> => {
    const types = filter.workflow === undefined ? [undefined] : runTypesOf(filter.workflow)
    const pages = Effect.forEach(types, (workflow) => store.listRuns({ ...filter, workflow }))
    return Effect.map(recovery.retryBriefly(pages), (found) => newestOf(found, filter.limit).map(summary))
  }

  return {
    list: (options) => (findsNothing(options) ? Effect.succeed([]) : list(toFilter(options))),
    describe,
    history: (id) => Effect.flatMap(findRun(backend, id), (run) => historyOf(run, eventsOf(backend, run))),
    exportHistory: Effect.fnUntraced(function* (id) {
      const run = yield* findRun(backend, id)
      const { key, taskList, workflow } = summary(run)
      return { format: 1, id, key, workflow, taskList, events: yield* historyOf(run, eventsOf(backend, run)) }
    }),
    follow: (id) => Stream.unwrap(Effect.map(findRun(backend, id), follow))
  }
}
