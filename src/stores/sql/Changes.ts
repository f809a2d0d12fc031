import type { RunState, Tables, TaskState } from "../../runtime/engine/store/Tables.ts"
import type { EndingKey, EndingRow, StoredHook } from "../../runtime/engine/store/hooks.ts"
import type { Notice } from "../../runtime/engine/store/notices.ts"
import {
  type LimitedQueue,
  limitedQueueOf,
  type Queue,
  queueOfRun,
  queueOfTask
} from "../../runtime/engine/store/queues.ts"
import type { NewReceipt, ReceiptKey, ReceiptStatus } from "../../runtime/engine/store/receipts.ts"
import type { EntryKey, EntryRow, RunRow, TaskRow } from "../../runtime/engine/store/Store.ts"
import type {
  BeginPause,
  EndPause,
  Follow,
  NewMessage,
  SaveWorker,
  WakeParked
} from "../../runtime/engine/store/writes.ts"
import type { Labels } from "../../runtime/model/labels.ts"
import { FeedChanges } from "./feeds.ts"
import { HookChanges } from "./hooks.ts"
import { storedLimitName } from "./limits.ts"
import { LineChanges } from "./lines.ts"
import { ReceiptChanges, type ReceiptRecord } from "./receipts.ts"
import type { Numbered } from "./tables.ts"

const taskKey = (run: string, id: number): string => `${run}/${id}`

/** Identifies an entry across all runs. */
export type RunEntryKey = EntryKey & { readonly run: string }

const entryKey = (run: string, { kind, name }: EntryKey): string => `${run} ${kind} ${name}`

/** The rows that a batch has locked, and what its writes do to them. */
export class Changes implements Tables {
  readonly newRuns = new Set<RunState>()
  readonly savedRuns = new Set<RunState>()
  readonly runsWithNewFailure = new Set<RunState>()
  readonly revisedRuns = new Set<RunState>()
  /** The new first event of each run whose start has been replaced. */
  readonly replacedStarts = new Map<RunState, string>()
  readonly endedParents: Array<RunState> = []
  readonly truncatedHistories: Array<readonly [run: string, before: number, at: number]> = []
  readonly entries = new Map<string, EntryRow & { readonly run: string }>()
  readonly removedEntries: Array<RunEntryKey> = []
  readonly releasedEntries: Array<RunEntryKey & { readonly releasedAt: number }> = []
  /** Absent unless the batch has asked about a receipt. */
  readonly receipts: ReceiptChanges | undefined
  readonly hooks: HookChanges
  feeds = new FeedChanges()
  readonly lines: LineChanges
  readonly followers: Array<Follow> = []
  readonly removedRuns = new Set<RunState>()
  readonly readMessages: Array<Numbered> = []
  readonly emptiedInboxes: Array<RunState> = []
  readonly events: Array<Numbered & { readonly event: string }> = []
  readonly messages: Array<Numbered & NewMessage> = []
  readonly newTasks = new Map<string, TaskRow>()
  readonly savedTasks = new Set<TaskState>()
  readonly endedTrials: Array<TaskState> = []
  readonly removedTasks: Array<Pick<TaskRow, "run" | "id">> = []
  /** The queues that have been given work, by id. */
  readonly queues = new Map<string, Queue>()
  readonly limitedQueues = new Map<string, LimitedQueue & { readonly fairness: number }>()
  readonly limits = new Set<string>()
  readonly workers = new Map<string, SaveWorker>()
  readonly parkedToWake: Array<WakeParked> = []
  readonly pauses: Array<BeginPause | EndPause> = []
  readonly notices: Array<Notice> = []
  /** Each run as it was read, before any write changed it. */
  readonly #before = new Map<RunState, RunState>()
  readonly #byKey = new Map<string, RunState>()
  readonly #byId = new Map<string, RunState>()
  readonly #tasks = new Map<string, TaskState>()

  /** The entries that the batch has asked about and that exist in the store. */
  readonly #storedEntries: ReadonlySet<string>

  constructor(
    runs: ReadonlyArray<RunState>,
    tasks: ReadonlyArray<TaskState>,
    entries: ReadonlyArray<RunEntryKey> = [],
    receipts: ReadonlyArray<ReceiptRecord> = [],
    hooks = new HookChanges(),
    lines = LineChanges.of(runs)
  ) {
    this.lines = lines
    this.hooks = hooks
    this.receipts = receipts.length === 0 ? undefined : new ReceiptChanges(receipts)
    this.#storedEntries = new Set(entries.map(({ run, ...entry }) => entryKey(run, entry)))
    for (const run of runs) {
      this.#index(run)
      this.#before.set(run, { ...run })
    }
    for (const task of tasks) this.#tasks.set(taskKey(task.run, task.id), task)
  }

  /**
   * Whether only the length of a run's history has changed. Storing that one column touches no index. An owner's first
   * write does more, because it takes the run out of the queue of new runs.
   */
  hasOnlyGrown(run: RunState): boolean {
    const before = this.#before.get(run)!
    if (before.events === 1) return false
    let field: keyof RunState
    for (field in run) if (field !== "events" && run[field] !== before[field]) return false
    return true
  }

  run(key: string): RunState | undefined {
    return this.#byKey.get(key)
  }

  runWithId(id: string): RunState | undefined {
    return this.#byId.get(id)
  }

  addRun(run: RunState): void {
    this.#index(run)
    this.newRuns.add(run)
    this.#addQueue(queueOfRun(run.row))
  }

  saveRun(run: RunState): void {
    if (!this.newRuns.has(run)) this.savedRuns.add(run)
  }

  reviseRun(run: RunState, changes: Partial<RunRow>): void {
    this.#byId.delete(run.row.id)
    run.row = { ...run.row, ...changes }
    this.#index(run)
    this.revisedRuns.add(run)
  }

  failureChanged(run: RunState): void {
    this.runsWithNewFailure.add(run)
  }

  orphanChildren(run: RunState): void {
    this.endedParents.push(run)
  }

  removeRun(run: RunState): void {
    this.#byKey.delete(run.row.key)
    this.#byId.delete(run.row.id)
    if (!this.newRuns.delete(run)) this.savedRuns.delete(run)
    this.removedRuns.add(run)
  }

  addEvent(run: RunState, position: number, event: string): void {
    this.events.push({ run: run.row.key, number: position, event })
  }

  replaceStart(run: RunState, event: string): void {
    this.replacedStarts.set(run, event)
    this.#addQueue(queueOfRun(run.row))
    for (const name in this.labelsOf(run)) this.entries.delete(entryKey(run.row.key, { kind: "label", name }))
    this.hooks.labels.delete(run.row.key)
  }

  forgetEvents(run: RunState, at: number): void {
    this.truncatedHistories.push([run.row.key, run.events - 1, at])
  }

  hasEntry({ row }: RunState, entry: EntryRow): boolean {
    const name = entryKey(row.key, entry)
    return this.#storedEntries.has(name) || this.entries.has(name)
  }

  saveEntry({ row }: RunState, entry: EntryRow): void {
    const name = entryKey(row.key, entry)
    if (entry.kind !== "answer" || !this.entries.has(name)) this.entries.set(name, { ...entry, run: row.key })
  }

  releaseEntry({ row }: RunState, entry: EntryKey, releasedAt: number): void {
    const name = entryKey(row.key, entry)
    const added = this.entries.get(name)
    if (added) this.entries.set(name, { ...added, releasedAt: added.releasedAt ?? releasedAt })
    else this.releasedEntries.push({ ...entry, run: row.key, releasedAt })
  }

  removeEntry({ row }: RunState, { kind, name }: EntryKey): void {
    this.removedEntries.push({ run: row.key, kind, name })
  }

  activeHooks(): ReadonlyArray<StoredHook> {
    return this.hooks.active
  }

  labelsOf({ row }: RunState): Labels {
    const added = [...this.entries.values()].filter(({ kind, run }) => kind === "label" && run === row.key)
    const all = [...(this.hooks.labels.get(row.key) ?? []), ...added]
    return Object.fromEntries(all.map(({ name, value }) => [name, value]))
  }

  addEnding(ending: EndingRow): void {
    this.hooks.added.push(ending)
  }

  takeEnding(ending: EndingKey): boolean {
    return this.hooks.take(ending)
  }

  receiptStatus(receipt: ReceiptKey): ReceiptStatus {
    return this.receipts!.status(receipt)
  }

  removeSender(sender: string): void {
    this.receipts!.remove(sender)
  }

  addReceipt(receipt: NewReceipt): void {
    this.receipts!.add(receipt)
  }

  saveFollower(write: Follow): void {
    this.followers.push(write)
  }

  addMessage(run: RunState, number: number, { message, signal }: NewMessage): void {
    this.messages.push({ run: run.row.key, number, message, signal })
  }

  removeMessages(run: RunState, numbers?: ReadonlyArray<number>): void {
    if (numbers === undefined) this.emptiedInboxes.push(run)
    else for (const number of numbers) this.readMessages.push({ run: run.row.key, number })
  }

  task(run: string, id: number): TaskState | undefined {
    return this.#tasks.get(taskKey(run, id))
  }

  tasks(run: string): Iterable<TaskState> {
    return [...this.#tasks.values()].filter((task) => task.run === run)
  }

  addTask(task: TaskRow): void {
    const own = { ...task, limit: task.limit && { ...task.limit, name: storedLimitName(task.limit.name) } }
    this.#tasks.set(taskKey(task.run, task.id), own)
    this.newTasks.set(taskKey(task.run, task.id), own)
    this.#noteLimit(own)
    if (own.claim !== null) return
    this.#addQueue(queueOfTask(own))
    const limited = limitedQueueOf(own)
    if (limited !== undefined) this.limitedQueues.set(limited.id, { ...limited, fairness: own.fairness })
  }

  saveTask(task: TaskState): void {
    if (!this.newTasks.has(taskKey(task.run, task.id))) this.savedTasks.add(task)
    if (task.claim === null) this.#noteLimit(task)
  }

  endTrial(task: TaskState): void {
    this.endedTrials.push(task)
    this.#noteLimit(task)
  }

  removeTask(run: string, id: number): void {
    this.#noteLimit(this.task(run, id))
    this.#tasks.delete(taskKey(run, id))
    if (!this.newTasks.delete(taskKey(run, id))) this.removedTasks.push({ run, id })
  }

  saveWorker(write: SaveWorker): void {
    this.workers.set(write.id, write)
  }

  wakeParked(write: WakeParked): void {
    this.parkedToWake.push(write)
  }

  savePause(write: BeginPause | EndPause): void {
    this.pauses.push(write)
  }

  /** Many starts give the same notice, which is kept once. */
  notify(notice: Notice): void {
    const last = this.notices.at(-1)
    if (notice._tag === "RunQueued" && last?._tag === "RunQueued")
      if (last.taskList === notice.taskList && last.at === notice.at) return
    this.notices.push(notice)
  }

  #addQueue(queue: Queue): void {
    this.queues.set(queue.id, queue)
  }

  #noteLimit(task: TaskState | undefined): void {
    if (task?.limit) this.limits.add(task.limit.name)
  }

  #index(run: RunState): void {
    this.#byKey.set(run.row.key, run)
    this.#byId.set(run.row.id, run)
  }
}
