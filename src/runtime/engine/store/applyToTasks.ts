// The part of `apply` that changes tasks.
import type { TaskRow } from "./Store.ts"
import { rescueAt, type Tables, type TaskState } from "./Tables.ts"
import type { Beat, DeferTask, EndTrial } from "./writes.ts"

/** Stores a task, and tells the workers unless one has claimed it already. */
export const addTask = (tables: Tables, task: TaskRow, at: number): void => {
  tables.addTask(task)
  if (task.claim !== null) return
  const { dueAt, fairness, priority, taskList } = task
  tables.notify({ _tag: "TaskQueued", taskList, at: dueAt, rank: { priority, fairness } })
  // The worker that it is pinned to may be gone.
  rescueAt(tables, task.pin === null ? task.deadline : at)
}

/** Cancels a task. A rescuer then ends it, or has its worker stop the attempt. */
export const cancel = (tables: Tables, task: TaskState | undefined, at: number): void => {
  if (task === undefined) return
  task.cancelled = true
  if (task.claim === null) task.deadline = at
  tables.saveTask(task)
  rescueAt(tables, at)
}

/** Does what `Beat` says. */
export const beat = (tables: Tables, { deadline, id, key, progress, token }: Beat): boolean => {
  const task = tables.task(key, id)
  if (task?.claim?.token !== token) return false
  tables.saveTask(Object.assign(task, { progress, deadline }))
  return true
}

/** Does what `DeferTask` says. */
export const defer = (tables: Tables, { deadline, from, id, key }: DeferTask): boolean => {
  const task = tables.task(key, id)
  if (task?.claim !== null || task.cancelled || task.deadline !== from) return false
  tables.saveTask(Object.assign(task, { deadline }))
  tables.notify({ _tag: "TaskQueued", taskList: undefined, at: task.dueAt })
  rescueAt(tables, deadline)
  return true
}

/** Tells the workers of all task lists, which share their limits, that one of those has more room. */
export const announceVacancy = (tables: Tables, at: number): void =>
  tables.notify({ _tag: "TaskQueued", taskList: undefined, at })

/** Does what `EndTrial` says. */
export const endTrial = (tables: Tables, { at, id, key, token }: EndTrial): boolean => {
  const task = tables.task(key, id)
  if (task?.claim?.token !== token || task.limit === null) return false
  tables.endTrial(task)
  announceVacancy(tables, at)
  return true
}
