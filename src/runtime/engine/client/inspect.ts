import * as Effect from "effect/Effect"
import { nameProblem } from "../../../internal/checks.ts"
import { storable } from "../../../internal/text.ts"
import { describeRun, type LiveState } from "../../contract/description.ts"
import { findsNothing, newestOf, type RunFilter, toFilter } from "../../contract/filter.ts"
import type { Engine } from "../../contract/service.ts"
import { readWorkerInfo, type RunSummary } from "../../contract/views.ts"
import { type Event, type EventOf } from "../../model/history.ts"
import { fromRunType, runTypesOf } from "../../model/job.ts"
import { decoding, read, readToShow, unreadable } from "../../model/messages.ts"
import { WorkflowError } from "../../model/WorkflowError.ts"
import { type EntryRow, pageBytes, type RunRow, suspectAt } from "../store/Store.ts"
import type { Backend } from "./Backend.ts"
import { readOutline } from "./outline.ts"
import { identity } from "effect/Function"
import { whySealed, withoutSecrets } from "../../model/sealed.ts"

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

/** A run's stored events, from a position and before another. With `readToShow` they need no key. */
export const eventsOf = (
  { recovery, store }: Backend,
  { id, key }: RunRow,
  from = 0,
  before?: number,
  { event } = read
): Effect.Effect<Array<Event>, WorkflowError> =>
  Effect.flatMap(recovery.retryBrieflyFor(id, store.history(key, from, before)), (stored) =>
    decoding(id, () => stored.map(event))
  )

/** A run's stored events. In a large history the values of steps are left out, and without its key all values are. */
export const outlineOf = (
  { recovery, store }: Backend,
  { id, key }: RunRow
): Effect.Effect<Array<Event>, WorkflowError> =>
  readOutline(
    (from) => recovery.retryBrieflyFor(id, store.history(key, from, Infinity, pageBytes)),
    Infinity,
    readToShow
  ).pipe(
    Effect.map(({ events }) => events),
    Effect.catchDefect((defect) => unreadable(id, defect))
  )

/** A run's first event, unless it has been purged. */
export const startOf = (
  backend: Backend,
  run: RunRow,
  readers = read
): Effect.Effect<EventOf<"RunStarted"> | undefined, WorkflowError> =>
  Effect.map(eventsOf(backend, run, 0, 1, readers), ([first]) => (first?._tag === "RunStarted" ? first : undefined))

/** Adds a run's end to its events. The row must be read first: once it says that the run has ended, history is complete. */
export const withEnd = (
  run: RunRow,
  events: Array<Event>,
  { outcome } = readToShow
): Effect.Effect<Array<Event>, WorkflowError> =>
  run.endedAt === null
    ? Effect.succeed(events)
    : decoding(run.id, () => [...events, { _tag: "RunEnded", at: run.endedAt!, outcome: outcome(run.detail!) }])

type Inspector = Pick<Engine["Service"], "list" | "describe" | "history" | "exportHistory">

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
  const { clock, recovery, store } = backend

  const describe = Effect.fnUntraced(function* (id: string) {
    const run = yield* findRun(backend, id)
    const events = yield* withEnd(run, yield* outlineOf(backend, run))
    const [first = null] = yield* recovery.retryBrieflyFor(id, store.history(run.key, 0, 1))
    const entries = yield* recovery.retryBrieflyFor(id, store.entries(run.key, ["label", "state"]))
    const ofKind = <A>(wanted: EntryRow["kind"], toValue: (stored: string) => A): Record<string, A> =>
      Object.fromEntries(entries.flatMap(({ kind, name, value }) => (kind === wanted ? [[name, toValue(value)]] : [])))
    const tasks = new Map((yield* recovery.retryBrieflyFor(id, store.tasksOf(run.key))).map((task) => [task.id, task]))
    const workers = tasks.size === 0 ? [] : yield* recovery.retryBrieflyFor(id, store.workers())
    const running: LiveState["running"] = (open) => {
      const task = tasks.get(open.task)
      if (task?.claim === null) return undefined
      const holder = workers.find((worker) => worker.id === task?.claim?.worker)
      const progress = task?.progress ? readToShow.progress(task.progress) : undefined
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
    const description = yield* decoding(id, () =>
      describeRun(summary(run), events, {
        ...live,
        labels: ofKind("label", identity),
        states: ofKind("state", (stored) => readToShow.state(stored).value),
        parked: run.status === "parked" ? withoutSecrets(run.detail!) : undefined
      })
    )
    const encrypted = whySealed(first)?.message
    return encrypted === undefined ? description : { ...description, encrypted }
  })

  const list = (filter: RunFilter): ReturnType<Inspector["list"]> => {
    const types = filter.workflow === undefined ? [undefined] : runTypesOf(filter.workflow)
    const pages = Effect.forEach(types, (workflow) => store.listRuns({ ...filter, workflow }))
    return Effect.map(recovery.retryBriefly(pages), (found) => newestOf(found, filter.limit).map(summary))
  }

  return {
    list: (options) => (findsNothing(options) ? Effect.succeed([]) : list(toFilter(options))),
    describe,
    history: (id) =>
      Effect.flatMap(findRun(backend, id), (run) =>
        Effect.flatMap(eventsOf(backend, run, 0, undefined, readToShow), (events) => withEnd(run, events))
      ),
    exportHistory: Effect.fnUntraced(function* (id) {
      const run = yield* findRun(backend, id)
      const { key, taskList, workflow } = summary(run)
      return {
        format: 1,
        id,
        key,
        workflow,
        taskList,
        events: yield* withEnd(run, yield* eventsOf(backend, run), read)
      }
    })
  }
}
