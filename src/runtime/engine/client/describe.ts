import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Result from "effect/Result"
import { describeRun, type LiveState, openSteps } from "../../contract/description.ts"
import { readWorkerInfo, type RunDescription } from "../../contract/views.ts"
import type { Event } from "../../model/history.ts"
import { decoding, readToShow } from "../../model/messages.ts"
import { whySealed, withoutSecrets } from "../../model/sealed.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import { type EntryRow, pageBytes, type RunRow, suspectAt, type TaskRow } from "../store/Store.ts"
import type { Backend } from "./Backend.ts"
import { findRun, outlineOf, summary, withEnd } from "./inspect.ts"

/** The open attempts whose tasks are gone. Each has left a report in the inbox, unless the run has just read that. */
const endedAttempts = Effect.fnUntraced(function* (
  { recovery, store }: Backend,
  run: RunRow,
  events: ReadonlyArray<Event>,
  tasks: ReadonlyMap<number, TaskRow>
): Effect.fn.Return<NonNullable<LiveState["ended"]>, WorkflowError> {
  // After a resume the steps are open again, and get their tasks once a worker has the run.
  const open = events.at(-1)?._tag === "Resumed" ? [] : [...openSteps(run, events).byTask.keys()]
  const gone = open.filter((task) => !tasks.has(task))
  const inbox =
    gone.length === 0 ? [] : yield* recovery.retryBrieflyFor(run.id, store.messages(run.key, 0, Infinity, pageBytes))
  const reports = new Map(
    inbox.flatMap((text) => {
      const message = Result.getOrUndefined(Result.try(() => readToShow.message(text)))
      return message?._tag === "Report" ? [[message.task, message]] : []
    })
  )
  return new Map(gone.map((task) => [task, reports.get(task)]))
})

/** A run, with what it is waiting for or how it ended. It needs none of its code. */
export const describe = Effect.fnUntraced(function* (
  backend: Backend,
  id: string
): Effect.fn.Return<RunDescription, WorkflowError> {
  const { clock, recovery, store } = backend
  const run = yield* findRun(backend, id)
  const events = yield* withEnd(run, yield* outlineOf(backend, run))
  const tasks = new Map((yield* recovery.retryBrieflyFor(id, store.tasksOf(run.key))).map((task) => [task.id, task]))
  const ended = yield* endedAttempts(backend, run, events, tasks)
  const [first = null] = yield* recovery.retryBrieflyFor(id, store.history(run.key, 0, 1))
  const entries = yield* recovery.retryBrieflyFor(id, store.entries(run.key, ["label", "state"]))
  const ofKind = <A>(wanted: EntryRow["kind"], toValue: (stored: string) => A): Record<string, A> =>
    Object.fromEntries(entries.flatMap(({ kind, name, value }) => (kind === wanted ? [[name, toValue(value)]] : [])))
  const workers = tasks.size === 0 ? [] : yield* recovery.retryBrieflyFor(id, store.workers())
  const running: LiveState["running"] = (open) => {
    const task = tasks.get(open.task)
    if (!task?.claim) return undefined
    const holder = workers.find((worker) => worker.id === task.claim?.worker)
    const progress = task.progress ? readToShow.progress(task.progress) : undefined
    return {
      startedAt: task.startedAt ?? undefined,
      worker: holder && readWorkerInfo(holder.info).identity,
      lastHeartbeatAt: progress?.at,
      checkpoint: progress?.checkpoint
    }
  }
  const description = yield* decoding(id, () =>
    describeRun(summary(run), events, {
      now: clock.currentTimeMillisUnsafe(),
      deadline: run.deadline ?? undefined,
      running,
      ended,
      killsWorkers: run.takeovers > suspectAt,
      labels: ofKind("label", identity),
      states: ofKind("state", (stored) => readToShow.state(stored).value),
      parked: run.status === "parked" ? withoutSecrets(run.detail!) : undefined
    })
  )
  const encrypted = whySealed(first)?.message
  return encrypted === undefined ? description : { ...description, encrypted }
})
