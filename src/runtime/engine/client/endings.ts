// The writes that end a run: by its own outcome, by `terminate`, or by its timeout with the facts of that moment.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { queueFacts } from "../../contract/description.ts"
import type { TaskListDescription, TaskListName } from "../../contract/views.ts"
import { aborted, statusOf } from "../../decider/outcome.ts"
import type { QueueFacts } from "../../model/attempt.ts"
import type { Outcome } from "../../model/history.ts"
import { fromRunType, handlerOf } from "../../model/job.ts"
import { type Message, readToShow } from "../../model/messages.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { countRun } from "../../supervisor/metrics.ts"
import { priorityOf } from "../store/places.ts"
import { orphaned, type RunRow, type TaskRow } from "../store/Store.ts"
import type { Ending, EndRun, OutboundMessage } from "../store/writes.ts"
import type { Backend } from "./Backend.ts"
import { startOf } from "./inspect.ts"
import { readTaskList, taskListNames } from "./taskLists.ts"
import { withoutSecrets } from "../../model/sealed.ts"

/** An outcome as a store keeps it. */
export const toEnding = (outcome: Outcome): Ending => ({ status: statusOf(outcome), outcome: JSON.stringify(outcome) })

/** Counts a run whose ending has been stored. */
export const countEnding = (context: Context.Context<never>, run: RunRow, { status }: Ending, at: number): void =>
  countRun(context, fromRunType(run.workflow).workflow, status, at - run.startedAt)

/** Stores an ending from outside, and says whether that has ended the run. */
export const submitEnding = ({ submit }: Backend, run: RunRow, write: EndRun): Effect.Effect<boolean, StoreError> =>
  Effect.tap(submit(write), (hasEnded) =>
    Effect.map(Effect.context<never>(), (context) => hasEnded && countEnding(context, run, write.ending, write.at))
  )

/** The message that tells a run's parent, if it has one, how the run has ended. */
export const notifyParent = ({ key, parent }: RunRow, outcome: Outcome, at: number): Array<OutboundMessage> =>
  parent === null
    ? []
    : [
        {
          key: parent.key,
          message: JSON.stringify({ _tag: "ChildEnded", at, task: parent.task, key, outcome } satisfies Message)
        }
      ]

/**
 * The write that ends a run from outside. Its body is not run again, so none of its finalizers are. A store takes an
 * equal ending for a repeat, so each has a `nonce`, which readers ignore: of two at one moment only one is accepted.
 */
export const abort = ({ nextKey }: Backend, run: RunRow, outcome: Outcome, at: number): EndRun => ({
  _tag: "EndRun",
  key: run.key,
  at,
  ending: { status: statusOf(outcome), outcome: JSON.stringify({ ...outcome, nonce: nextKey() }) },
  outbox: notifyParent(run, outcome, at)
})

/**
 * Says how a task list looks to something that waits on it. A timeout may be noticed late, so workers that have started
 * after its `deadline` are left out.
 */
export type QueueSnapshot = (
  taskList: string,
  kind: QueueFacts["kind"],
  name: string,
  waiter?: { readonly priority?: number; readonly deadline: number | null }
) => Effect.Effect<QueueFacts>

type Waiting = NonNullable<Extract<Outcome, { _tag: "Aborted" }>["waiting"]>[number]

/** How many of a run's open attempts go on record when it times out. */
const mostWaiting = 100

/** A snapshot that reads each task list once, when it is first asked about. */
export const makeQueueSnapshot = (backend: Backend): QueueSnapshot => {
  const seen = new Map<string, readonly [(startedBy: number) => TaskListDescription, ReadonlyArray<TaskListName>]>()
  const look = (taskList: string): Effect.Effect<void, StoreError> =>
    Effect.map(
      Effect.all([readTaskList(backend, taskList), taskListNames(backend)]),
      (found) => void seen.set(taskList, found)
    )
  return Effect.fnUntraced(function* (taskList, kind, name, waiter) {
    if (!seen.has(taskList)) yield* backend.recovery.retryForever(look(taskList))
    const [describe, names] = seen.get(taskList)!
    const others = names.filter((other) => other.name !== taskList)
    return queueFacts(describe(waiter?.deadline ?? Infinity), others, kind, name, waiter?.priority)
  })
}

/** How a task's list looks to it. */
export const queueOf = (task: TaskRow, snapshot: QueueSnapshot): Effect.Effect<QueueFacts> =>
  snapshot(task.taskList, "activity", task.activity, { priority: priorityOf(task.bucket), deadline: task.deadline })

const stateOf = (task: TaskRow, snapshot: QueueSnapshot): Effect.Effect<Waiting> => {
  if (task.claim === null) return Effect.map(queueOf(task, snapshot), (queue) => ({ task: task.id, queue }))
  const beats = Effect.try(() => {
    const { at, beats } = readToShow.progress(task.progress ?? "")
    return { beats, lastBeatAt: at }
  })
  return Effect.map(
    Effect.orElseSucceed(beats, () => ({})),
    (heard) => ({ task: task.id, startedAt: task.startedAt!, ...heard })
  )
}

/** The write that ends a run whose deadline has passed. */
export const expire = Effect.fnUntraced(function* (
  backend: Backend,
  run: RunRow,
  snapshot: QueueSnapshot
): Effect.fn.Return<EndRun> {
  const { clock, recovery, store } = backend
  const at = clock.currentTimeMillisUnsafe()
  const endWith = (outcome: Outcome): EndRun => ({ ...abort(backend, run, outcome, at), deadline: run.deadline! })
  if (run.deadline === orphaned) return endWith(aborted({ _tag: "Terminated", note: "its parent has ended." }))
  const started = yield* Effect.orElseSucceed(startOf(backend, run, readToShow), () => undefined)
  const tasks = (yield* recovery.retryForever(store.tasksOf(run.key))).filter(
    (task) => task.dueAt <= at && !task.cancelled
  )
  const attempts = yield* Effect.forEach(tasks.slice(0, mostWaiting), (task) => stateOf(task, snapshot))
  const { kind, name } = handlerOf(fromRunType(run.workflow))
  const queue = yield* snapshot(run.taskList, kind, name, run)
  const outcome: Outcome = {
    _tag: "Aborted",
    reason: { _tag: "TimedOut", timeout: started?.timeout ?? run.deadline! - run.startedAt },
    waiting: queue.capable === 0 ? [{ queue }, ...attempts] : attempts,
    ...(run.status === "parked" && { parked: withoutSecrets(run.detail!) })
  }
  return endWith(outcome)
})
