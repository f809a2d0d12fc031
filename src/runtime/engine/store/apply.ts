// Defines the effect of each write, once for all stores. A store supplies the rows that a batch names, and saves the
// rows that change.
import { failedStatuses } from "../../contract/failures.ts"
import { schedulePrefix } from "../../model/ownRuns.ts"
import { end, hasEndedSo, setFailure } from "./applyEnding.ts"
import { endTask, post, postFromOutside, send } from "./applyToInbox.ts"
import { addTask, beat, cancel, defer, endTrial } from "./applyToTasks.ts"
import { amend, closeToStarts, giveUpId, mayFollow } from "./debounces.ts"
import { keyLife } from "./entries.ts"
import { appendToFeed, retireAttempts } from "./feeds.ts"
import { holdsLine, isInLine, join, keepDescendants, keepFirstAttempt, leaveIfDone, rejoin } from "./lines.ts"
import { receiptOfPurge, receiptOfRun } from "./receipts.ts"
import { isKeptAt } from "./retention.ts"
import { addIfNew, offer, rescueAt, type RunState, type Tables } from "./Tables.ts"
import type { AdvanceRun, CreateRun, EndRun, PurgeRun, Reopening, ReopenRun, Write } from "./writes.ts"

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
  // If a run has this id already, the same hook on another task list has started it. That run covers this ending too.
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
    isInboxClosed: false,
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
  // Either this write has been applied before, or another write has resumed the run.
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

const purge = (tables: Tables, run: RunState, write: PurgeRun): boolean => {
  if (run.row.endedAt === null || run.row.endedAt > write.endedBy || isInLine(run.row)) return false
  if (isKeptAt(run.row, write.at)) return false
  for (const { claim, id } of tables.tasks(write.key)) if (claim === null) tables.removeTask(write.key, id)
  tables.removeRun(run)
  addIfNew(tables, receiptOfPurge(write.key, write.at))
  // A schedule's receipts have the id of the schedule's run as their sender.
  if (run.row.id.startsWith(schedulePrefix)) tables.removeSender(run.row.id)
  const parent = write.parent === null ? undefined : tables.run(write.parent)
  if (parent?.row.endedAt === null && parent.claim !== null) {
    const wakeAt = parent.wakeAt === null ? null : Math.min(parent.wakeAt, write.at)
    tables.saveRun(Object.assign(parent, { claim: null, wakeAt }))
    offer(tables, parent)
  }
  return true
}

const advance = (tables: Tables, run: RunState, write: AdvanceRun): boolean => {
  const { at, ending, key, parked } = write
  const takeovers = write.takeovers ?? run.row.takeovers
  if (run.claim?.token !== write.token) return false
  if (run.events !== write.position || run.row.endedAt !== null) {
    const isRepeat = run.events === write.position + write.events.length
    // A claim that was under way when the run ended still has a valid token, but may have reached a different ending.
    return isRepeat && (ending === null ? run.row.endedAt === null : hasEndedSo(run, ending, at))
  }
  const hasUnseenMessages = write.seen !== null && write.seen < run.posted
  if (ending !== null && hasUnseenMessages) return false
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
  run.wakeAt = hasUnseenMessages ? at : write.wakeAt
  run.firstAttempt = null
  run.isInboxClosed = write.closeInbox
  if (write.release) run.claim = write.heir ?? null
  if (write.release) closeToStarts(tables, run)
  if (ending !== null && write.mayHaveChildren) keepDescendants(tables, run, at)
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
