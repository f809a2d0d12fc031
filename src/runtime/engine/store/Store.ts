// The interface of a store. It keeps rows and checks fencing tokens, and never reads the JSON in them.
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { OutboxReports } from "../../contract/outboxes.ts"
import type { FailureCount } from "../../contract/failures.ts"
import type { RunFilter } from "../../contract/filter.ts"
import type { Status } from "../../contract/views.ts"
import type { Address } from "../../model/history.ts"
import type { Retention } from "../../model/retention.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { StoredFeeds } from "./feeds.ts"
import type { StoredHooks } from "./hooks.ts"
import type { Catalogs } from "./catalogs.ts"
import type { NextInLine, LinePlace, StoredLines } from "./lines.ts"
import type { Listener, Topic } from "./notices.ts"
import type { PauseRow } from "./pauses.ts"
import type { Rank } from "./queues.ts"
import type { ReceiptKey, ReceiptStatus } from "./receipts.ts"
import type { KeptRuns } from "./retention.ts"
import type { Snapshots } from "./snapshots.ts"
import type { KeyDuties, StoredValues } from "./values.ts"
import type { Write } from "./writes.ts"
import { shortHash } from "../../../internal/ids.ts"

/** The step of another run that has started a run. */
export interface Parent {
  readonly key: string
  readonly task: number
  /** Whether the child is terminated when its parent ends. */
  readonly attached: boolean
}

/**
 * A claim counts a run's takeovers up to this number. The run is then suspected of killing its workers, and its owner
 * adds one to the count for each trial.
 */
export const suspectAt = 2

/** About how many bytes one read or one write may carry. One value may be larger, and then goes alone. */
export const pageBytes = 4 * 2 ** 20

/** A claim returns a run's messages only within this count and this size per message. The owner reads the rest. */
export const claimedMessages = { count: 20, bytes: 8192 }

/** When a run changes owner, the claim returns its history only within this count and this size per event. */
export const claimedEvents = { count: 10, bytes: 4096 }

/**
 * A claim returns the first event of a new run up to this size. A job with a larger event is loaded like a workflow.
 */
export const claimedStartBytes = 32_768

/** The failure that a run is retrying, or that ended it. `kind` is the result of `kindOf`. */
export interface FailureRow {
  readonly kind: string
  readonly at: number
  readonly since: number
}

/** A stored run. Times are milliseconds since the epoch. */
export interface RunRow extends Rank {
  /** Identifies the run for ever, whereas an `id` may be used again. Keys sort by creation time. */
  readonly key: string
  readonly id: string
  /** The name of the run's workflow, or of a job's activity. */
  readonly workflow: string
  readonly job: boolean
  readonly taskList: string
  readonly status: Status
  readonly startedAt: number
  /** When the run times out. */
  readonly deadline: number | null
  readonly endedAt: number | null
  /** The run's outcome once it has ended, or the reason why it is parked. */
  readonly detail: string | null
  /** The retention that the run's definition had when the run was started. */
  readonly retention?: Retention | undefined
  readonly parent: Parent | null
  /**
   * Whether the run's parent has ended. That sets the run's deadline to the same time, so a rescuer ends the run too.
   */
  readonly isOrphaned: boolean
  /** How many owners the run has lost since it last made progress. */
  readonly takeovers: number
  readonly failure: FailureRow | null
  /** Set if the run has failed or timed out, and either an operator has dismissed it or a new run has taken its id. */
  readonly isDismissed?: true | undefined
  /** Set if the run was started in a line. */
  readonly inLine?: LinePlace | undefined
}

/** A worker's claim on a run or a task. A write that brings another fencing token is refused. */
export interface Claim {
  readonly worker: string
  readonly token: string
}

/** Records that a worker may have started a job's attempt without a task. The job's next write clears this record. */
export interface FirstAttempt {
  readonly worker: string
  readonly startedAt: number
}

/** A limit that all tasks with this `name` share, on any task list. */
export interface TaskLimit {
  readonly name: string
  readonly concurrency: number | null
  /** The milliseconds between two starts. */
  readonly spacing: number
  /** Set while the task is a suspect on trial: how many of the limit's running tasks may be on trial at once. */
  readonly suspects: number | null
}

/** One attempt of an activity, waiting or running. It is claimed at most once. */
export interface TaskRow extends Rank {
  readonly run: string
  readonly id: number
  readonly taskList: string
  readonly activity: string
  readonly dueAt: number
  /** The time from which any worker's rescuer may end the task. */
  readonly deadline: number | null
  /** Claiming the task sets its deadline to this many milliseconds later. */
  readonly deadlineAfterClaim: number | null
  /** The call's `scheduleToStart`. When a pause ends, the task's deadline is at most this many milliseconds away. */
  readonly startWithin: number | null
  readonly claim: Claim | null
  readonly startedAt: number | null
  readonly cancelled: boolean
  readonly limit: TaskLimit | null
  /** The only worker that may claim the task. That worker claims it even if it lacks the handler. */
  readonly pin: string | null
  readonly spec: string
  readonly progress: string | null
}

/**
 * A label, state, answer or signal key that a run keeps beside its history. It is stored in the same write as the
 * events or the message that led to it. It outlasts `continueAsNew`, and is removed with the run at the latest.
 */
export interface EntryRow {
  /**
   * A `key` records a signal key that a caller chose. A `delivery` keeps a repeated write from sending a signal twice.
   */
  readonly kind: "label" | "state" | "answer" | "key" | "delivery"
  /** For a state or an answer, the result of `entryName`. entries.ts builds the names of the other kinds. */
  readonly name: string
  readonly value: string
  /** When the run stops needing the entry. A key is released a day in the future. Retention counts from this time. */
  readonly releasedAt?: number | null | undefined
}

/** Identifies one of a run's entries. */
export type EntryKey = Pick<EntryRow, "kind" | "name">

/** Shortens a long name so that it fits into an index. */
export const entryName = (name: string): string =>
  name.length > 250 ? `${name.slice(0, 200)}\t${shortHash(name)}` : name

/** A worker, present or past. */
export interface WorkerRow {
  readonly id: string
  readonly taskList: string
  readonly lastSeenAt: number
  /** Whether the worker's lease is still valid, by the store's clock. */
  readonly alive: boolean
  readonly info: string
}

/** The statistics that one worker has counted in one minute. */
export interface TallyRow {
  readonly worker: string
  /** When the minute began. */
  readonly minute: number
  readonly counts: string
}

/** Asks for the work that is due, in the order that choose.ts gives. */
export interface ClaimRequest {
  readonly claim: Claim
  readonly now: number
  /** The worker claims again by this time, so `nextDueAt` may leave out what is due later. */
  readonly horizon?: number | undefined
  readonly taskList: string
  /** The names of the workflows, jobs and activities that the worker can run. */
  readonly workflows: ReadonlyArray<string>
  readonly jobs: ReadonlyArray<string>
  readonly activities: ReadonlyArray<string>
  /** The paused activities. The worker takes none of their tasks or new jobs, not even a task that is pinned to it. */
  readonly paused: ReadonlyArray<string>
  /** The worker's free slots: how many tasks and new runs it takes in total. */
  readonly slots: number
  /** How many runs the worker takes without a slot. With 0, runs that are due now do not count towards `nextDueAt`. */
  readonly maxRuns: number
  /**
   * The worker takes all new runs of a `slotless` workflow without a slot. Of a `starved` workflow it takes one new run
   * that way, if no run of that workflow gets a slot.
   */
  readonly slotless: ReadonlyArray<string>
  readonly starved: ReadonlyArray<string>
  /** No more tasks are taken once their `spec` and `progress` add up to this many bytes. */
  readonly maxBytes: number
  /**
   * A claimed run is due again at this time, unless a write says otherwise. A new run that has had no write may then
   * wait for a slot again, unless `overdue` has found its worker dead.
   */
  readonly runsDueAgainAt: number
  /**
   * Set if an earlier try with this token failed, perhaps after committing. If that try took tasks, only they are
   * returned.
   */
  readonly repeated: boolean
}

/** An unread message. Numbers count up from 1, with gaps where messages have been read and deleted. */
export interface MessageRow {
  readonly number: number
  readonly message: string
  readonly signal?: SignalHead | null | undefined
}

/** The columns beside a signal or a request. They tell the run's owner what is waiting, without a read of any value. */
export interface SignalHead extends Address {
  readonly key: string
  readonly at: number
}

/** An unread message as its owner first sees it. A signal's text may be left out. */
export interface InboxRow {
  readonly number: number
  readonly bytes: number
  readonly signal: SignalHead | null
  readonly message: string | null
}

/** The progress of a run that has not ended. */
export interface Progression {
  /** The position of the run's next event. */
  readonly events: number
  readonly isParked: boolean
  /** How many batches the run's feeds have, if any. */
  readonly feedBatches?: number | undefined
}

/** The state of an owned run, with its first unread messages. */
export interface Unread {
  readonly token: string
  /** The position of the run's next event. */
  readonly events: number
  /** How many of the run's messages have been read and deleted. */
  readonly read: number
  /** The number of the run's latest message. */
  readonly posted: number
  readonly messages: ReadonlyArray<InboxRow>
  readonly firstAttempt: FirstAttempt | null
}

/** A run that a claim has taken. A run that the worker already owns keeps its token. */
export interface ClaimedRun extends Unread {
  readonly run: RunRow
  /** The run's whole history, if it is within `claimedEvents`. */
  readonly history?: ReadonlyArray<string> | undefined
  /** Whether this is a new run that has been given one of the request's slots. */
  readonly hasSlot: boolean
  readonly nextInLine?: NextInLine | undefined
}

/** Describes the most urgent work that waits for a slot. */
export interface Backlog {
  readonly priority: number
  /** The fairness key of that work, or `null` if it has several keys. */
  readonly fairness: number | null
  /** Whether new runs of a workflow wait, at any priority. */
  readonly hasWorkflows: boolean
}

/** The answer to a claim. */
export interface Claimed {
  readonly runs: ReadonlyArray<ClaimedRun>
  readonly tasks: ReadonlyArray<TaskRow>
  /** When to claim again. Without a new write, nothing more becomes due before this time. */
  readonly nextDueAt: number | null
  /** The work that the claim has left for lack of slots. It does not count towards `nextDueAt`. */
  readonly backlog: Backlog | null
}

/** The tasks and runs, on any task list, that have passed a deadline or lost their worker. */
export interface Overdue {
  /**
   * `holder` is the worker that has claimed the task, or to which the task is pinned, if the store still has its row.
   */
  readonly tasks: ReadonlyArray<{ readonly task: TaskRow; readonly holder: WorkerRow | null }>
  readonly runs: ReadonlyArray<RunRow>
  /** The cancelled tasks that the asking worker holds. */
  readonly cancelled: ReadonlyArray<{ readonly run: string; readonly id: number }>
  /** The first deadline after `now` among all runs and unclaimed tasks. */
  readonly nextDueAt: number | null
}

/** Counts the due and unclaimed work of one task list, handler and priority. A job is counted under its activity. */
export interface BacklogRow {
  readonly kind: "activity" | "workflow"
  readonly name: string
  readonly priority: number
  readonly size: number
  readonly oldestDueAt: number
  /** How many of these tasks and runs became due at or after `since`. */
  readonly recent: number
  /** How many of these tasks have a limit. */
  readonly limited: number
}

/**
 * Reads a run's rows in order, from number `from` up to but not including `before`. With `bytes` the page may end
 * early, at the latest after the row that brings its size to `bytes`.
 */
export type ReadPage<Row = string> = (
  key: string,
  from: number,
  before?: number,
  bytes?: number
) => Effect.Effect<ReadonlyArray<Row>, StoreError>

/** What an engine needs from storage. */
export interface Store extends Catalogs, KeptRuns, Snapshots, StoredValues, StoredFeeds, StoredHooks, StoredLines {
  /** Set if the store has encryption keys. */
  readonly encryption?: KeyDuties | undefined
  /** Whether other processes use the store. If not, the store ends with its workers, so leases need no renewal. */
  readonly shared: boolean
  /** How many commits may usefully be under way at once. */
  readonly commitsAtOnce: number
  /** Reads the store's clock, which every process follows. If this is absent, the local clock is used. */
  readonly now?: (() => Effect.Effect<number, StoreError>) | undefined
  /** Applies writes, each run's in order, and says for each whether it was accepted. Repeating a batch is harmless. */
  readonly commit: (writes: ReadonlyArray<Write>) => Effect.Effect<ReadonlyArray<boolean>, StoreError>
  /** Erases what the store's files still hold of the rows that have been removed. */
  readonly eraseRemoved?: () => Effect.Effect<void>
  readonly claim: (request: ClaimRequest) => Effect.Effect<Claimed, StoreError>
  readonly overdue: (worker: string, now: number, limit: number) => Effect.Effect<Overdue, StoreError>
  readonly runById: (id: string) => Effect.Effect<RunRow | undefined, StoreError>
  readonly runsByKey: (keys: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<RunRow>, StoreError>
  /**
   * Reads, by run key, what a claim would return for the given runs that are owned and have not ended. It changes
   * nothing.
   */
  readonly unread: (keys: ReadonlyArray<string>) => Effect.Effect<ReadonlyMap<string, Unread>, StoreError>
  /** Reads, by run key, the progress of the given runs that have not ended. */
  readonly progressions: (keys: ReadonlyArray<string>) => Effect.Effect<ReadonlyMap<string, Progression>, StoreError>
  /** Lists up to `limit` attached children that are still running although their parent has ended. */
  readonly orphansOf: (key: string, limit: number) => Effect.Effect<ReadonlyArray<RunRow>, StoreError>
  /**
   * Lists, in one consistent read, the keys of the runs that have a running orphan or a cancelled attempt that a worker
   * still holds.
   */
  readonly stoppingRuns: (orphanedBy: number) => Effect.Effect<ReadonlyArray<string>, StoreError>
  /** The rows may lack `detail`. */
  readonly listRuns: (filter: RunFilter) => Effect.Effect<ReadonlyArray<RunRow>, StoreError>
  /** Ignores the filter's `limit`. */
  readonly countRuns: (filter: RunFilter) => Effect.Effect<number, StoreError>
  /**
   * Counts the undismissed runs that have one of `countedStatuses`. With "activities" it counts the runs whose failure
   * comes from an activity, and with "workflows" all others.
   */
  readonly failures: (of: "activities" | "workflows") => Effect.Effect<ReadonlyArray<FailureCount>, StoreError>
  /** Lists up to `limit` names of workflows and jobs that have runs, in order. */
  readonly workflows: (limit: number) => Effect.Effect<ReadonlyArray<string>, StoreError>
  /** Reads a run's entries of the given kinds, or only the entries with the given name. */
  readonly entries: (
    key: string,
    kinds: ReadonlyArray<EntryRow["kind"]>,
    name?: string
  ) => Effect.Effect<ReadonlyArray<EntryRow>, StoreError>
  /** Reads the `key` entries with this name across all runs, each with the key of its run. */
  readonly keyEntries: (name: string) => Effect.Effect<ReadonlyArray<EntryRow & { readonly run: string }>, StoreError>
  /** Removes up to `limit` entries of one kind that were released by the given time, and returns their number. */
  readonly removeEntries: (
    kind: EntryRow["kind"],
    releasedBy: number,
    limit: number
  ) => Effect.Effect<number, StoreError>
  readonly saveOutbox: OutboxReports["save"]
  readonly outboxes: OutboxReports["list"]
  /** Says whether the write with this receipt was stored, refused or never seen. */
  readonly receiptStatus: (receipt: ReceiptKey) => Effect.Effect<ReceiptStatus, StoreError>
  /** A run's events by their positions. */
  readonly history: ReadPage
  /** The events that `continueAsNew` has dropped from a run's history, and that are kept for a follower. */
  readonly keptEvents: ReadPage
  /** A run's unread messages by their numbers. */
  readonly messages: ReadPage<MessageRow>
  /** A page of a run's unread messages, without the texts of signals. `bytes` is as for a `ReadPage`. */
  readonly inbox: (key: string, from: number, bytes: number) => Effect.Effect<ReadonlyArray<InboxRow>, StoreError>
  /** A task's `spec` may be left empty, because it can be large. */
  readonly tasksOf: (key: string) => Effect.Effect<ReadonlyArray<TaskRow>, StoreError>
  readonly pauses: () => Effect.Effect<ReadonlyArray<PauseRow>, StoreError>
  readonly workers: () => Effect.Effect<ReadonlyArray<WorkerRow>, StoreError>
  readonly tallies: (since: number) => Effect.Effect<ReadonlyArray<TallyRow>, StoreError>
  /** The task lists that have a task, or a run that is to be woken. */
  readonly taskLists: () => Effect.Effect<ReadonlyArray<string>, StoreError>
  readonly backlog: (
    taskList: string,
    now: number,
    since: number
  ) => Effect.Effect<ReadonlyArray<BacklogRow>, StoreError>
  /**
   * Gives the listener the notices of every process's commits, including this process's. The store may leave out a
   * topic's notices until `whenNeeded(topic)` has completed.
   */
  readonly watch: (
    listener: Listener,
    whenNeeded: (topic: Topic) => Effect.Effect<void>
  ) => Effect.Effect<void, never, Scope.Scope>
}

/** The store of an engine. */
export const Store: Context.Service<Store, Store> = Context.Service("effect-pulse/Store")
