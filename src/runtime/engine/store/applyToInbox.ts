// The part of `apply` that posts messages to runs.
import { never } from "../../decider/suspicion.ts"
import { announceVacancy, cancel } from "./applyToTasks.ts"
import { closeToStarts } from "./debounces.ts"
import { isPending, leaveIfDone } from "./lines.ts"
import { ofMessage } from "./notices.ts"
import { suspectAt } from "./Store.ts"
import { addIfNew, rescueAt, type RunState, type Tables } from "./Tables.ts"
import type { EndTask, NewMessage, OutboundMessage, Post } from "./writes.ts"

/**
 * Cancels the queued tasks of a cancelled run. Otherwise another worker could start them before the owner has read the
 * cancellation. A quarantined task is skipped, because it is never due.
 */
const withhold = (tables: Tables, { row }: RunState, at: number): void => {
  for (const task of tables.tasks(row.key)) if (task.claim === null && task.dueAt < never) cancel(tables, task, at)
}

/**
 * Adds a message to a run's inbox, unless the run has ended. The run becomes due, unless it waits in a line or is a
 * pending debounced run.
 */
export const post = (tables: Tables, run: RunState, message: NewMessage, at: number): boolean => {
  if (run.row.endedAt !== null) return false
  if (message.isCancel) {
    withhold(tables, run, at)
    closeToStarts(tables, run)
  }
  tables.addMessage(run, ++run.posted, message)
  if (!run.row.inLine?.isWaiting && !isPending(run)) run.wakeAt = Math.min(run.wakeAt ?? at, at)
  run.isNew = false
  tables.saveRun(run)
  tables.notify(ofMessage(run.row.key, run.row.taskList, run.claim?.worker ?? null, at))
  return true
}

/** A cancellation or a `retryNow` gives a parked run another try, and gives a suspect run both of its trials again. */
const release = (run: RunState): void => {
  if (run.row.status === "parked" || run.row.takeovers > suspectAt) run.row = { ...run.row, takeovers: suspectAt }
}

/** Posts the messages that a write has for other runs. */
export const send = (tables: Tables, outbox: ReadonlyArray<OutboundMessage>, at: number): void => {
  for (const message of outbox) {
    const run = tables.run(message.key)
    if (run === undefined) continue
    if (message.isCancel) release(run)
    post(tables, run, message, at)
  }
}

/** Applies a `Post`. */
export const postFromOutside = (tables: Tables, run: RunState, write: Post): boolean => {
  const { at, deadline, entry, kind, receipt, sender } = write
  if (run.row.endedAt !== null || (kind === "signal" && run.isInboxClosed)) return false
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

/** Applies an `EndTask`. The task's report goes into the inbox of its run. */
export const endTask = (tables: Tables, { at, id, key, message, seen, token }: EndTask): boolean => {
  const [run, task] = [tables.run(key), tables.task(key, id)]
  if (task === undefined || (task.claim?.token ?? null) !== token) return false
  if (seen !== null && seen.progress !== task.progress) return false
  tables.removeTask(key, id)
  if (run !== undefined) post(tables, run, { message }, at)
  if (run !== undefined) leaveIfDone(tables, run, at)
  if (task.limit !== null) announceVacancy(tables, at)
  return true
}
