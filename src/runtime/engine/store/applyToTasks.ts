// The part of `apply` that changes tasks.
import type { TaskRow } from "./Store.ts"
import { rescueAt, type Tables, type TaskState } from "./Tables.ts"
import type { Beat, DeferTask, EndTrial } from "./writes.ts"

/** Stores a task, and notifies the workers unless the task is already claimed. */
export const addTask = (tables: Tables, task: TaskRow, at: number): void => {
  tables.addTask(task)
  if (task.claim !== null) return
  const { dueAt, fairness, priority, taskList } = task
  tables.notify({ _tag: "TaskQueued", taskList, at: dueAt, rank: { priority, fairness } })
  // A pinned task is checked at once, because its worker may be gone.
  rescueAt(tables, task.pin === null ? task.deadline : at)
}

/** Cancels a task. A rescuer then ends the task if it is queued, or interrupts its attempt if it is running. */
export const cancel = (tables: Tables, task: TaskState | undefined, at: number): void => {
  if (task === undefined) return
  task.cancelled = true
  if (task.claim === null) task.deadline = at
  tables.saveTask(task)
  rescueAt(tables, at)
}

/** Applies a `Beat`. */
export const beat = (tables: Tables, { deadline, id, key, progress, token }: Beat): boolean => {
  const task = tables.task(key, id)
  if (task?.claim?.token !== token) return false
  tables.saveTask(Object.assign(task, { progress, deadline }))
  return true
}

/** Applies a `DeferTask`. */
export const defer = (tables: Tables, { deadline, from, id, key }: DeferTask): boolean => {
  const task = tables.task(key, id)
  if (task?.claim !== null || task.cancelled || task.deadline !== from) return false
  tables.saveTask(Object.assign(task, { deadline }))
  tables.notify({ _tag: "TaskQueued", taskList: undefined, at: task.dueAt })
  rescueAt(tables, deadline)
  return true
}

/** Notifies the workers of all task lists that a limit has a vacancy, because limits span task lists. */
export const announceVacancy = (tables: Tables, at: number): void =>
  tables.notify({ _tag: "TaskQueued", taskList: undefined, at })

/** Applies an `EndTrial`. */
export const endTrial = (tables: Tables, { at, id, key, token }: EndTrial): boolean => {
  const task = tables.task(key, id)
  if (task?.claim?.token !== token || task.limit === null) return false
  tables.endTrial(task)
  announceVacancy(tables, at)
  return true
}
