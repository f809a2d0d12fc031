import * as Effect from "effect/Effect"
import { queueFacts } from "../../contract/description.ts"
import type { TaskListDescription, TaskListName } from "../../contract/views.ts"
import type { QueueFacts } from "../../model/attempt.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { TaskRow } from "../store/Store.ts"
import { Recovery } from "./Recovery.ts"
import type { Services } from "./services.ts"
import { readTaskList, taskListNames } from "./taskLists.ts"

/**
 * Describes a task list for a run or a task that waits on it. A timeout may be noticed late, so workers that started
 * after the waiter's `deadline` are left out.
 */
export type QueueSnapshot = (
  taskList: string,
  kind: QueueFacts["kind"],
  name: string,
  waiter?: { readonly priority?: number; readonly deadline: number | null }
) => Effect.Effect<QueueFacts, never, Services>

/** A snapshot that reads each task list once, when it is first asked about. */
export const makeQueueSnapshot = (): QueueSnapshot => {
  const seen = new Map<string, readonly [(startedBy: number) => TaskListDescription, ReadonlyArray<TaskListName>]>()
  const look = (taskList: string): Effect.Effect<void, StoreError, Services> =>
    Effect.map(Effect.all([readTaskList(taskList), taskListNames]), (found) => void seen.set(taskList, found))
  return Effect.fnUntraced(function* (taskList, kind, name, waiter) {
    if (!seen.has(taskList)) yield* (yield* Recovery).retryForever(look(taskList))
    const [describe, names] = seen.get(taskList)!
    const others = names.filter((other) => other.name !== taskList)
    return queueFacts(describe(waiter?.deadline ?? Infinity), others, kind, name, waiter?.priority)
  })
}

/** Describes the task list on which a task waits. */
export const queueOf = (task: TaskRow, snapshot: QueueSnapshot): Effect.Effect<QueueFacts, never, Services> =>
  snapshot(task.taskList, "activity", task.activity, task)
