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
import type { Succession, LinePlace, StoredLines } from "./lines.ts"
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
  /** Whether the child is terminated when that run ends. */
  readonly attached: boolean
}

/** Takeovers are counted up to this. The run is then a suspect, and its owner counts on, once for each trial. */
export const suspectAt = 2

/** About how many bytes one read or one write may carry. One value may be larger, and then goes alone. */
export const pageBytes = 4 * 2 ** 20

/** A claim brings a run's messages only if there are so few, and each is so small. Its owner reads the rest. */
export const claimedMessages = { count: 20, bytes: 8192 }

/** A claim brings the history of a run that changes hands only if that has so few events, and each is so small. */
export const claimedEvents = { count: 10, bytes: 4096 }

/** It brings the start of a new run if that has at most so many bytes. A job with a larger one needs a body. */
export const claimedStartBytes = 32_768

/** The failure that a run is retrying or has failed by. `kind` is as `kindOf` gives it. */
export interface FailureRow {
  readonly kind: string
  readonly at: number
  readonly since: number
}

/** A stored run. Times are milliseconds since the epoch. */
export interface RunRow extends Rank {
  /** Unique for ever and ordered by time, where an `id` may be used again. */
  readonly key: string
  readonly id: string
  /** The name of its workflow, or for a job that of its activity. */
  readonly workflow: string
  readonly job: boolean
  readonly taskList: string
  readonly status: Status
  readonly startedAt: number
  /** When its timeout passes. */
  readonly deadline: number | null
  readonly endedAt: number | null
  /** Its outcome once it has ended, or the reason while it is parked. */
  readonly detail: string | null
  /** Its definition's, when it was started. */
  readonly retention?: Retention | undefined
  readonly parent: Parent | null
  /** Its parent has ended, which has set its deadline to that time. So a worker ends it too. */
  readonly isOrphaned: boolean
  /** How many owners it has lost since it last made progress. */
  readonly takeovers: number
  readonly failure: FailureRow | null
  /** It has failed or timed out, and an operator has dismissed that or a new run has taken its id. */
  readonly isDismissed?: true | undefined
  /** Set if it was started in a line. */
  readonly inLine?: LinePlace | undefined
}

/** A worker's claim on a run or a task. A write that brings another fencing token is refused. */
export interface Claim {
  readonly worker: string
  readonly token: string
}

/** An attempt that a worker may have started under the claim of a job. The job's next write takes its place. */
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
  /** Set for a suspect while it is on trial: how many of the limit's running tasks may be on trial at once. */
  readonly suspects: number | null
}

/** One attempt of an activity, waiting or running. It is claimed at most once. */
export interface TaskRow extends Rank {
  readonly run: string
  readonly id: number
  readonly taskList: string
  readonly activity: string
  readonly dueAt: number
  /** When any worker may end it. */
  readonly deadline: number | null
  /** Claiming the task sets its deadline to this many milliseconds later. */
  readonly deadlineAfterClaim: number | null
  /** Its `scheduleToStart`. The end of a pause brings its deadline forward to this many milliseconds later. */
  readonly startWithin: number | null
  readonly claim: Claim | null
  readonly startedAt: number | null
  readonly cancelled: boolean
  readonly limit: TaskLimit | null
  /** The only worker that may claim it, which does so even without its handler. */
  readonly pin: string | null
  readonly spec: string
  readonly progress: string | null
}

/** Something that a run keeps beside its history. It outlasts `continueAsNew`, and goes with the run at the latest. */
export interface EntryRow {
  /** A `key` is one that a caller has chosen. A `delivery` guards a signal against a repeat of its write. */
  readonly kind: "label" | "state" | "answer" | "key" | "delivery"
  /** For a state or an answer, as `entryName` gives it. entries.ts names the others. */
  readonly name: string
  readonly value: string
  /** When its run stops needing it, which for a key is a day ahead. Retention counts from then. */
  readonly releasedAt?: number | null | undefined
}

/** What names one of a run's entries. */
export type EntryKey = Pick<EntryRow, "kind" | "name">

/** A name as an entry has it: short enough for an index. */
export const entryName = (name: string): string =>
  name.length > 250 ? `${name.slice(0, 200)}\t${shortHash(name)}` : name

/** A worker, present or past. */
export interface WorkerRow {
  readonly id: string
  readonly taskList: string
  readonly lastSeenAt: number
  /** Whether its lease still holds. */
  readonly alive: boolean
  readonly info: string
}

/** What one worker has counted in one minute. */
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
  /** The handlers of the runs and the tasks that the worker takes. */
  readonly workflows: ReadonlyArray<string>
  readonly jobs: ReadonlyArray<string>
  readonly activities: ReadonlyArray<string>
  /** The activities of which it takes no task and no new job, not even a task that is pinned to it. */
  readonly paused: ReadonlyArray<string>
  /** How many tasks and new runs it takes, together. */
  readonly slots: number
  /** How many runs it takes without a slot. With 0, runs that are due now do not count towards `nextDueAt`. */
  readonly maxRuns: number
  /** The workflows whose new runs it takes without a slot, and those of which it takes one that way if none gets a slot. */
  readonly slotless: ReadonlyArray<string>
  readonly starved: ReadonlyArray<string>
  /** No more tasks are taken once their `spec` and `progress` add up to this many bytes. */
  readonly maxBytes: number
  /** A claimed run is due again at this time, unless a write says otherwise. */
  readonly runsDueAgainAt: number
  /** An earlier try with this token failed, perhaps after committing. If it took tasks, only those are returned. */
  readonly repeated: boolean
}

/** An unread message. Numbers count up from 1, and those of the messages that have been read are missing. */
export interface MessageRow {
  readonly number: number
  readonly message: string
  readonly signal?: SignalHead | null | undefined
}

/** What is stored beside a signal or a request, so that its run's owner knows what waits without reading any value. */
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

/** How far a run that has not ended has come. */
export interface Progression {
  /** The position of its next event. */
  readonly events: number
  readonly isParked: boolean
  /** How many batches its feeds have, if any. */
  readonly feedBatches?: number | undefined
}

/** How a run that has an owner stands, with the first of its unread messages. */
export interface Unread {
  readonly token: string
  /** The position of its next event. */
  readonly events: number
  /** How many of its messages have been read, and so deleted. */
  readonly read: number
  /** The number of its last message. */
  readonly posted: number
  readonly messages: ReadonlyArray<InboxRow>
  readonly firstAttempt: FirstAttempt | null
}

/** A run that is due. One that the worker already holds keeps its token. */
export interface ClaimedRun extends Unread {
  readonly run: RunRow
  /** All its events, if they are within `claimedEvents`. */
  readonly history?: ReadonlyArray<string> | undefined
  /** Whether it is a new run that has been chosen for one of the request's slots. */
  readonly hasSlot: boolean
  readonly succession?: Succession | undefined
}

/** The most urgent of the work that waits for a slot. */
export interface Backlog {
  readonly priority: number
  /** Its fairness key, or `null` if it has several. */
  readonly fairness: number | null
  /** Whether new runs of a workflow wait, at any priority. */
  readonly hasWorkflows: boolean
}

/** The answer to a claim. */
export interface Claimed {
  readonly runs: ReadonlyArray<ClaimedRun>
  readonly tasks: ReadonlyArray<TaskRow>
  /** When to claim again. Unless something is written, nothing more becomes due before then. */
  readonly nextDueAt: number | null
  /** What it has left for lack of slots. That does not count towards `nextDueAt`. */
  readonly backlog: Backlog | null
}

/** What has passed a deadline or lost its worker, on any task list. */
export interface Overdue {
  /** `holder` is the worker that holds the task or that it is pinned to, if that is still on record. */
  readonly tasks: ReadonlyArray<{ readonly task: TaskRow; readonly holder: WorkerRow | null }>
  readonly runs: ReadonlyArray<RunRow>
  /** The cancelled tasks that the asking worker holds. */
  readonly cancelled: ReadonlyArray<{ readonly run: string; readonly id: number }>
  /** The first deadline after `now` of a run, or of a task that has no worker. */
  readonly nextDueAt: number | null
}

/** The work on a task list that is due and unclaimed, for one handler and one priority. A job waits for its activity. */
export interface BacklogRow {
  readonly kind: "activity" | "workflow"
  readonly name: string
  readonly priority: number
  readonly size: number
  readonly oldestDueAt: number
  /** How many of them became due at or after `since`. */
  readonly recent: number
  /** How many of them have a limit. */
  readonly limited: number
}

/**
 * Reads rows in order, from number `from` and before number `before`. With `bytes` it may stop early: at the latest
 * after the row that reaches so many.
 */
export type ReadPage<Row = string> = (
  key: string,
  from: number,
  before?: number,
  bytes?: number
) => Effect.Effect<ReadonlyArray<Row>, StoreError>

/** What an engine needs from storage. */
export interface Store extends Catalogs, KeptRuns, Snapshots, StoredValues, StoredFeeds, StoredHooks, StoredLines {
  /** Set if it has encryption keys. */
  readonly encryption?: KeyDuties | undefined
  /** Whether other processes use it. If not, it ends together with its workers, so leases need no renewing. */
  readonly shared: boolean
  /** How many commits may usefully be under way at once. */
  readonly commitsAtOnce: number
  /** The time on its own clock, which all its users follow. Without this, the local clock counts. */
  readonly now?: (() => Effect.Effect<number, StoreError>) | undefined
  /** Applies writes, each run's in order, and says for each whether it was accepted. Repeating a batch is harmless. */
  readonly commit: (writes: ReadonlyArray<Write>) => Effect.Effect<ReadonlyArray<boolean>, StoreError>
  /** Erases what the store's files still hold of the rows that have been removed. */
  readonly eraseRemoved?: () => Effect.Effect<void>
  readonly claim: (request: ClaimRequest) => Effect.Effect<Claimed, StoreError>
  readonly overdue: (worker: string, now: number, limit: number) => Effect.Effect<Overdue, StoreError>
  readonly runById: (id: string) => Effect.Effect<RunRow | undefined, StoreError>
  readonly runsByKey: (keys: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<RunRow>, StoreError>
  /** What a claim would bring of those runs that have an owner and have not ended, by their keys. It changes nothing. */
  readonly unread: (keys: ReadonlyArray<string>) => Effect.Effect<ReadonlyMap<string, Unread>, StoreError>
  /** Those of some runs that have not ended, by their keys. */
  readonly progressions: (keys: ReadonlyArray<string>) => Effect.Effect<ReadonlyMap<string, Progression>, StoreError>
  /** So many of the attached children that an ended run has left behind. */
  readonly orphansOf: (key: string, limit: number) => Effect.Effect<ReadonlyArray<RunRow>, StoreError>
  /** As of one moment: the keys of the runs that have an orphan which has not ended, or a cancelled attempt which a worker holds. */
  readonly stoppingRuns: (orphanedBy: number) => Effect.Effect<ReadonlyArray<string>, StoreError>
  /** May leave out `detail`. */
  readonly listRuns: (filter: RunFilter) => Effect.Effect<ReadonlyArray<RunRow>, StoreError>
  /** It ignores the filter's `limit`. */
  readonly countRuns: (filter: RunFilter) => Effect.Effect<number, StoreError>
  /** Counts the runs with one of `countedStatuses` that are not dismissed: those that fail by an activity, or the others. */
  readonly failures: (of: "activities" | "workflows") => Effect.Effect<ReadonlyArray<FailureCount>, StoreError>
  /** The first so many of the names of the workflows and jobs that have runs. */
  readonly workflows: (limit: number) => Effect.Effect<ReadonlyArray<string>, StoreError>
  /** A run's entries of some kinds, or those among them with a name. */
  readonly entries: (
    key: string,
    kinds: ReadonlyArray<EntryRow["kind"]>,
    name?: string
  ) => Effect.Effect<ReadonlyArray<EntryRow>, StoreError>
  /** The `key` entries that have a name, with the keys of their runs. */
  readonly keyEntries: (name: string) => Effect.Effect<ReadonlyArray<EntryRow & { readonly run: string }>, StoreError>
  /** Removes up to `limit` of the entries of one kind that were released by a time, and counts them. */
  readonly removeEntries: (
    kind: EntryRow["kind"],
    releasedBy: number,
    limit: number
  ) => Effect.Effect<number, StoreError>
  readonly saveOutbox: OutboxReports["save"]
  readonly outboxes: OutboxReports["list"]
  /** What it knows of a receipt. */
  readonly receiptStatus: (receipt: ReceiptKey) => Effect.Effect<ReceiptStatus, StoreError>
  /** A run's events by their positions. */
  readonly history: ReadPage
  /** Those that `continueAsNew` has dropped from its history, and that are kept for a follower. */
  readonly keptEvents: ReadPage
  /** Its unread messages by their numbers. */
  readonly messages: ReadPage<MessageRow>
  /** A page of its unread messages from a number on, without the texts of signals. `bytes` is as for a `ReadPage`. */
  readonly inbox: (key: string, from: number, bytes: number) => Effect.Effect<ReadonlyArray<InboxRow>, StoreError>
  /** May leave `spec` empty, because that can be large. */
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
   * Passes on the notices of every process's commits, this one's included. It may leave out those of a topic until
   * `whenNeeded` has ended for that.
   */
  readonly watch: (
    listener: Listener,
    whenNeeded: (topic: Topic) => Effect.Effect<void>
  ) => Effect.Effect<void, never, Scope.Scope>
}

/** The store of an engine. */
export const Store: Context.Service<Store, Store> = Context.Service("effect-pulse/Store")
