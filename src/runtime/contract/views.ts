// What an engine tells about its runs and task lists. Times are milliseconds since the epoch.
import type * as DateTime from "effect/DateTime"
import * as Schema from "effect/Schema"
import { Message } from "../model/messages.ts"
import type { DebounceState } from "./debounces.ts"
import type { PlaceInLine } from "./lines.ts"
import type { Pause } from "./pauses.ts"
import type { FailedAttempt } from "../model/ActivityError.ts"
import { Event, type Outcome } from "../model/history.ts"
import type { Labels } from "../model/labels.ts"

/** Every status of a run. */
export const statuses = ["running", "parked", "succeeded", "failed", "cancelled", "timedOut", "terminated"] as const

/** Where a run stands. A parked run waits for code that can continue it, or for an operator. */
export type Status = (typeof statuses)[number]

/** The latest failed attempt of an activity: the activity's name, the code of its error, and when it ended. */
export interface LastFailure {
  readonly activity: string
  readonly code: string
  readonly at: number
}

/** The runs whose latest failure has the same activity and the same code. */
export interface FailingActivity extends LastFailure {
  /** When the first of these runs began to fail in this way. `at` is the latest failure of all. */
  readonly since: number
  /** How many of these runs are running, and how many have ended with this failure and are not dismissed. */
  readonly retrying: number
  readonly failed: number
  readonly timedOut: number
  /** Present if the activity lists the folders of watches: up to 100 of the watches that fail in this way. */
  readonly watches?: ReadonlyArray<FailingWatch>
}

/**
 * The runs of one workflow that have failed or timed out with the same `ownCode`, not through an activity, and are not
 * dismissed.
 */
export interface FailingWorkflow extends Pick<FailingActivity, "failed" | "timedOut"> {
  readonly workflow: string
  readonly ownCode: string
  /** When the first and the last of these runs ended. */
  readonly since: number
  readonly at: number
}

/** A watch that cannot look at its folder. */
export interface FailingWatch {
  /** The id of the watch's own run. */
  readonly id: string
  readonly name: string
  readonly folder: string
  readonly taskList: string
  /** The error of the watch's latest look at its folder. */
  readonly message: string
}

/** A run in a listing. */
export interface RunSummary {
  readonly id: string
  /** Tells apart the runs that have had this id, and marks a place in a listing. */
  readonly key: string
  /** For a job, the name of its activity. */
  readonly workflow: string
  /** Set if the run is a job: a run of one activity, with no workflow. */
  readonly job?: true
  readonly taskList: string
  readonly status: Status
  readonly startedAt: number
  readonly endedAt: number | undefined
  /**
   * Present while the run is retrying an activity, and after an activity has made the run or its child fail or time
   * out.
   */
  readonly lastFailure?: LastFailure
  /**
   * Present if the run has failed or timed out with no `lastFailure`: its error's `_tag`, or a code such as `TIMED_OUT`
   * or `DEFECT`.
   */
  readonly ownCode?: string
  /**
   * Set if the run has failed or timed out, and an operator has dismissed the failure or a new run has taken its id.
   */
  readonly dismissed?: true
  /** Present if the run has an `inOrder` key. The runs of a key have the same `name`, which does not reveal the key. */
  readonly line?: { readonly name: string; readonly isChild: boolean }
}

/** An activity that has been scheduled and has not ended. */
export interface PendingActivity {
  readonly step: number
  readonly activity: string
  readonly taskList: string
  /** Whether the call waits out a backoff, waits for a worker, or runs. */
  readonly state: "backoff" | "queued" | "running"
  /** The number of the current attempt. */
  readonly attempt: number
  readonly dueAt: number
  readonly startedAt: number | undefined
  readonly worker: string | undefined
  /** The time of the latest stored heartbeat, which lags by up to five seconds. */
  readonly lastHeartbeatAt: number | undefined
  readonly checkpoint: Schema.Json | undefined
  /** The name of a paused activity, while this activity's handler waits to call it. */
  readonly pausedCall?: string
  /** The attempts that have failed so far. */
  readonly attempts: ReadonlyArray<FailedAttempt>
}

/** An attempt that has ended, and that is not in its run's history yet. */
export interface ReportedAttempt extends Pick<
  PendingActivity,
  "step" | "activity" | "attempt" | "startedAt" | "worker"
> {
  readonly result: "succeeded" | "failed" | "cancelled"
  readonly endedAt: number
}

/** A run, with what it is waiting for or how it ended. Values are as their Schemas encode them. */
export interface RunDescription extends RunSummary {
  /** The run's payload. After `continueAsNew` it is the newest payload. */
  readonly payload: Schema.Json
  /** The id of the run that started this run. */
  readonly parent: string | undefined
  /** The priority and the fairness key, if the run was started with them. */
  readonly priority?: number
  readonly fairness?: string
  /** Present if the run was started with `inOrder`. */
  readonly inOrder?: PlaceInLine
  /** Present if the run was started with `debounce`, until the run ends. */
  readonly debounce?: DebounceState
  /** Present if the run has labels. */
  readonly labels?: Labels
  /** The latest value of each state, if the run has set any state. */
  readonly states?: Readonly<Record<string, Schema.Json>>
  /**
   * The reason why this process cannot decrypt the run, if it cannot. Each value of the run then only says that it is
   * encrypted.
   */
  readonly encrypted?: string
  /** When the run's timeout passes. */
  readonly deadline: number | undefined
  readonly outcome: Outcome | undefined
  /** Why the run is parked. */
  readonly parked: string | undefined
  /** Set if the run is parked because it kills its workers. It stays parked until an operator releases or ends it. */
  readonly quarantined?: true
  /** Set if the run is being cancelled, or is parked and will be cancelled once it can continue. */
  readonly cancelRequested?: true
  readonly activities: ReadonlyArray<PendingActivity>
  /**
   * Present if attempts have ended while the run is parked or has no worker. These attempts are not among `activities`.
   */
  readonly reported?: ReadonlyArray<ReportedAttempt>
  readonly timers: ReadonlyArray<{ readonly step: number; readonly fireAt: number }>
  /** The children that have not ended. */
  readonly children: ReadonlyArray<{ readonly step: number; readonly workflow: string; readonly id: string }>
  readonly awaitedSignals: ReadonlyArray<string>
  /** The names of the updates for which the run awaits a request, if there are any. */
  readonly awaitedUpdates?: ReadonlyArray<string>
  /**
   * The awaited signals and updates whose Schemas have a `Redacted`, if any, each as `signal NAME` or `request NAME`.
   */
  readonly awaitedSecrets?: ReadonlyArray<string>
}

/** Narrows a listing, which is ordered newest first. */
export interface ListOptions {
  readonly status?: Status | ReadonlyArray<Status> | undefined
  /** The name of a workflow, or of a job's activity. */
  readonly workflow?: string | undefined
  readonly idPrefix?: string | undefined
  /** Runs whose id has this text anywhere in it. Case counts. If few runs match, the search reads every id. */
  readonly idContains?: string | undefined
  /** The task list of the run itself. `"default"` has no index, so it is slow where nearly all runs are on other lists. */
  readonly taskList?: string | undefined
  /** Runs that are in the backlog of this task list, or that have an attempt in it. The search reads that whole backlog. */
  readonly waitingOn?: string | undefined
  /** Runs whose `lastFailure` has this activity, and this code. */
  readonly activity?: string | undefined
  readonly code?: string | undefined
  /** Runs whose `lastFailure` was at or after this time. */
  readonly failedSince?: DateTime.DateTime.Input | undefined
  /** Runs that have this `ownCode`. */
  readonly ownCode?: string | undefined
  /** Runs that are `dismissed`, or with `false` those that are not. */
  readonly dismissed?: boolean | undefined
  /** Runs that have all of these labels now. */
  readonly labels?: Labels | undefined
  /** Runs that started at or after this time. */
  readonly since?: DateTime.DateTime.Input | undefined
  /** Runs that started before this time. */
  readonly until?: DateTime.DateTime.Input | undefined
  /** Runs that ended at or after this time. No index has that time, so give a `status` too on a large store. */
  readonly endedSince?: DateTime.DateTime.Input | undefined
  /** The `key` of the last run on the previous page. */
  readonly after?: string | undefined
  /** The most runs on a page: 100 by default, and at most 10,000. */
  readonly limit?: number | undefined
}

/** Narrows a count. */
export type CountOptions = Omit<ListOptions, "after" | "limit">

/** An `onEnd` that a worker has stored. */
export interface HookDescription {
  /** The hook's name, as in `"alerts"`, or `"alerts@billing"` if its workers do not serve the default task list. */
  readonly name: string
  /** Whether a live worker has this hook. */
  readonly served: boolean
  /** How many endings wait for the hook to start their runs, and when the oldest of those endings happened. */
  readonly waiting: number
  readonly oldestAt: number | undefined
  /** Set if the hook gets no more endings, because no worker has had it for a week. */
  readonly retired?: true
}

/** What a worker stores about itself. */
export const WorkerInfo = Schema.Struct({
  identity: Schema.String,
  workflows: Schema.Array(Schema.String),
  activities: Schema.Array(Schema.String),
  /** The names of the worker's `onEnd` handlers, if it has any. */
  hooks: Schema.optionalKey(Schema.Array(Schema.String)),
  pollers: Schema.Int,
  slots: Schema.Int,
  slotsInUse: Schema.Int,
  ratePerSecond: Schema.optionalKey(Schema.Finite),
  /** The latest stall of the event loop that delayed the renewal of the worker's lease: its length and its end. */
  stall: Schema.optionalKey(Schema.Struct({ millis: Schema.Finite, endedAt: Schema.Finite })),
  /**
   * The id of a run that the worker has on trial, apart from other runs, because that run may have killed its last
   * owners.
   */
  onTrial: Schema.optionalKey(Schema.String),
  /** Set while the worker runs a call that has lost a worker before. */
  runsLostCall: Schema.optionalKey(Schema.Boolean),
  /** The ids of the runs whose attempts wait because `onTransfer` fails. */
  unreported: Schema.optionalKey(Schema.Array(Schema.String)),
  /** The ids of the pauses that the worker obeys. */
  pauses: Schema.optionalKey(Schema.Array(Schema.String)),
  /** How many of the tasks that the worker took became due in the last minute. */
  arrivals: Schema.Int,
  /** How many attempts the worker ended in the last minute. */
  completions: Schema.Int
})
export type WorkerInfo = typeof WorkerInfo.Type

/** Reads what a worker has stored about itself. */
export const readWorkerInfo: (text: string) => WorkerInfo = Schema.decodeUnknownSync(Schema.fromJsonString(WorkerInfo))

/** The time over which rates are counted. */
export const rateWindow = 60_000

export { anyHandler } from "../model/attempt.ts"

/** A worker whose lease holds. Its slot counts are 0 on an engine that does not know them. */
export interface WorkerDescription extends Omit<WorkerInfo, "arrivals" | "completions" | "pauses"> {
  readonly lastSeenAt: number
}

/** A task list that has a worker or work. */
export interface TaskListName {
  readonly name: string
  /** Whether the task list has a worker whose lease holds. */
  readonly served: boolean
}

/** The attempts of one activity that ended in one minute. */
export const Tally = Schema.Struct({
  /** When the minute began. */
  minute: Schema.Finite,
  taskList: Schema.String,
  activity: Schema.String,
  attempts: Schema.Int,
  /** How many of the attempts failed, by code. */
  failures: Schema.Array(Schema.Struct({ code: Schema.String, count: Schema.Int })),
  /** The duration of the longest attempt that succeeded, in milliseconds. */
  longest: Schema.Finite
})
export type Tally = typeof Tally.Type

/** How far back tallies are read. */
export const tallyWindow = 3 * 60 * 60 * 1000

/** Who serves a task list, and what waits on it. */
export interface TaskListDescription {
  readonly name: string
  readonly workers: ReadonlyArray<WorkerDescription>
  /** How many attempts and runs are due and wait for a worker. */
  readonly backlog: number
  /** How long the oldest work in the backlog has waited, in milliseconds. */
  readonly oldestAge: number | undefined
  /** The backlog by handler. */
  readonly waiting: ReadonlyArray<{
    readonly kind: "activity" | "workflow"
    readonly name: string
    readonly size: number
    readonly oldestAge: number
    /** Whether all waiting work of this handler has a limit. */
    readonly limited: boolean
    /**
     * How much of the handler's waiting work has each priority, the first priority first. It is absent if all of that
     * work has priority 3.
     */
    readonly priorities?: ReadonlyArray<{
      readonly priority: number
      readonly size: number
      readonly oldestAge: number
    }>
  }>
  /** The pauses of the list and of its activities, oldest first. */
  readonly pauses: ReadonlyArray<Pause>
  /** How many attempts became due in the last minute. */
  readonly arrivalsPerMinute: number
  /** How many attempts ended in the last minute. */
  readonly completionsPerMinute: number
}

/** Whether this process can do its work. */
export interface Health {
  readonly healthy: boolean
  /** What is wrong, in words. */
  readonly problems: ReadonlyArray<string>
}

/** A run's history with all that a replay needs. It is plain JSON. */
export const ExportedRun = Schema.Struct({
  format: Schema.Literal(1),
  id: Schema.String,
  /** Seeds the body's `Random`. */
  key: Schema.String,
  workflow: Schema.String,
  taskList: Schema.String,
  events: Schema.Array(Event).check(
    Schema.makeFilter((events) => events[0]?._tag === "RunStarted" || "must begin with RunStarted")
  ),
  /** The messages that a live run has not read yet. */
  inbox: Schema.optionalKey(Schema.Array(Message)),
  /** The latest checkpoints of its running attempts. */
  checkpoints: Schema.optionalKey(Schema.Array(Schema.Struct({ task: Schema.Int, checkpoint: Schema.Json })))
})
export type ExportedRun = typeof ExportedRun.Type
