import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Result from "effect/Result"
import { describeRun, type LiveState, openSteps } from "../../contract/description.ts"
import { readWorkerInfo, type RunDescription } from "../../contract/views.ts"
import { resolvePolicy } from "../../../policy/resources.ts"
import { callOfJob } from "../../decider/jobCode.ts"
import type { Event, EventOf, SignalMessage } from "../../model/history.ts"
import { decoding, type Message, readToShow } from "../../model/messages.ts"
import { whySealed, withoutSecrets } from "../../model/sealed.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import { type EntryRow, type FirstAttempt, pageBytes, type RunRow, suspectAt, type TaskRow } from "../store/Store.ts"
import { brieflyFor, storeNow } from "./calls.ts"
import { debounceStateOf } from "./debouncing.ts"
import { placeInLine } from "./lines.ts"
import type { Services } from "./services.ts"
import { findRun, outlineOf, summary, unlessPurged, withEnd } from "./inspect.ts"

/** What a description shows of a task. */
type Shown = Pick<TaskRow, "id" | "claim" | "startedAt" | "progress">

/**
 * The call that a job is making under its claim, which is not in its history yet. A named policy is shown as the
 * default, because only a worker knows it.
 */
const callOf = ({ taskList }: RunRow, started: EventOf<"RunStarted">): Event =>
  callOfJob(started, {
    taskList,
    policyOf: (retry) => resolvePolicy(typeof retry === "string" ? undefined : retry, new Map()),
    newId: () => ""
  })

const asTask = ({ startedAt, worker }: FirstAttempt): Shown => ({
  id: 1,
  claim: { worker, token: "" },
  startedAt,
  progress: null
})

/**
 * The open attempts whose tasks are gone. Just after a resume none count as gone, because no worker has made their
 * tasks yet.
 */
const goneTasks = (run: RunRow, events: ReadonlyArray<Event>, tasks: ReadonlyMap<number, Shown>): Array<number> =>
  events.at(-1)?._tag === "Resumed" ? [] : [...openSteps(run, events).byTask.keys()].filter((task) => !tasks.has(task))

/** The first page of a run's unread messages, without the messages that cannot be read. */
const inboxOf = ({ id, key }: RunRow): Effect.Effect<Array<Message>, WorkflowError, Services> =>
  Effect.map(
    brieflyFor(id, (store) => store.messages(key, 0, Infinity, pageBytes)),
    (rows) =>
      rows.flatMap(({ message: text }) =>
        Result.getOrElse(
          Result.try(() => readToShow.message(text)),
          () => []
        )
      )
  )

/** The signals on the first page of a run's inbox. */
export const signalsInInbox = (
  id: string
): Effect.Effect<Array<SignalMessage & { readonly at: number }>, WorkflowError, Services> =>
  Effect.map(Effect.flatMap(findRun(id), inboxOf), (messages) =>
    messages.filter((message) => message._tag === "Signal")
  )

/** A run that has a worker reads a report within this time. Until then the attempt is shown as running. */
const readWithin = 2000

/** Describes a run, with what it is waiting for or how it ended. It needs none of the run's code. */
export const describe = Effect.fnUntraced(function* (
  id: string
): Effect.fn.Return<RunDescription, WorkflowError, Services> {
  const run = yield* findRun(id)
  // The first attempt is read before the history. It moves from the run's row into the history, so this order cannot
  // miss it.
  const owned = run.job && run.endedAt === null ? yield* brieflyFor(id, (store) => store.unread([run.key])) : undefined
  const stored = yield* withEnd(run, yield* unlessPurged(run, outlineOf(run)))
  const brief = stored.length === 1 && owned?.get(run.key)?.firstAttempt
  const events = brief ? [...stored, callOf(run, stored[0] as EventOf<"RunStarted">)] : stored
  const rows = brief ? [asTask(brief)] : yield* brieflyFor(id, (store) => store.tasksOf(run.key))
  const tasks = new Map(rows.map((task): [number, Shown] => [task.id, task]))
  const [gone, now] = [goneTasks(run, events, tasks), yield* storeNow]
  const inbox = run.endedAt === null ? yield* inboxOf(run) : []
  const unread = new Map(inbox.flatMap((message) => (message._tag === "Report" ? [[message.task, message]] : [])))
  // A report is missing if the run has consumed it since the events were read.
  const reports = new Map(gone.map((task) => [task, unread.get(task)]))
  const ended = new Map(
    [...reports].filter(([, report]) => run.status === "parked" || (report && report.at < now - readWithin))
  )
  const [first = null] = yield* brieflyFor(id, (store) => store.history(run.key, 0, 1))
  const entries = yield* brieflyFor(id, (store) => store.entries(run.key, ["label", "state"]))
  const ofKind = <A>(wanted: EntryRow["kind"], toValue: (text: string) => A): Record<string, A> =>
    Object.fromEntries(entries.flatMap(({ kind, name, value }) => (kind === wanted ? [[name, toValue(value)]] : [])))
  const workers = tasks.size === 0 ? [] : yield* brieflyFor(id, (store) => store.workers())
  const running: LiveState["running"] = (open) => {
    const task = tasks.get(open.task)
    const report = reports.get(open.task)
    if (reports.has(open.task))
      return { startedAt: report?.startedAt, worker: report?.worker, lastHeartbeatAt: undefined, checkpoint: undefined }
    if (!task?.claim) return undefined
    const holder = workers.find((worker) => worker.id === task.claim?.worker)
    const progress = task.progress ? readToShow.progress(task.progress) : undefined
    return {
      startedAt: task.startedAt ?? undefined,
      worker: holder && readWorkerInfo(holder.info).identity,
      lastHeartbeatAt: progress?.at,
      checkpoint: progress?.checkpoint,
      ...(progress?.paused && { paused: progress.paused })
    }
  }
  const [place, debounce] = [yield* placeInLine(run), yield* debounceStateOf(run)]
  const description = yield* decoding(id, () =>
    describeRun(summary(run), events, {
      now,
      deadline: run.deadline ?? undefined,
      place,
      debounce,
      running,
      ended,
      hasUnreadCancel: inbox.some(({ _tag }) => _tag === "Cancel"),
      killsWorkers: run.takeovers > suspectAt,
      labels: ofKind("label", identity),
      states: ofKind("state", (text) => readToShow.state(text).value),
      parked: run.status === "parked" ? withoutSecrets(run.detail!) : undefined
    })
  )
  const encrypted = whySealed(first)?.message
  return encrypted === undefined ? description : { ...description, encrypted }
})
