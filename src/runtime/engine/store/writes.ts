// Each write is accepted or refused whole, and on its own. Those in one batch are applied in order.
import type { EndStatus } from "../../decider/outcome.ts"
import type { PauseRow } from "./pauses.ts"
import type { AppendToFeed } from "./feeds.ts"
import type { EndingKey } from "./hooks.ts"
import type { NextInLine } from "./lines.ts"
import type { NewReceipt } from "./receipts.ts"
import type { Claim, EntryKey, EntryRow, FailureRow, RunRow, SignalHead, TallyRow, TaskRow } from "./Store.ts"

/** How a run ended. */
export interface Ending {
  readonly status: EndStatus
  readonly outcome: string
  /** Set if the run has failed or timed out: the error code to record if no activity's failure is the cause. */
  readonly ownCode?: string | undefined
}

/** A message for a run's inbox. */
export interface NewMessage {
  readonly message: string
  /** Set if the message is a signal or a request. */
  readonly signal?: SignalHead | undefined
  /**
   * A cancellation also releases a parked run and cancels its queued tasks. The run queues again any task it still
   * needs.
   */
  readonly isCancel?: boolean
}

/** A message for another run. It is dropped if that run has ended. */
export interface OutboundMessage extends NewMessage {
  readonly key: string
}

/**
 * Creates a run. Refused if another run has the id, or if the run is a child and `parentToken` is not its parent's
 * token.
 */
export interface CreateRun {
  readonly _tag: "CreateRun"
  readonly run: RunRow
  readonly event: string
  readonly claim: Claim | null
  readonly wakeAt: number
  /**
   * Whether the run waits for a free slot, or is taken by the next claim. A job with a `claim` has its slot already.
   */
  readonly needsSlot: boolean
  /**
   * The ended run whose id the new run takes. Refused if that run has changed since it was read. Its id becomes
   * `ID~KEY`.
   */
  readonly replaces: Pick<RunRow, "key" | "status" | "endedAt"> | null
  readonly parentToken: string | null
  /** A message that is in the run's inbox from the start. */
  readonly message: NewMessage | null
  readonly entries?: ReadonlyArray<EntryRow> | undefined
  /** A receipt to store with the run. Refused unless the receipt is new. */
  readonly receipt?: NewReceipt | undefined
  /**
   * The ending for which a hook starts this run. The write removes the ending, and is refused if it is already gone.
   */
  readonly answers?: EndingKey | undefined
  /** The key of a run that must be ahead of this run in its line. Refused unless that run is stored. */
  readonly after?: string
  /** The key of the debounced run of which this run is the follow-up. Refused unless `mayFollow` holds. */
  readonly follows?: string
  /** Set for a debounced start that replaces the start of an existing run: the time of the new start. See `amend`. */
  readonly amendsAt?: number
  /** Set if an earlier try may have been stored and its run purged since. Refused if the store can no longer tell. */
  readonly isRepeat?: boolean
}

/** The owner's write. Refused unless it has the run's token and `position` is that of the run's next event. */
export interface AdvanceRun {
  readonly _tag: "AdvanceRun"
  readonly key: string
  /** The run's task list, and its line if it has one. */
  readonly taskList: string
  readonly line?: string | undefined
  readonly worker: string
  readonly token: string
  readonly at: number
  readonly position: number
  readonly events: ReadonlyArray<string>
  /** The numbers of the messages that the owner has read. They are deleted. */
  readonly read: ReadonlyArray<number>
  /** The last message that the owner knows of. A later message makes the run due at once. `null` skips that check. */
  readonly seen: number | null
  /** Makes the inbox refuse signals until the next write. */
  readonly closeInbox: boolean
  /** The new count of takeovers. `null` leaves the count unchanged. */
  readonly takeovers: number | null
  /** How many messages had been read before this write. */
  readonly readBefore: number
  readonly wakeAt: number | null
  readonly addTasks: ReadonlyArray<TaskRow>
  /**
   * The tasks whose reports this write stores. A task with a limit is never among them, because it needs an `EndTask`.
   */
  readonly removeTasks: ReadonlyArray<number>
  /** A cancelled task cannot be claimed. If it has no worker, it is overdue at once. */
  readonly cancelTasks: ReadonlyArray<number>
  /** The tasks that skip their backoff. Each becomes due now with a new deadline, unless it is already claimed. */
  readonly hastenTasks: ReadonlyArray<Pick<TaskRow, "id" | "deadline">>
  readonly outbox: ReadonlyArray<OutboundMessage>
  /** Each entry replaces the stored entry of the same kind and name, except that an answer is never replaced. */
  readonly entries?: ReadonlyArray<EntryRow> | undefined
  /** The entries that the run no longer needs. An entry that the run does not have is ignored. */
  readonly released?: ReadonlyArray<EntryKey> | undefined
  /** Set if the run's failure has changed. */
  readonly failure?: FailureRow | null | undefined
  /** Drops every event between the run's first and its last. Events that a follower has yet to read are kept aside. */
  readonly forget: boolean
  /** Gives up the ownership of the run. */
  readonly release: boolean
  /** With `release`: a claim for the run's next owner. Other workers may take the run only if that worker is gone. */
  readonly heir?: Claim | undefined
  readonly parked: string | null
  /** Refused if there is a message that the owner has not seen, so that a run sees every cancellation that was acknowledged. */
  readonly ending: Ending | null
  /** With the `ending` of a run in a line: whether the run may have had an attached child. */
  readonly mayHaveChildren?: boolean | undefined
  /** With the `ending` of a job that has had no task: the `NextInLine` from its claim. */
  readonly nextInLine?: NextInLine | undefined
  /** With an `ending`: a new run that takes over the id, and gets the unread signals through `outbox`. */
  readonly successor?: CreateRun | undefined
}

/** Ends a run from outside and cancels its tasks. Refused if the run has already ended. */
export interface EndRun {
  readonly _tag: "EndRun"
  readonly key: string
  readonly at: number
  readonly ending: Ending
  readonly outbox: ReadonlyArray<OutboundMessage>
  /** Set for a timeout: the deadline that has passed. Refused if a resume has set another deadline. */
  readonly deadline?: number
  /** Refused unless the run has exactly this many events. */
  readonly events?: number
  /** Refused if the run's inbox has more messages than this. */
  readonly unread?: number
  /** If set, the write is refused while an attempt is running. Otherwise it removes the run's tasks at once. */
  readonly ifWaiting?: boolean
  /** The entries to remove together with the inbox's messages. An entry that the run does not have is ignored. */
  readonly removed?: ReadonlyArray<EntryKey>
  /** As for `AdvanceRun`. */
  readonly successor?: CreateRun | undefined
  /** Keeps the inbox, so that its messages can be forwarded to the run that takes this run's place. */
  readonly keepsInbox?: boolean
}

/** An ended run to resume with one more event. `id`, `outcome` and `position` are as the resume read them. */
export interface Reopening {
  readonly key: string
  readonly id: string
  readonly outcome: string
  readonly position: number
  readonly event: string
  readonly deadline: number | null
}

/**
 * Resumes a run together with its descendants. Refused if any of these runs has changed since it was read. The run is
 * detached from its own parent, whose end would otherwise terminate it.
 */
export interface ReopenRun extends Reopening {
  readonly _tag: "ReopenRun"
  readonly at: number
  readonly descendants: ReadonlyArray<Reopening>
}

/** Marks a run as dismissed. Refused unless the run failed or timed out at `endedAt`. */
export interface DismissRun {
  readonly _tag: "DismissRun"
  readonly key: string
  readonly endedAt: number
  readonly at: number
}

/** Adds a message to a run's inbox and makes the run due. Refused if the run has ended. */
export interface Post extends NewMessage {
  readonly _tag: "Post"
  /** A signal is refused while the inbox is closed. An operator's message gives a parked run another trial. */
  readonly kind?: "signal" | "operator" | undefined
  readonly key: string
  readonly at: number
  /** The signal's key, stored with the message. Refused if the run already has that entry. */
  readonly entry?: EntryRow | undefined
  /** A receipt to store with the message. Refused unless the receipt is new. */
  readonly receipt?: NewReceipt | undefined
  /**
   * Set if a body sends the signal. Refused unless the sending run has the `token` and lacks the `entry`. The entry is
   * stored for the sender in the same write.
   */
  readonly sender?: { readonly key: string; readonly token: string; readonly entry: EntryRow } | undefined
  /** Moves the run's deadline. Refused unless the current deadline is `from`. */
  readonly deadline?: { readonly from: number; readonly to: number }
}

/** Removes a task and posts its report to its run. Refused unless `token` is the task's token. */
export interface EndTask {
  readonly _tag: "EndTask"
  readonly key: string
  readonly id: number
  readonly token: string | null
  /**
   * Set when a rescuer ends another worker's task: the progress that it read. Refused if a newer checkpoint is stored.
   */
  readonly seen: { readonly progress: string | null } | null
  /** Whether the task has a limit, which other tasks may be waiting for. */
  readonly hasLimit: boolean
  readonly at: number
  readonly message: string
}

/** Stores a heartbeat with its checkpoint. Refused unless `token` is the task's token. */
export interface Beat {
  readonly _tag: "Beat"
  readonly key: string
  readonly id: number
  readonly token: string
  readonly progress: string
  readonly deadline: number | null
}

/**
 * Ends the trial of a running suspect, so that another suspect may start. Refused unless `token` is the task's token.
 */
export interface EndTrial {
  readonly _tag: "EndTrial"
  readonly key: string
  readonly id: number
  readonly token: string
  readonly at: number
}

/**
 * Gives a queued task a later deadline. Refused if the task is cancelled or claimed, or if its deadline is not `from`.
 */
export interface DeferTask {
  readonly _tag: "DeferTask"
  readonly key: string
  readonly id: number
  readonly from: number
  readonly deadline: number
}

/** Stores a pause. It changes nothing if the target is already paused, or has had the pause with this id. */
export interface BeginPause {
  readonly _tag: "BeginPause"
  readonly pause: PauseRow
}

/** Ends a pause, and moves the deadline of each due task that it held back to at most `startWithin` from now. */
export interface EndPause {
  readonly _tag: "EndPause"
  readonly pause: PauseRow
  readonly at: number
}

/** Records a worker. Its lease ends `lease` milliseconds from now on the store's clock, or never if `lease` is null. */
export interface SaveWorker {
  readonly _tag: "SaveWorker"
  readonly id: string
  readonly taskList: string
  readonly info: string
  readonly lease: number | null
  readonly tallies: ReadonlyArray<Omit<TallyRow, "worker">>
}

/** How long a store keeps a tally, an idle limit, or a worker whose lease has ended. */
export const recordLife = 24 * 60 * 60 * 1000

/** Makes the parked runs of a task list due. */
export interface WakeParked {
  readonly _tag: "WakeParked"
  readonly taskList: string
  readonly at: number
}

/**
 * Removes a run with all its rows. Refused unless the run had ended by `endedBy` and its own retention is over at `at`.
 *
 * A running parent loses its owner, because that owner may not have heard of the child yet and would start it again. A
 * claimed task stays until its `EndTask`: it tells its worker to stop the attempt, and still counts against its limit.
 */
export interface PurgeRun {
  readonly _tag: "PurgeRun"
  readonly key: string
  readonly parent: string | null
  readonly endedBy: number
  readonly at: number
}

/**
 * Registers a follower until the time `until`, or removes it if `until` is null. Meanwhile `continueAsNew` keeps the
 * run's events from `position` on, and each new event sends a notice.
 */
export interface Follow {
  readonly _tag: "Follow"
  readonly key: string
  readonly follower: string
  readonly position: number
  readonly until: number | null
  readonly at: number
}

/** Stores the receipt of a start or a signal that has changed nothing. Refused unless the receipt is new. */
export interface SettleReceipt {
  readonly _tag: "SettleReceipt"
  readonly receipt: NewReceipt
}

/** A change to a store. */
export type Write =
  | CreateRun
  | AdvanceRun
  | EndRun
  | ReopenRun
  | DismissRun
  | PurgeRun
  | Post
  | EndTask
  | Beat
  | AppendToFeed
  | EndTrial
  | DeferTask
  | BeginPause
  | EndPause
  | SaveWorker
  | WakeParked
  | Follow
  | SettleReceipt
