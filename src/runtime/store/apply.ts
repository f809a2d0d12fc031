// What each write does, once for every store. A store supplies the rows that a batch names, and keeps what changes.
import type { Mutable } from "effect/Types"
import type { Hold, RunRow, TaskRow } from "./Store.ts"
import type { AdvanceRun, CreateRun, Ending, SaveWorker, WakeParked, Write } from "./writes.ts"

/** A run's row, with what is kept to check its writes. */
export interface RunState {
  row: RunRow
  hold: Hold | null
  wakeAt: number | null
  /** How many events it has, how many messages have been posted to it, and how many of those it has read. */
  events: number
  posted: number
  read: number
}

/** The part of a task that a write may look at or change. */
export type TaskState = Mutable<Pick<TaskRow, "run" | "id" | "hold" | "deadline" | "cancelled" | "progress">>

/** The rows of a store, as a batch of writes sees them. */
export interface Tables {
  run(key: string): RunState | undefined
  runWithId(id: string): RunState | undefined
  addRun(run: RunState): void
  saveRun(run: RunState): void
  renameRun(run: RunState, id: string): void
  /** With its history, messages and tasks. */
  removeRun(run: RunState): void
  addEvent(run: RunState, position: number, event: string): void
  addMessage(run: RunState, number: number, message: string): void
  /** Up to `run.read`. */
  removeMessages(run: RunState): void
  task(run: string, id: number): TaskState | undefined
  tasks(run: string): Iterable<TaskState>
  addTask(task: TaskRow): void
  saveTask(task: TaskState): void
  removeTask(run: string, id: number): void
  saveWorker(write: SaveWorker): void
  wakeParked(write: WakeParked): void
}

const markRead = (tables: Tables, run: RunState, read: number): void => {
  if (read <= run.read) return
  run.read = read
  tables.removeMessages(run)
}

const post = (tables: Tables, run: RunState, message: string, at: number): boolean => {
  if (run.row.endedAt !== null) return false
  tables.addMessage(run, ++run.posted, message)
  run.wakeAt = Math.min(run.wakeAt ?? at, at)
  tables.saveRun(run)
  return true
}

const cancel = (tables: Tables, task: TaskState | undefined, at: number): void => {
  if (task === undefined) return
  task.cancelled = true
  if (task.hold === null) task.deadline = at
  tables.saveTask(task)
}

const end = (tables: Tables, run: RunState, { outcome, status }: Ending, at: number): void => {
  run.row = { ...run.row, status, endedAt: at, detail: outcome }
  run.wakeAt = null
  markRead(tables, run, run.posted)
}

const create = (tables: Tables, { event, hold, replaces, run: row, wakeAt }: CreateRun): boolean => {
  if (tables.run(row.key) !== undefined) return true
  const old = tables.runWithId(row.id)
  if (old !== undefined) {
    if (old.row.key !== replaces || old.row.endedAt === null) return false
    tables.renameRun(old, `${row.id}~${replaces}`)
  }
  const run: RunState = { row, hold, wakeAt, events: 1, posted: 0, read: 0 }
  tables.addRun(run)
  tables.addEvent(run, 0, event)
  return true
}

const advance = (tables: Tables, run: RunState, write: AdvanceRun): boolean => {
  const { at, ending, key, parked } = write
  if (run.hold?.token !== write.token) return false
  if (run.events !== write.position || run.row.endedAt !== null) {
    const isRepeat = run.events === write.position + write.events.length
    return isRepeat && (run.row.endedAt !== null) === (ending !== null)
  }
  if (ending !== null && write.read < run.posted) return false
  for (const event of write.events) tables.addEvent(run, run.events++, event)
  markRead(tables, run, write.read)
  for (const id of write.removeTasks) tables.removeTask(key, id)
  for (const id of write.cancelTasks) cancel(tables, tables.task(key, id), at)
  for (const task of write.addTasks) tables.addTask(task)
  run.row = { ...run.row, status: parked === null ? "running" : "parked", detail: parked }
  run.wakeAt = run.read < run.posted && parked === null ? at : write.wakeAt
  if (write.release) run.hold = null
  if (ending !== null) end(tables, run, ending, at)
  tables.saveRun(run)
  return true
}

/** Applies a write, and says whether it was accepted. */
export const apply = (tables: Tables, write: Write): boolean => {
  if (write._tag === "CreateRun") return create(tables, write)
  if (write._tag === "SaveWorker" || write._tag === "WakeParked") {
    if (write._tag === "SaveWorker") tables.saveWorker(write)
    else tables.wakeParked(write)
    return true
  }
  const run = tables.run(write.key)
  if (run === undefined) return false
  switch (write._tag) {
    case "AdvanceRun":
      return advance(tables, run, write)
    case "Post":
      return post(tables, run, write.message, write.at)
    case "EndRun":
      if (run.row.endedAt !== null) return run.row.endedAt === write.at && run.row.detail === write.ending.outcome
      for (const task of tables.tasks(write.key)) cancel(tables, task, write.at)
      run.hold = null
      end(tables, run, write.ending, write.at)
      tables.saveRun(run)
      return true
    case "PurgeRun":
      if (run.row.endedAt !== null) tables.removeRun(run)
      return run.row.endedAt !== null
    case "Beat": {
      const task = tables.task(write.key, write.id)
      if (task?.hold?.token !== write.token) return false
      tables.saveTask(Object.assign(task, { progress: write.progress, deadline: write.deadline }))
      return true
    }
    case "EndTask": {
      const task = tables.task(write.key, write.id)
      if (task === undefined || (task.hold?.token ?? null) !== write.token) return false
      if (write.seen !== null && write.seen.progress !== task.progress) return false
      tables.removeTask(write.key, write.id)
      post(tables, run, write.message, write.at)
      return true
    }
  }
}
