// Each write is accepted or refused whole, and on its own. Those in one batch are applied in order.
import type { EndStatus } from "../../decider/outcome.ts"
import type { PauseRow } from "./pauses.ts"
import type { AppendToFeed } from "./feeds.ts"
import type { EndingKey } from "./hooks.ts"
import type { Succession } from "./lines.ts"
import type { NewReceipt } from "./receipts.ts"
import type { Claim, EntryKey, EntryRow, FailureRow, RunRow, SignalHead, TallyRow, TaskRow } from "./Store.ts"

/** How a run ended. */
export interface Ending {
  readonly status: EndStatus
  readonly outcome: string
  /** Set if it has failed or timed out: its `ownCode`, in case it has no failure of an activity. */
  readonly ownCode?: string | undefined
}

/** A message for a run's inbox. */
export interface NewMessage {
  readonly message: string
  /** Set if it is a signal or a request. */
  readonly signal?: SignalHead | undefined
  /** A cancellation also releases a parked run, and cancels its queued tasks. The run queues again those that it still needs. */
  readonly isCancel?: boolean
}

/** A message for another run. It is dropped if that has ended. */
export interface OutboundMessage extends NewMessage {
  readonly key: string
}

/** Creates a run. Refused if another run has the id, and for a child unless `parentToken` is its parent's token. */
export interface CreateRun {
  readonly _tag: "CreateRun"
  readonly run: RunRow
  readonly event: string
  readonly claim: Claim | null
  readonly wakeAt: number
  /** Whether it waits for a free slot. Otherwise the next claim takes it. With a `claim`, a job has been given that slot. */
  readonly needsSlot: boolean
  /** The ended run whose id it takes, if that is still as it was read. That run's id gains `~` and its key. */
  readonly replaces: Pick<RunRow, "key" | "status" | "endedAt"> | null
  readonly parentToken: string | null
  /** A message that is in its inbox from the start. */
  readonly message: NewMessage | null
  readonly entries?: ReadonlyArray<EntryRow> | undefined
  /** It is stored with the run. Refused unless it is new. */
  readonly receipt?: NewReceipt | undefined
  /** The ending that a hook starts it for, which is removed with this write. Refused unless that still waits. */
  readonly answers?: EndingKey | undefined
  /** The key of a run that has to be ahead of it in its line. Refused unless that run is stored. */
  readonly after?: string
  /** The key of the debounced run that it is the follow-up of. Refused unless `mayFollow`. */
  readonly follows?: string
  /** The time of a debounced start that is to take the place of an existing run's start. `amend` says what it does. */
  readonly amendsAt?: number
  /** An earlier try may have been stored, and its run purged since. Refused if the store can no longer tell. */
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
  /** The last message that the owner knows of. If there is a later one the run is due at once, unless this is null. */
  readonly seen: number | null
  /** Keeps signals out of its inbox until the next write. */
  readonly closeInbox: boolean
  /** `null` leaves the count as it is. */
  readonly takeovers: number | null
  /** How many messages had been read before this write. */
  readonly readBefore: number
  readonly wakeAt: number | null
  readonly addTasks: ReadonlyArray<TaskRow>
  /** The tasks whose reports this write stores. They have no limit: those end by an `EndTask`. */
  readonly removeTasks: ReadonlyArray<number>
  /** A cancelled task cannot be claimed, and one that has no worker is overdue at once. */
  readonly cancelTasks: ReadonlyArray<number>
  /** The tasks that skip their backoff. Unless they have a worker they become due now, with a new deadline. */
  readonly hastenTasks: ReadonlyArray<Pick<TaskRow, "id" | "deadline">>
  readonly outbox: ReadonlyArray<OutboundMessage>
  /** Each replaces the one of its kind and name, but an answer never does. */
  readonly entries?: ReadonlyArray<EntryRow> | undefined
  /** The entries that the run no longer needs. It may name some that it does not have. */
  readonly released?: ReadonlyArray<EntryKey> | undefined
  /** Set if the run's failure has changed. */
  readonly failure?: FailureRow | null | undefined
  /** Drops every event but the run's first and its last, apart from those that a follower has yet to read. */
  readonly forget: boolean
  /** Gives up the run. */
  readonly release: boolean
  /** With `release`: the claim of the worker that is to have the run next. Others may take it only if that worker is gone. */
  readonly heir?: Claim | undefined
  readonly parked: string | null
  /** Refused if there is a message that the owner has not seen, so that a run sees every cancellation that was acknowledged. */
  readonly ending: Ending | null
  /** With the `ending` of a run in a line: whether it may have had a child that was not detached. */
  readonly mayHaveChildren?: boolean | undefined
  /** With the `ending` of a job that has had no task: what its claim has brought. */
  readonly succession?: Succession | undefined
  /** With an `ending`: a run that takes over its id, and gets its unread signals through `outbox`. */
  readonly successor?: CreateRun | undefined
}

/** Ends a run from outside and cancels its tasks. Refused if it has ended. */
export interface EndRun {
  readonly _tag: "EndRun"
  readonly key: string
  readonly at: number
  readonly ending: Ending
  readonly outbox: ReadonlyArray<OutboundMessage>
  /** The deadline that has passed, if that is why. Refused if a resume has set another. */
  readonly deadline?: number
  /** Refused unless the run has so many events. */
  readonly events?: number
  /** Refused if its inbox has more messages than this. */
  readonly unread?: number
  /** Refused if a worker has begun an attempt that it has not reported. The run's tasks are removed at once. */
  readonly ifWaiting?: boolean
  /** The entries that go with the messages in its inbox. It may name some that the run does not have. */
  readonly removed?: ReadonlyArray<EntryKey>
  /** As for `AdvanceRun`. */
  readonly successor?: CreateRun | undefined
  /** Its inbox stays to be read, for the run that takes its place. */
  readonly keepsInbox?: boolean
}

/** An ended run that is to go on, with one more event. It had the `id`, the outcome and `position` events when it was read. */
export interface Reopening {
  readonly key: string
  readonly id: string
  readonly outcome: string
  readonly position: number
  readonly event: string
  readonly deadline: number | null
}

/**
 * Makes a run go on together with its descendants. Refused unless each of them still stands as it was read. The run is
 * detached from its own parent, whose end would otherwise terminate it.
 */
export interface ReopenRun extends Reopening {
  readonly _tag: "ReopenRun"
  readonly at: number
  readonly descendants: ReadonlyArray<Reopening>
}

/** Marks a run as dismissed. Refused unless it has failed or timed out at this time. */
export interface DismissRun {
  readonly _tag: "DismissRun"
  readonly key: string
  readonly endedAt: number
  readonly at: number
}

/** Adds to a run's inbox and makes it due. Refused if it has ended. */
export interface Post extends NewMessage {
  readonly _tag: "Post"
  /** A signal is refused while the inbox is closed. An operator's message gives a parked run another trial. */
  readonly kind?: "signal" | "operator" | undefined
  readonly key: string
  readonly at: number
  /** The key of a signal, which is stored with it. Refused if the run has that entry. */
  readonly entry?: EntryRow | undefined
  /** It is stored with the message. Refused unless it is new. */
  readonly receipt?: NewReceipt | undefined
  /** Set if a body sends the signal. Refused unless its run has the `token` and lacks the `entry`, which is stored with the message. */
  readonly sender?: { readonly key: string; readonly token: string; readonly entry: EntryRow } | undefined
  /** Moves the run's deadline. Refused unless that is `from`. */
  readonly deadline?: { readonly from: number; readonly to: number }
}

/** Removes a task and posts a message to its run. Refused unless the task's token is this one. */
export interface EndTask {
  readonly _tag: "EndTask"
  readonly key: string
  readonly id: number
  readonly token: string | null
  /**
   * Set by a worker that ends another's task: the progress that it saw. Refused if a newer checkpoint has been stored.
   */
  readonly seen: { readonly progress: string | null } | null
  /** Whether the task has a limit, which others may be waiting for. */
  readonly hasLimit: boolean
  readonly at: number
  readonly message: string
}

/** Stores heartbeats. Refused unless the task's token is this one. */
export interface Beat {
  readonly _tag: "Beat"
  readonly key: string
  readonly id: number
  readonly token: string
  readonly progress: string
  readonly deadline: number | null
}

/** Ends the trial of a suspect that runs, so that another may start. Refused unless the task's token is this one. */
export interface EndTrial {
  readonly _tag: "EndTrial"
  readonly key: string
  readonly id: number
  readonly token: string
  readonly at: number
}

/** Gives a queued task a later deadline. Refused if it is cancelled or claimed, or unless its deadline is `from`. */
export interface DeferTask {
  readonly _tag: "DeferTask"
  readonly key: string
  readonly id: number
  readonly from: number
  readonly deadline: number
}

/** Stores a pause. It changes nothing if its target has a pause in force, or has had this very one. */
export interface BeginPause {
  readonly _tag: "BeginPause"
  readonly pause: PauseRow
}

/** Ends a pause, and leaves none of its due tasks a deadline more than `startWithin` away. */
export interface EndPause {
  readonly _tag: "EndPause"
  readonly pause: PauseRow
  readonly at: number
}

/** Records a worker. Its lease ends `lease` milliseconds from now on the store's clock, or never if that is null. */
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
 * Removes a run with all that belongs to it. Refused unless it had ended by `endedBy`, or if it `isKeptAt` `at`. A parent that is running loses
 * its owner, who may not have heard of the run yet and would start it again. A task that a worker holds stays until its
 * `EndTask`: it tells that worker to stop the attempt, and counts against its limit until then.
 */
export interface PurgeRun {
  readonly _tag: "PurgeRun"
  readonly key: string
  readonly parent: string | null
  readonly endedBy: number
  readonly at: number
}

/**
 * Has `continueAsNew` keep a run's events from a position on, until a time. With `until` null, it no longer does.
 * Until that time the run's new events are announced.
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
