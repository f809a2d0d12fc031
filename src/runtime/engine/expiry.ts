// Ends what has run out of time, with the facts of that moment.
import * as Effect from "effect/Effect"
import type { Outcome } from "../decider/history.ts"
import { read } from "../decider/messages.ts"
import { aborted } from "../decider/outcome.ts"
import type { QueueFacts } from "../errors/observed.ts"
import type { StoreError } from "../errors/WorkflowError.ts"
import { queueFacts } from "../findings/queue.ts"
import { orphaned, type RunRow, type TaskRow } from "../store/Store.ts"
import type { EndRun } from "../store/writes.ts"
import type { Backend } from "./backend.ts"
import { abort } from "./ending.ts"
import { startOf } from "./lookup.ts"
import { describeTaskList, taskListNames } from "./taskLists.ts"
import type { TaskListDescription, TaskListName } from "./views.ts"

/** Says how a task list looks to something that waits on it. */
export type Witness = (taskList: string, kind: QueueFacts["kind"], name: string) => Effect.Effect<QueueFacts>

type Waiting = NonNullable<Extract<Outcome, { _tag: "Aborted" }>["waiting"]>[number]

/** How many of a run's open attempts go on record when it times out. */
const mostWaiting = 100

/** A witness of one moment: it reads each task list once. */
export const makeWitness = (backend: Backend): Witness => {
  const seen = new Map<string, readonly [TaskListDescription, ReadonlyArray<TaskListName>]>()
  const look = (taskList: string): Effect.Effect<void, StoreError> =>
    Effect.map(
      Effect.all([describeTaskList(backend, taskList), taskListNames(backend)]),
      (found) => void seen.set(taskList, found)
    )
  return Effect.fnUntraced(function* (taskList, kind, name) {
    if (!seen.has(taskList)) yield* backend.recovery.insist(look(taskList))
    return queueFacts(...seen.get(taskList)!, kind, name)
  })
}

const stateOf = (task: TaskRow, witness: Witness): Effect.Effect<Waiting> => {
  if (task.hold === null)
    return Effect.map(witness(task.taskList, "activity", task.activity), (queue) => ({ task: task.id, queue }))
  const beats = Effect.try(() => {
    const { at, beats } = read.progress(task.progress ?? "")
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
  witness: Witness
): Effect.fn.Return<EndRun> {
  const { clock, recovery, store } = backend
  const at = clock.currentTimeMillisUnsafe()
  const endWith = (outcome: Outcome): EndRun => ({ ...abort(run, outcome, at), deadline: run.deadline! })
  if (run.deadline === orphaned) return endWith(aborted({ _tag: "Terminated", note: "its parent has ended." }))
  const started = yield* Effect.orElseSucceed(startOf(backend, run), () => undefined)
  const tasks = (yield* recovery.insist(store.tasksOf(run.key))).filter((task) => task.dueAt <= at && !task.cancelled)
  const attempts = yield* Effect.forEach(tasks.slice(0, mostWaiting), (task) => stateOf(task, witness))
  const queue = yield* witness(run.taskList, "workflow", run.workflow)
  const outcome: Outcome = {
    _tag: "Aborted",
    reason: { _tag: "TimedOut", timeout: started?.timeout ?? run.deadline! - run.startedAt },
    waiting: queue.capable === 0 ? [{ queue }, ...attempts] : attempts,
    ...(run.status === "parked" && { parked: run.detail! })
  }
  return endWith(outcome)
})
