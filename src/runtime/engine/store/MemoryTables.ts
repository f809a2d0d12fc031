import type * as Clock from "effect/Clock"
import * as Predicate from "effect/Predicate"
import type { Mutable } from "effect/Types"
import { TimeQueue } from "../../../internal/TimeQueue.ts"
import type { Labels } from "../../model/labels.ts"
import type { RunState, Tables, TaskState } from "./Tables.ts"
import { type EndingKey, type EndingRow, nameOfEnding, type StoredHook } from "./hooks.ts"
import { MemoryFeeds } from "./MemoryFeeds.ts"
import { MemoryHooks } from "./MemoryHooks.ts"
import { MemoryLines } from "./MemoryLines.ts"
import { MemoryQueues } from "./MemoryQueues.ts"
import { MemoryReceipts } from "./MemoryReceipts.ts"
import type { Notice } from "./notices.ts"
import { isInForce, nameOfTarget, type PauseRow, pausesOver } from "./pauses.ts"
import type { NewReceipt, ReceiptKey, ReceiptStatus } from "./receipts.ts"
import { keptUntil } from "./retention.ts"
import {
  type EntryKey,
  type EntryRow,
  type InboxRow,
  type MessageRow,
  type RunRow,
  type TallyRow,
  type TaskRow,
  type WorkerRow
} from "./Store.ts"
import {
  type BeginPause,
  type EndPause,
  type Follow,
  type NewMessage,
  recordLife,
  type SaveWorker,
  type WakeParked
} from "./writes.ts"

/** A run with all its rows except its tasks, which may outlast the run. */
export interface RunRecord {
  readonly state: RunState
  readonly history: Map<number, string>
  readonly children: Set<RunState>
  readonly inbox: Map<number, InboxRow & MessageRow>
  /** The run's entries, by kind and name. */
  entries?: Map<string, EntryRow>
  followers?: Map<string, Follow>
  keptEvents?: Map<number, string>
}

/** Drops the events before a position, and the events kept earlier, unless a follower has yet to read them. */
const dropEvents = (record: RunRecord, before: number, at: number): void => {
  const { followers, history } = record
  const following = [...(followers?.values() ?? [])].filter(({ until }) => until! > at)
  const needed = Math.min(...following.map(({ position }) => position))
  const dropped = [...history].filter(([position]) => position > 0 && position < before)
  for (const [position] of dropped) history.delete(position)
  record.keptEvents = new Map([...(record.keptEvents ?? []), ...dropped].filter(([position]) => position >= needed))
}

/** The rows of the memory store, and their indexes. */
export class MemoryTables implements Tables {
  readonly records = new Map<string, RunRecord>()
  readonly workers = new Map<string, Omit<WorkerRow, "alive"> & { readonly leaseEndsAt: number }>()
  readonly tallies = new Map<string, TallyRow>()
  /** The pauses, by `nameOfTarget`. */
  readonly pauses = new Map<string, PauseRow>()
  readonly heldTasks = new Set<TaskRow>()
  /** The queued tasks that are pinned. */
  readonly pinnedTasks = new Set<TaskRow>()
  readonly feeds = new MemoryFeeds()
  readonly hooks = new MemoryHooks()
  readonly lines = new MemoryLines()
  readonly queues = new MemoryQueues()
  /** The notices of the batch that is being applied. */
  readonly notices: Array<Notice> = []
  readonly runDeadlines = new TimeQueue<RunState>()
  readonly keptRuns = new TimeQueue<RunState>()
  /** The deadlines of the tasks that have no worker. */
  readonly taskDeadlines = new TimeQueue<TaskRow>()
  /** By the name of a `key` entry: the keys of the runs that have that entry. */
  readonly runsByKeyEntry = new Map<string, ReadonlyArray<string>>()
  /** The released entries, by kind. Each item is a run key, a space and the entry's name. */
  readonly #released = new Map<EntryRow["kind"], TimeQueue<string>>()
  readonly #receipts = new MemoryReceipts()
  readonly #ids = new Map<string, RunState>()
  readonly #tasks = new Map<string, Map<number, Mutable<TaskRow>>>()
  readonly #clock: Clock.Clock

  constructor(clock: Clock.Clock) {
    this.#clock = clock
  }

  get taskLists(): Array<string> {
    return [...new Set([...this.queues.taskLists, ...Array.from(this.heldTasks, ({ taskList }) => taskList)])]
  }

  worker(id: string): WorkerRow | null {
    const record = this.workers.get(id)
    if (record === undefined) return null
    const { leaseEndsAt, ...row } = record
    return { ...row, alive: leaseEndsAt > this.#clock.currentTimeMillisUnsafe() }
  }

  run(key: string): RunState | undefined {
    return this.records.get(key)?.state
  }

  runWithId(id: string): RunState | undefined {
    return this.#ids.get(id)
  }

  addRun(state: RunState): void {
    this.records.set(state.row.key, { state, history: new Map(), children: new Set(), inbox: new Map() })
    this.#ids.set(state.row.id, state)
    if (state.row.parent?.attached) this.records.get(state.row.parent.key)!.children.add(state)
    this.saveRun(state)
  }

  saveRun(run: RunState): void {
    this.queues.indexRun(run)
    if (run.row.retention) this.keptRuns.set(run, keptUntil(run.row))
    this.runDeadlines.set(run, run.row.endedAt === null ? run.row.deadline : null)
  }

  reviseRun(run: RunState, changes: Partial<RunRow>): void {
    this.#ids.delete(run.row.id)
    run.row = { ...run.row, ...changes }
    this.#ids.set(run.row.id, run)
    this.saveRun(run)
  }

  failureChanged(): void {}

  orphanChildren({ row }: RunState): void {
    for (const child of this.records.get(row.key)!.children) {
      if (child.row.endedAt === null && child.row.parent!.attached)
        this.reviseRun(child, { deadline: row.endedAt, isOrphaned: true })
    }
  }

  removeRun({ row }: RunState): void {
    for (const entry of this.records.get(row.key)!.entries?.values() ?? []) this.#removeEntry(row.key, entry)
    this.keptRuns.set(this.run(row.key)!, null)
    this.records.delete(row.key)
    this.#ids.delete(row.id)
    this.feeds.logs.delete(row.key)
    this.hooks.eraseOutcomes(row.key)
  }

  addEvent({ row }: RunState, position: number, event: string): void {
    this.records.get(row.key)!.history.set(position, event)
  }

  replaceStart(run: RunState, event: string): void {
    this.addEvent(run, 0, event)
    for (const name in this.labelsOf(run)) this.removeEntry(run, { kind: "label", name })
  }

  forgetEvents({ events, row }: RunState, at: number): void {
    const record = this.records.get(row.key)!
    dropEvents(record, events - 1, at)
    record.children.clear()
  }

  hasEntry({ row }: RunState, { kind, name }: EntryKey): boolean {
    return this.records.get(row.key)!.entries?.has(`${kind} ${name}`) ?? false
  }

  saveEntry({ row }: RunState, entry: EntryRow): void {
    const [entries, name] = [(this.records.get(row.key)!.entries ??= new Map()), `${entry.kind} ${entry.name}`]
    if (entry.kind === "answer" && entries.has(name)) return
    if (entry.kind === "key" && !entries.has(name))
      this.runsByKeyEntry.set(entry.name, [...(this.runsByKeyEntry.get(entry.name) ?? []), row.key])
    entries.set(name, entry)
    if (Predicate.isNumber(entry.releasedAt)) this.#noteReleased(row.key, entry, entry.releasedAt)
  }

  releaseEntry({ row }: RunState, { kind, name }: EntryKey, at: number): void {
    const { entries } = this.records.get(row.key)!
    const entry = entries?.get(`${kind} ${name}`)
    if (entry === undefined || Predicate.isNumber(entry.releasedAt)) return
    entries!.set(`${kind} ${name}`, { ...entry, releasedAt: at })
    this.#noteReleased(row.key, entry, at)
  }

  removeEntry(run: RunState, entry: EntryKey): void {
    if (this.hasEntry(run, entry)) this.#removeEntry(run.row.key, entry)
  }

  /** Implements `Store.removeEntries`. */
  removeEntries(kind: EntryRow["kind"], releasedBy: number, limit: number): number {
    const due = this.#released.get(kind)?.due(releasedBy, limit) ?? []
    for (const entry of due) {
      const space = entry.indexOf(" ")
      this.#removeEntry(entry.slice(0, space), { kind, name: entry.slice(space + 1) })
    }
    return due.length
  }

  activeHooks(): ReadonlyArray<StoredHook> {
    return this.hooks.active
  }

  labelsOf({ row }: RunState): Labels {
    const entries = [...(this.records.get(row.key)!.entries?.values() ?? [])]
    return Object.fromEntries(entries.flatMap(({ kind, name, value }) => (kind === "label" ? [[name, value]] : [])))
  }

  addEnding(ending: EndingRow): void {
    this.hooks.endings.set(nameOfEnding(ending), ending)
  }

  takeEnding(ending: EndingKey): boolean {
    return this.hooks.endings.delete(nameOfEnding(ending))
  }

  receiptStatus(receipt: ReceiptKey): ReceiptStatus {
    return this.#receipts.status(receipt)
  }

  removeSender(sender: string): void {
    this.#receipts.remove(sender)
  }

  addReceipt(receipt: NewReceipt): void {
    this.#receipts.add(receipt)
  }

  saveFollower(write: Follow): void {
    const record = this.records.get(write.key)!
    const followers = (record.followers ??= new Map())
    if (write.until === null) followers.delete(write.follower)
    else followers.set(write.follower, write)
    dropEvents(record, 0, write.at)
  }

  addMessage({ row }: RunState, number: number, { message, signal }: NewMessage): void {
    this.records.get(row.key)!.inbox.set(number, { number, bytes: message.length, signal: signal ?? null, message })
  }

  removeMessages({ row }: RunState, numbers?: ReadonlyArray<number>): void {
    const { inbox } = this.records.get(row.key)!
    for (const number of numbers ?? inbox.keys()) inbox.delete(number)
  }

  task(run: string, id: number): Mutable<TaskRow> | undefined {
    return this.#tasks.get(run)?.get(id)
  }

  tasks(run: string): Iterable<Mutable<TaskRow>> {
    return this.#tasks.get(run)?.values() ?? []
  }

  addTask(task: TaskRow): void {
    const tasks = this.#tasks.get(task.run) ?? new Map<number, Mutable<TaskRow>>()
    this.#tasks.set(task.run, tasks.set(task.id, { ...task }))
    this.saveTask(task)
  }

  saveTask({ id, run }: TaskState): void {
    this.#index(this.task(run, id)!, true)
  }

  endTrial(task: TaskState): void {
    this.saveTask(Object.assign(task, { limit: { ...task.limit!, suspects: null } }))
  }

  removeTask(run: string, id: number): void {
    const task = this.task(run, id)
    if (task === undefined) return
    const tasks = this.#tasks.get(run)!
    if (tasks.delete(id) && tasks.size === 0) this.#tasks.delete(run)
    this.#index(task, false)
  }

  saveWorker({ id, info, lease, tallies, taskList }: SaveWorker): void {
    const lastSeenAt = this.#clock.currentTimeMillisUnsafe()
    this.workers.set(id, { id, taskList, info, lastSeenAt, leaseEndsAt: lastSeenAt + (lease ?? Infinity) })
    for (const tally of tallies) this.tallies.set(`${id}/${tally.minute}`, { ...tally, worker: id })
    for (const [name, { minute }] of this.tallies) if (minute < lastSeenAt - recordLife) this.tallies.delete(name)
  }

  wakeParked({ at, taskList }: WakeParked): void {
    const parked = this.queues.runs(taskList, Infinity).filter(({ row }) => row.status === "parked")
    for (const run of parked) this.saveRun(Object.assign(run, { wakeAt: at }))
    for (const [id, { leaseEndsAt }] of this.workers) if (leaseEndsAt < at - recordLife) this.workers.delete(id)
  }

  savePause(write: BeginPause | EndPause): void {
    const { pause } = write
    const target = nameOfTarget(pause)
    const stored = this.pauses.get(target)
    if (write._tag === "BeginPause") {
      if (stored === undefined || (!isInForce(stored) && stored.id !== pause.id)) this.pauses.set(target, pause)
      return
    }
    if (stored?.id === pause.id && isInForce(stored)) this.pauses.set(target, { ...stored, endedAt: write.at })
    for (const task of this.queues.tasks(pause.taskList, write.at)) {
      const deadline = write.at + (task.startWithin ?? Infinity)
      if (pausesOver([pause], task).length > 0 && deadline < (task.deadline ?? -Infinity))
        this.saveTask(Object.assign(task, { deadline }))
    }
  }

  notify(notice: Notice): void {
    this.notices.push(notice)
  }

  #noteReleased(run: string, { kind, name }: EntryKey, at: number): void {
    if (!this.#released.has(kind)) this.#released.set(kind, new TimeQueue())
    this.#released.get(kind)!.set(`${run} ${name}`, at)
  }

  #removeEntry(run: string, { kind, name }: EntryKey): void {
    this.records.get(run)!.entries!.delete(`${kind} ${name}`)
    this.#released.get(kind)?.set(`${run} ${name}`, null)
    if (kind !== "key") return
    const others = this.runsByKeyEntry.get(name)!.filter((key) => key !== run)
    if (others.length === 0) this.runsByKeyEntry.delete(name)
    else this.runsByKeyEntry.set(name, others)
  }

  #index(task: Mutable<TaskRow>, exists: boolean): void {
    const isQueued = exists && task.claim === null
    this.queues.indexTask(task, exists)
    if (isQueued && task.pin !== null) this.pinnedTasks.add(task)
    else this.pinnedTasks.delete(task)
    this.taskDeadlines.set(task, isQueued ? task.deadline : null)
    if (exists && !isQueued) this.heldTasks.add(task)
    else this.heldTasks.delete(task)
  }
}
