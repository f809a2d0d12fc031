// What `apply` needs of a store. MemoryTables.ts and stores/sql/Changes.ts supply it.
import type { Mutable } from "effect/Types"
import type { Labels } from "../../model/labels.ts"
import type { FeedTables } from "./feeds.ts"
import type { EndingKey, EndingRow, StoredHook } from "./hooks.ts"
import type { Lines } from "./lines.ts"
import type { Notice } from "./notices.ts"
import type { NewReceipt, ReceiptKey, ReceiptStatus } from "./receipts.ts"
import type { Claim, EntryKey, EntryRow, FirstAttempt, RunRow, TaskRow } from "./Store.ts"
import type { BeginPause, EndPause, Follow, NewMessage, SaveWorker, WakeParked } from "./writes.ts"

/** A run's row, with the counters and the claim against which its writes are checked. */
export interface RunState {
  row: RunRow
  claim: Claim | null
  wakeAt: number | null
  /** The run has not begun, and waits for a free slot. A message ends that wait. */
  isNew: boolean
  firstAttempt: FirstAttempt | null
  /** How many events the run has, how many messages have been posted to it, and how many messages it has read. */
  events: number
  posted: number
  read: number
  /** The inbox refuses signals, because the owner is about to end the run. */
  isInboxClosed: boolean
  /** The time until which the run may have a follower. */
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
  /** Makes the next `saveRun` store the run's failure too. Otherwise `saveRun` leaves the stored failure unchanged. */
  failureChanged(run: RunState): void
  /** Marks the running attached children of a run that has just ended as orphans. */
  orphanChildren(run: RunState): void
  /** Removes a run with its history, messages, entries, feeds and followers. */
  removeRun(run: RunState): void
  addEvent(run: RunState, position: number, event: string): void
  /** Replaces a run's first event, removes its labels, and stores its whole row, which may name another queue. */
  replaceStart(run: RunState, event: string): void
  /** Implements `AdvanceRun.forget`. */
  forgetEvents(run: RunState, at: number): void
  /** Whether a run has the entry that a `Post` names. */
  hasEntry(run: RunState, entry: EntryRow): boolean
  saveEntry(run: RunState, entry: EntryRow): void
  releaseEntry(run: RunState, entry: EntryKey, at: number): void
  removeEntry(run: RunState, entry: EntryKey): void
  /** The hooks that are not retired. */
  activeHooks(): ReadonlyArray<StoredHook>
  labelsOf(run: RunState): Labels
  addEnding(ending: EndingRow): void
  /** Removes the ending that a `CreateRun` answers, and says whether it was there. */
  takeEnding(ending: EndingKey): boolean
  receiptStatus(receipt: ReceiptKey): ReceiptStatus
  /** Stores a receipt, raises its sender's `settledBelow`, and drops the sender's receipts below that number. */
  addReceipt(receipt: NewReceipt): void
  /** Forgets a sender, with its receipts. */
  removeSender(sender: string): void
  saveFollower(write: Follow): void
  addMessage(run: RunState, number: number, message: NewMessage): void
  /** Removes the messages with these numbers, or all messages if `numbers` is absent. */
  removeMessages(run: RunState, numbers?: ReadonlyArray<number>): void
  task(run: string, id: number): TaskState | undefined
  tasks(run: string): Iterable<TaskState>
  addTask(task: TaskRow): void
  saveTask(task: TaskState): void
  /** Clears `suspects` in a running task's limit, so that the task no longer counts as on trial. */
  endTrial(task: TaskState): void
  removeTask(run: string, id: number): void
  saveWorker(write: SaveWorker): void
  wakeParked(write: WakeParked): void
  savePause(write: BeginPause | EndPause): void
  /** Sends a notice once the batch is stored. */
  notify(notice: Notice): void
}

/** Notifies the workers of when an unowned run is due. */
export const offer = (tables: Tables, { row, wakeAt }: RunState): void => {
  if (wakeAt !== null) tables.notify({ _tag: "RunQueued", taskList: row.taskList, at: wakeAt })
}

/** Asks the rescuers for a pass at the time `at`, unless it is `null`. */
export const rescueAt = (tables: Tables, at: number | null): void => {
  if (at !== null) tables.notify({ _tag: "Overdue", at })
}

/** Stores a receipt unless it is already known or settled. Returns whether it was stored. */
export const addIfNew = (tables: Tables, receipt: NewReceipt): boolean => {
  const isNew = tables.receiptStatus(receipt) === "new"
  if (isNew) tables.addReceipt(receipt)
  return isNew
}
