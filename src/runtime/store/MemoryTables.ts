import type * as Clock from "effect/Clock"
import type { Mutable } from "effect/Types"
import { Agenda } from "../internal/Agenda.ts"
import type { Hold, RunRow, TaskRow, WorkerRow } from "./Store.ts"
import type { AdvanceRun, CreateRun, Ending, Write } from "./writes.ts"

/** A run with all that belongs to it. */
export interface RunRecord {
  row: RunRow
  hold: Hold | null
  wakeAt: number | null
  read: number
  inbox: Array<string>
  readonly history: Array<string>
  readonly tasks: Map<number, Mutable<TaskRow>>
}

const entryOf = <A>(agendas: Map<string, Agenda<A>>, key: string): Agenda<A> =>
  agendas.get(key) ?? agendas.set(key, new Agenda()).get(key)!

/** The rows of the memory store, their indexes, and the writes that change them. */
export class MemoryTables {
  readonly runs = new Map<string, RunRecord>()
  readonly ids = new Map<string, RunRecord>()
  readonly workers = new Map<string, Omit<WorkerRow, "alive"> & { readonly leaseEndsAt: number }>()
  readonly heldTasks = new Set<TaskRow>()
  readonly runDeadlines = new Agenda<RunRecord>()
  readonly taskDeadlines = new Agenda<TaskRow>()
  readonly #dueRuns = new Map<string, Agenda<RunRecord>>()
  readonly #dueTasks = new Map<string, Agenda<Mutable<TaskRow>>>()
  readonly #clock: Clock.Clock

  constructor(clock: Clock.Clock) {
    this.#clock = clock
  }

  dueRuns(taskList: string): Agenda<RunRecord> {
    return entryOf(this.#dueRuns, taskList)
  }

  dueTasks(taskList: string): Agenda<Mutable<TaskRow>> {
    return entryOf(this.#dueTasks, taskList)
  }

  worker(id: string): WorkerRow | null {
    const record = this.workers.get(id)
    if (record === undefined) return null
    const { leaseEndsAt, ...row } = record
    return { ...row, alive: leaseEndsAt > this.#clock.currentTimeMillisUnsafe() }
  }

  wake(run: RunRecord, at: number | null): void {
    run.wakeAt = at
    this.dueRuns(run.row.taskList).set(run, at)
  }

  /** Brings the indexes up to date with a task that has changed or gone. */
  index(task: TaskRow, exists = true): void {
    this.dueTasks(task.taskList).set(task, exists && task.hold === null && !task.cancelled ? task.dueAt : null)
    this.taskDeadlines.set(task, exists ? task.deadline : null)
    if (exists && task.hold !== null) this.heldTasks.add(task)
    else this.heldTasks.delete(task)
  }

  /** Says whether the write was accepted. */
  apply(write: Write): boolean {
    if (write._tag === "CreateRun") return this.#create(write)
    if (write._tag === "SaveWorker") {
      const { id, info, lease, taskList } = write
      const lastSeenAt = this.#clock.currentTimeMillisUnsafe()
      this.workers.set(id, { id, taskList, info, lastSeenAt, leaseEndsAt: lastSeenAt + (lease ?? Infinity) })
      return true
    }
    if (write._tag === "WakeParked") {
      const parked = this.dueRuns(write.taskList).due(Infinity, Infinity, (run) => run.row.status === "parked")
      for (const run of parked) this.wake(run, write.at)
      return true
    }
    const run = this.runs.get("key" in write ? write.key : write.run)
    if (run === undefined) return false
    switch (write._tag) {
      case "AdvanceRun":
        return this.#advance(run, write)
      case "Post":
        return this.#post(run, write.message, write.at)
      case "EndRun":
        if (run.row.endedAt !== null) return false
        for (const task of run.tasks.values()) this.#cancel(task, write.at)
        run.hold = null
        this.#end(run, write.ending, write.at)
        return true
      case "Beat": {
        const task = run.tasks.get(write.id)
        if (task?.hold?.token !== write.token) return false
        this.index(Object.assign(task, { progress: write.progress, deadline: write.deadline }))
        return true
      }
      case "EndTask": {
        const task = run.tasks.get(write.id)
        if (task === undefined || (task.hold?.token ?? null) !== write.token) return false
        if (write.seen !== null && write.seen.progress !== task.progress) return false
        this.#remove(run, write.id)
        this.#post(run, write.message, write.at)
        return true
      }
    }
  }

  #create({ event, hold, replaces, run: row, wakeAt }: CreateRun): boolean {
    if (this.runs.has(row.key)) return true
    const old = this.ids.get(row.id)
    if (old !== undefined) {
      if (old.row.key !== replaces || old.row.endedAt === null) return false
      old.row = { ...old.row, id: `${row.id}~${replaces}` }
      this.ids.set(old.row.id, old)
    }
    const run: RunRecord = { row, hold, wakeAt, read: 0, inbox: [], history: [event], tasks: new Map() }
    this.runs.set(row.key, run)
    this.ids.set(row.id, run)
    this.runDeadlines.set(run, row.deadline)
    this.wake(run, wakeAt)
    return true
  }

  #advance(run: RunRecord, write: AdvanceRun): boolean {
    if (run.hold?.token !== write.token) return false
    if (run.history.length !== write.position || run.row.endedAt !== null) {
      const isRepeat = run.history.length === write.position + write.events.length
      return isRepeat && (run.row.endedAt !== null) === (write.ending !== null)
    }
    if (write.ending !== null && write.read < run.read + run.inbox.length) return false
    for (const event of write.events) run.history.push(event)
    run.inbox.splice(0, write.read - run.read)
    run.read = Math.max(run.read, write.read)
    for (const id of write.removeTasks) this.#remove(run, id)
    for (const id of write.cancelTasks) this.#cancel(run.tasks.get(id), write.at)
    for (const task of write.addTasks) this.index(run.tasks.set(task.id, { ...task }).get(task.id)!)
    run.row = { ...run.row, status: write.parked === null ? "running" : "parked", detail: write.parked }
    this.wake(run, run.inbox.length > 0 && write.parked === null ? write.at : write.wakeAt)
    if (write.release) run.hold = null
    if (write.ending !== null) this.#end(run, write.ending, write.at)
    return true
  }

  #post(run: RunRecord, message: string, at: number): boolean {
    if (run.row.endedAt !== null) return false
    run.inbox.push(message)
    this.wake(run, Math.min(run.wakeAt ?? at, at))
    return true
  }

  #end(run: RunRecord, { outcome, status }: Ending, at: number): void {
    run.row = { ...run.row, status, endedAt: at, detail: outcome }
    run.inbox = []
    this.runDeadlines.set(run, null)
    this.wake(run, null)
  }

  #cancel(task: Mutable<TaskRow> | undefined, at: number): void {
    if (task === undefined) return
    task.cancelled = true
    if (task.hold === null) task.deadline = at
    this.index(task)
  }

  #remove(run: RunRecord, id: number): void {
    const task = run.tasks.get(id)
    if (task !== undefined && run.tasks.delete(id)) this.index(task, false)
  }
}
