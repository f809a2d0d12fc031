// What each write does, once for every store. A store supplies the rows that a batch names, and keeps what changes.
import type { Mutable } from "effect/Types"
import { failedStatuses, noActivity } from "../../contract/failures.ts"
import { never } from "../../decider/suspicion.ts"
import { setsOff } from "../../model/hook.ts"
import type { Labels } from "../../model/labels.ts"
import { schedulePrefix } from "../../model/ownRuns.ts"
import { amend, close, giveUpId, mayFollow, passOnId } from "./debounces.ts"
import { keyLife } from "./entries.ts"
import { kindOf } from "./failures.ts"
import { appendToFeed, type FeedTables, retireAttempts } from "./feeds.ts"
import type { EndingKey, EndingRow, StoredHook } from "./hooks.ts"
import {
  holdsLine,
  isInLine,
  isPending,
  join,
  keepDescendants,
  keepFirstAttempt,
  leaveIfDone,
  type Lines,
  rejoin
} from "./lines.ts"
import { type Notice, ofMessage } from "./notices.ts"
import { type NewReceipt, type ReceiptKey, receiptOfPurge, receiptOfRun, type ReceiptStatus } from "./receipts.ts"
import { isKeptAt, keptUntil } from "./retention.ts"
import {
  type Claim,
  type EntryKey,
  type EntryRow,
  type FailureRow,
  type FirstAttempt,
  type RunRow,
  suspectAt,
  type TaskRow
} from "./Store.ts"
import type {
  AdvanceRun,
  Beat,
  BeginPause,
  CreateRun,
  DeferTask,
  Ending,
  EndRun,
  EndPause,
  EndTask,
  EndTrial,
  Follow,
  NewMessage,
  OutboundMessage,
  Post,
  PurgeRun,
  Reopening,
  ReopenRun,
  SaveWorker,
  WakeParked,
  Write
} from "./writes.ts"

/** A run's row, with what is kept to check its writes. */
export interface RunState {
  row: RunRow
  claim: Claim | null
  wakeAt: number | null
  /** It has not begun, and waits for a free slot. A message ends that wait. */
  isNew: boolean
  firstAttempt: FirstAttempt | null
  /** How many events it has, how many messages have been posted to it, and how many of those it has read. */
  events: number
  posted: number
  read: number
  /** Its inbox takes no signal, because its owner is about to end it. */
  isSealed: boolean
  /** Until when it may have a follower. */
  followedUntil: number | null
}

/** The part of a task that a write may look at or change. */
export type TaskState = Mutable<
  Pick<TaskRow, "run" | "id" | "claim" | "dueAt" | "deadline" | "cancelled" | "progress" | "limit">
>

/** The rows of a store, as a batch of writes sees them. */
export interface Tables {
  readonly feeds: FeedTables
  readonly lines: Lines
  run(key: string): RunState | undefined
  runWithId(id: string): RunState | undefined
  addRun(run: RunState): void
  saveRun(run: RunState): void
  reviseRun(
    run: RunState,
    changes: Partial<Pick<RunRow, "id" | "deadline" | "isOrphaned" | "isDismissed" | "parent">>
  ): void
  /** Has the next `saveRun` store the run's failure too, which it otherwise leaves as it is. */
  failureChanged(run: RunState): void
  /** Makes orphans of the attached children of a run that has just ended, unless they have ended too. */
  orphanChildren(run: RunState): void
  /** Removes a run with its history, messages, entries, feeds and followers. */
  removeRun(run: RunState): void
  addEvent(run: RunState, position: number, event: string): void
  /** Replaces a run's first event, removes its labels, and stores its whole row, which may name another queue. */
  replaceStart(run: RunState, event: string): void
  /** Does what `AdvanceRun.forget` says. */
  forgetEvents(run: RunState, at: number): void
  /** Whether a run has the entry that a `Post` names. */
  hasEntry(run: RunState, entry: EntryRow): boolean
  saveEntry(run: RunState, entry: EntryRow): void
  releaseEntry(run: RunState, entry: EntryKey, at: number): void
  removeEntry(run: RunState, entry: EntryKey): void
  /** The hooks that are not retired, and the labels of a run that ends. */
  activeHooks(): ReadonlyArray<StoredHook>
  labelsOf(run: RunState): Labels
  addEnding(ending: EndingRow): void
  /** Removes the ending that a `CreateRun` answers, and says whether it was there. */
  takeEnding(ending: EndingKey): boolean
  receiptStatus(receipt: ReceiptKey): ReceiptStatus
  /** Stores a receipt, raises its sender's `settledBelow`, and drops the receipts below that. */
  addReceipt(receipt: NewReceipt): void
  /** Forgets a sender, with its receipts. */
  removeSender(sender: string): void
  saveFollower(write: Follow): void
  addMessage(run: RunState, number: number, message: NewMessage): void
  /** Removes the messages with these numbers, or else all. */
  removeMessages(run: RunState, numbers?: ReadonlyArray<number>): void
  task(run: string, id: number): TaskState | undefined
  tasks(run: string): Iterable<TaskState>
  addTask(task: TaskRow): void
  saveTask(task: TaskState): void
  /** Takes `suspects` out of the limit of a task that runs. */
  endTrial(task: TaskState): void
  removeTask(run: string, id: number): void
  saveWorker(write: SaveWorker): void
  wakeParked(write: WakeParked): void
  savePause(write: BeginPause | EndPause): void
  /** Sends a notice once the batch is stored. */
  notify(notice: Notice): void
}

/** Tells workers of a run that has no owner. */
const offer = (tables: Tables, { row, wakeAt }: RunState): void => {
  if (wakeAt !== null) tables.notify({ _tag: "RunQueued", taskList: row.taskList, at: wakeAt })
}

const rescueAt = (tables: Tables, at: number | null): void => {
  if (at !== null) tables.notify({ _tag: "Overdue", at })
}

/** Until a worker has read a run's cancellation, any other could start the run's queued attempts. A quarantined one cannot start. */
const withhold = (tables: Tables, { row }: RunState, at: number): void => {
  for (const task of tables.tasks(row.key)) if (task.claim === null && task.dueAt < never) cancel(tables, task, at)
}

const post = (tables: Tables, run: RunState, message: NewMessage, at: number): boolean => {
  if (run.row.endedAt !== null) return false
  if (message.isCancel) withhold(tables, run, at)
  if (message.isCancel) close(tables, run)
  tables.addMessage(run, ++run.posted, message)
  if (!run.row.inLine?.isWaiting && !isPending(run)) run.wakeAt = Math.min(run.wakeAt ?? at, at)
  run.isNew = false
  tables.saveRun(run)
  tables.notify(ofMessage(run.row.key, run.row.taskList, run.claim?.worker ?? null, at))
  return true
}

/** A cancellation or a `retryNow` gives a parked run another try, and a suspect both of its trials again. */
const release = (run: RunState): void => {
  if (run.row.status === "parked" || run.row.takeovers > suspectAt) run.row = { ...run.row, takeovers: suspectAt }
}

const send = (tables: Tables, outbox: ReadonlyArray<OutboundMessage>, at: number): void => {
  for (const message of outbox) {
    const run = tables.run(message.key)
    if (run === undefined) continue
    if (message.isCancel) release(run)
    post(tables, run, message, at)
  }
}

const cancel = (tables: Tables, task: TaskState | undefined, at: number): void => {
  if (task === undefined) return
  task.cancelled = true
  if (task.claim === null) task.deadline = at
  tables.saveTask(task)
  rescueAt(tables, at)
}

const setFailure = (tables: Tables, run: RunState, failure: FailureRow | null): void => {
  run.row = { ...run.row, failure }
  tables.failureChanged(run)
}

/** Stores an ending for each hook that it sets off. A worker looks for those whenever its rescuer has made a pass. */
const setOffHooks = (tables: Tables, run: RunState, { outcome, status }: Ending, at: number): void => {
  const { id, job, key, workflow } = run.row
  const ended = { id, workflow, status, labels: tables.labelsOf(run), endedAt: at }
  const ending = { run: key, number: run.events, ended, outcome: status === "succeeded" ? null : outcome }
  for (const hook of tables.activeHooks()) {
    if (!setsOff(hook, { ...ended, job })) continue
    tables.addEnding({ ...ending, hook: hook.name })
    rescueAt(tables, at)
  }
}

const end = (tables: Tables, run: RunState, ending: Ending, at: number): void => {
  const { outcome, ownCode, status } = ending
  if (tables.activeHooks().length > 0) setOffHooks(tables, run, ending, at)
  if (ownCode === undefined && run.row.failure) setFailure(tables, run, null)
  if (ownCode !== undefined && !run.row.failure)
    setFailure(tables, run, { kind: kindOf(noActivity, ownCode), at, since: at })
  run.row = { ...run.row, status, endedAt: at, detail: outcome }
  run.wakeAt = run.firstAttempt = null
  run.isNew = run.isSealed = false
  tables.notify({ _tag: "Settled", key: run.row.key, outcome: () => outcome })
  passOnId(tables, run)
  const until = keptUntil(run.row)
  if (until !== null) tables.notify({ _tag: "Kept", at: until })
  leaveIfDone(tables, run, at)
  // A body that succeeds has waited for its children, so it leaves none behind.
  if (status === "succeeded") return
  tables.orphanChildren(run)
  rescueAt(tables, at)
}

const hasEndedSo = ({ row }: RunState, { outcome }: Ending, at: number): boolean =>
  row.endedAt === at && row.detail === outcome

const create = (tables: Tables, write: CreateRun): boolean => {
  const { event, claim, message, needsSlot, receipt, replaces, run: row, wakeAt } = write
  if (write.amendsAt !== undefined) return amend(tables, write, write.amendsAt)
  if (tables.run(row.key) !== undefined) return true
  if (receipt && tables.receiptStatus(receipt) !== "new") return false
  const before = write.isRepeat ? tables.receiptStatus(receiptOfRun(row.key)) : "new"
  if (before !== "new") return before === "taken"
  if (write.after !== undefined && tables.run(write.after) === undefined) return false
  if (write.follows !== undefined && !mayFollow(tables, write)) return false
  if (row.parent !== null) {
    const parent = tables.run(row.parent.key)
    if (parent?.row.endedAt !== null || parent.claim?.token !== write.parentToken) return false
  }
  const old = tables.runWithId(row.id)
  const holder = old && holdsLine(old.row) ? old : undefined
  // The run that the hook of another task list has started answers this ending too.
  if (write.answers && (!tables.takeEnding(write.answers) || old !== undefined)) return false
  if (old !== undefined) {
    const { endedAt, key, status } = old.row
    if (endedAt === null || key !== replaces?.key || status !== replaces.status || endedAt !== replaces.endedAt)
      return false
    giveUpId(tables, old)
  }
  const isNew = needsSlot && claim === null
  const firstAttempt = needsSlot && row.job ? claim && { worker: claim.worker, startedAt: row.startedAt } : null
  const run: RunState = {
    row,
    claim,
    wakeAt,
    isNew,
    firstAttempt,
    events: 1,
    posted: 0,
    read: 0,
    isSealed: false,
    followedUntil: null
  }
  tables.addRun(run)
  tables.addEvent(run, 0, event)
  if (receipt) tables.addReceipt(receipt)
  for (const entry of write.entries ?? []) tables.saveEntry(run, entry)
  join(tables, run, holder)
  if (claim === null) offer(tables, run)
  rescueAt(tables, run.row.deadline)
  return message === null || post(tables, run, message, row.startedAt)
}

const reopen = (tables: Tables, root: RunState, write: ReopenRun): boolean => {
  // This write has been applied before, or another has resumed the run.
  if (root.events > write.position) return true
  const all = [...write.descendants, write]
  const isAsRead = ({ id, key, outcome, position }: Reopening): boolean => {
    const run = tables.run(key)
    return (
      run !== undefined &&
      run.row.id === id &&
      run.row.endedAt !== null &&
      run.row.detail === outcome &&
      run.events === position
    )
  }
  if (!all.every(isAsRead)) return false
  const { parent } = root.row
  if (parent?.attached) tables.reviseRun(root, { parent: { ...parent, attached: false } })
  for (const { deadline, event, key } of all) {
    const run = tables.run(key)!
    tables.addEvent(run, run.events++, event)
    retireAttempts(tables, key)
    tables.reviseRun(run, { deadline, isOrphaned: false, isDismissed: undefined })
    setFailure(tables, run, null)
    run.row = { ...run.row, status: "running", endedAt: null, detail: null }
    tables.saveRun(Object.assign(run, { claim: null, wakeAt: write.at }))
    rejoin(tables, run, write.at)
    offer(tables, run)
    rescueAt(tables, deadline)
  }
  return true
}

const addIfNew = (tables: Tables, receipt: NewReceipt): boolean => {
  const isNew = tables.receiptStatus(receipt) === "new"
  if (isNew) tables.addReceipt(receipt)
  return isNew
}

const purge = (tables: Tables, run: RunState, write: PurgeRun): boolean => {
  if (run.row.endedAt === null || run.row.endedAt > write.endedBy || isInLine(run.row)) return false
  if (isKeptAt(run.row, write.at)) return false
  for (const { claim, id } of tables.tasks(write.key)) if (claim === null) tables.removeTask(write.key, id)
  tables.removeRun(run)
  addIfNew(tables, receiptOfPurge(write.key, write.at))
  // A schedule sends its starts under the id of its own run.
  if (run.row.id.startsWith(schedulePrefix)) tables.removeSender(run.row.id)
  const parent = write.parent === null ? undefined : tables.run(write.parent)
  if (parent?.row.endedAt === null && parent.claim !== null) {
    const wakeAt = parent.wakeAt === null ? null : Math.min(parent.wakeAt, write.at)
    tables.saveRun(Object.assign(parent, { claim: null, wakeAt }))
    offer(tables, parent)
  }
  return true
}

const addTask = (tables: Tables, task: TaskRow, at: number): void => {
  tables.addTask(task)
  if (task.claim !== null) return
  const { dueAt, fairness, priority, taskList } = task
  tables.notify({ _tag: "TaskQueued", taskList, at: dueAt, rank: { priority, fairness } })
  // The worker that it is pinned to may be gone.
  rescueAt(tables, task.pin === null ? task.deadline : at)
}

const advance = (tables: Tables, run: RunState, write: AdvanceRun): boolean => {
  const { at, ending, key, parked } = write
  const takeovers = write.takeovers ?? run.row.takeovers
  if (run.claim?.token !== write.token) return false
  if (run.events !== write.position || run.row.endedAt !== null) {
    const isRepeat = run.events === write.position + write.events.length
    // A claim that was under way when the run ended has a token that still fits, and may come to another ending.
    return isRepeat && (ending === null ? run.row.endedAt === null : hasEndedSo(run, ending, at))
  }
  const hasNews = write.seen !== null && write.seen < run.posted
  if (ending !== null && hasNews) return false
  for (const event of write.events) tables.addEvent(run, run.events++, event)
  if (run.followedUntil !== null && run.followedUntil < at) run.followedUntil = null
  if (run.followedUntil !== null && write.events.length > 0) tables.notify({ _tag: "Advanced", key })
  if (write.forget) tables.forgetEvents(run, at)
  for (const entry of write.entries ?? []) {
    tables.saveEntry(run, entry)
    if (entry.kind !== "label") tables.notify({ _tag: "Published", key, name: entry.name })
  }
  for (const entry of write.released ?? []) tables.releaseEntry(run, entry, at + keyLife)
  tables.removeMessages(run, write.read)
  run.read = write.readBefore + write.read.length
  for (const id of write.removeTasks) tables.removeTask(key, id)
  for (const id of write.cancelTasks) cancel(tables, tables.task(key, id), at)
  for (const task of write.addTasks) addTask(tables, task, at)
  for (const { deadline, id } of write.hastenTasks) {
    const task = tables.task(key, id)
    if (task?.claim !== null || task.cancelled) continue
    tables.saveTask(Object.assign(task, { dueAt: at, deadline }))
    tables.notify({ _tag: "TaskQueued", taskList: undefined, at })
    rescueAt(tables, deadline)
  }
  if (parked !== run.row.detail || takeovers !== run.row.takeovers)
    run.row = { ...run.row, status: parked === null ? "running" : "parked", detail: parked, takeovers }
  if (write.failure !== undefined) setFailure(tables, run, write.failure)
  run.wakeAt = hasNews ? at : write.wakeAt
  run.firstAttempt = null
  run.isSealed = write.seal
  if (write.release) run.claim = write.heir ?? null
  if (write.release) close(tables, run)
  if (ending !== null) end(tables, run, ending, at)
  else if (write.release) offer(tables, run)
  if (parked !== null) tables.notify({ _tag: "Settled", key })
  tables.saveRun(run)
  if (write.successor !== undefined) create(tables, write.successor)
  send(tables, write.outbox, at)
  return true
}

const endFromOutside = (tables: Tables, run: RunState, write: EndRun): boolean => {
  const { at, ending, key } = write
  if (run.row.endedAt !== null) return hasEndedSo(run, ending, at)
  if (write.deadline !== undefined && write.deadline !== run.row.deadline) return false
  if (write.events !== undefined && write.events !== run.events) return false
  if (write.unread !== undefined && write.unread < run.posted - run.read) return false
  const tasks = [...tables.tasks(key)]
  if (write.ifWaiting && (run.firstAttempt !== null || tasks.some(({ claim }) => claim !== null))) return false
  for (const entry of write.removed ?? []) tables.removeEntry(run, entry)
  for (const task of tasks) {
    if (write.ifWaiting) tables.removeTask(key, task.id)
    else cancel(tables, task, at)
  }
  keepFirstAttempt(tables, run, at)
  if (!write.ifWaiting) keepDescendants(tables, run, at)
  if (run.claim !== null) tables.notify({ _tag: "Disowned", key, owner: run.claim.worker })
  run.claim = null
  if (!write.keepsInbox) tables.removeMessages(run)
  run.read = run.posted
  end(tables, run, ending, at)
  tables.saveRun(run)
  if (write.successor !== undefined) create(tables, write.successor)
  send(tables, write.outbox, at)
  return true
}

const postFromOutside = (tables: Tables, run: RunState, write: Post): boolean => {
  const { at, deadline, entry, kind, receipt, sender } = write
  if (run.row.endedAt !== null || (kind === "signal" && run.isSealed)) return false
  if ((entry && tables.hasEntry(run, entry)) || (deadline && deadline.from !== run.row.deadline)) return false
  const from = sender && tables.run(sender.key)
  if (sender && (from?.claim?.token !== sender.token || tables.hasEntry(from, sender.entry))) return false
  if (receipt && !addIfNew(tables, receipt)) return false
  if (from) tables.saveEntry(from, sender.entry)
  if (entry) tables.saveEntry(run, entry)
  if (deadline) {
    tables.reviseRun(run, { deadline: deadline.to })
    rescueAt(tables, deadline.to)
  }
  if (kind === "operator") release(run)
  return post(tables, run, write, at)
}

const beat = (tables: Tables, { deadline, id, key, progress, token }: Beat): boolean => {
  const task = tables.task(key, id)
  if (task?.claim?.token !== token) return false
  tables.saveTask(Object.assign(task, { progress, deadline }))
  return true
}

const defer = (tables: Tables, { deadline, from, id, key }: DeferTask): boolean => {
  const task = tables.task(key, id)
  if (task?.claim !== null || task.cancelled || task.deadline !== from) return false
  tables.saveTask(Object.assign(task, { deadline }))
  tables.notify({ _tag: "TaskQueued", taskList: undefined, at: task.dueAt })
  rescueAt(tables, deadline)
  return true
}

/** Tells the workers of all task lists, which share their limits, that one of those has more room. */
const announceRoom = (tables: Tables, at: number): void =>
  tables.notify({ _tag: "TaskQueued", taskList: undefined, at })

const endTrial = (tables: Tables, { at, id, key, token }: EndTrial): boolean => {
  const task = tables.task(key, id)
  if (task?.claim?.token !== token || task.limit === null) return false
  tables.endTrial(task)
  announceRoom(tables, at)
  return true
}

const endTask = (tables: Tables, { at, id, key, message, seen, token }: EndTask): boolean => {
  const [run, task] = [tables.run(key), tables.task(key, id)]
  if (task === undefined || (task.claim?.token ?? null) !== token) return false
  if (seen !== null && seen.progress !== task.progress) return false
  tables.removeTask(key, id)
  if (run !== undefined) post(tables, run, { message }, at)
  if (run !== undefined) leaveIfDone(tables, run, at)
  if (task.limit !== null) announceRoom(tables, at)
  return true
}

/** Applies a write, and says whether it was accepted. */
export const apply = (tables: Tables, write: Write): boolean => {
  if (write._tag === "CreateRun") return create(tables, write)
  if (write._tag === "Beat") return beat(tables, write)
  if (write._tag === "EndTrial") return endTrial(tables, write)
  if (write._tag === "DeferTask") return defer(tables, write)
  if (write._tag === "EndTask") return endTask(tables, write)
  if (write._tag === "SettleReceipt") return addIfNew(tables, write.receipt)
  if (write._tag === "SaveWorker") {
    tables.saveWorker(write)
    if (write.lease === 0) tables.notify({ _tag: "Unknown" })
    return true
  }
  if (write._tag === "BeginPause" || write._tag === "EndPause") {
    tables.savePause(write)
    tables.notify({ _tag: "Unknown" })
    return true
  }
  if (write._tag === "WakeParked") {
    tables.wakeParked(write)
    tables.notify({ _tag: "RunQueued", taskList: write.taskList, at: write.at })
    return true
  }
  const run = tables.run(write.key)
  if (run === undefined) return false
  switch (write._tag) {
    case "AdvanceRun":
      return advance(tables, run, write)
    case "Post":
      return postFromOutside(tables, run, write)
    case "AppendToFeed":
      return appendToFeed(tables, run, write)
    case "EndRun":
      return endFromOutside(tables, run, write)
    case "DismissRun":
      if (run.row.endedAt !== write.endedAt || !failedStatuses.includes(run.row.status)) return false
      tables.reviseRun(run, { isDismissed: true })
      leaveIfDone(tables, run, write.at)
      return true
    case "Follow":
      tables.saveFollower(write)
      if (write.until !== null) tables.saveRun(Object.assign(run, { followedUntil: write.until }))
      return true
    case "ReopenRun":
      return reopen(tables, run, write)
    case "PurgeRun":
      return purge(tables, run, write)
  }
}
