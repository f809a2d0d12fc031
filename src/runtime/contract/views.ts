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

/** Where a run stands. A parked run waits for code that can carry it on, or for an operator. */
export type Status = (typeof statuses)[number]

/** The latest failed attempt of an activity: the activity's name, the code of its error, and when it ended. */
export interface LastFailure {
  readonly activity: string
  readonly code: string
  readonly at: number
}

/** The runs whose latest failure was one activity's, with one code. */
export interface FailingActivity extends LastFailure {
  /** When the first of them began to fail so. `at` is the latest failure of all. */
  readonly since: number
  /** How many of them are running, and how many have ended so and are not dismissed. */
  readonly retrying: number
  readonly failed: number
  readonly timedOut: number
  /** If it is the look of watches at their folders: up to 100 of those that fail so. */
  readonly watches?: ReadonlyArray<FailingWatch>
}

/** The runs of one workflow that have failed or timed out by no activity, with one `ownCode`, and are not dismissed. */
export interface FailingWorkflow extends Pick<FailingActivity, "failed" | "timedOut"> {
  readonly workflow: string
  readonly ownCode: string
  /** When the first and the last of them ended. */
  readonly since: number
  readonly at: number
}

/** A watch that cannot look at its folder. */
export interface FailingWatch {
  /** That of its own run. */
  readonly id: string
  readonly name: string
  readonly folder: string
  readonly taskList: string
  /** The error of its latest look. */
  readonly message: string
}

/** A run in a listing. */
export interface RunSummary {
  readonly id: string
  /** Tells apart the runs that have had this id, and marks a place in a listing. */
  readonly key: string
  /** For a job, the name of its activity. */
  readonly workflow: string
  /** Set if it is a job: a run of one activity, with no workflow. */
  readonly job?: true
  readonly taskList: string
  readonly status: Status
  readonly startedAt: number
  readonly endedAt: number | undefined
  /** Present while it is retrying an activity, and once that has made it or its child fail or time out. */
  readonly lastFailure?: LastFailure
  /** Present if it has failed or timed out with no `lastFailure`: its error's `_tag`, or a code such as `TIMED_OUT` or `DEFECT`. */
  readonly ownCode?: string
  /** Set if it has failed or timed out, and an operator has dismissed that or a new run has taken its id. */
  readonly dismissed?: true
  /** Present if it has an `inOrder` key. The runs of a key have the same `name`, which does not tell the key. */
  readonly line?: { readonly name: string; readonly isChild: boolean }
}

/** An activity that has been scheduled and has not ended. */
export interface PendingActivity {
  readonly step: number
  readonly activity: string
  readonly taskList: string
  /** It waits out a backoff, waits for a worker, or runs. */
  readonly state: "backoff" | "queued" | "running"
  /** The number of the current attempt. */
  readonly attempt: number
  readonly dueAt: number
  readonly startedAt: number | undefined
  readonly worker: string | undefined
  /** As stored, which lags by up to five seconds. */
  readonly lastHeartbeatAt: number | undefined
  readonly checkpoint: Schema.Json | undefined
  /** Present while its handler waits to call a paused activity: the name of that activity. */
  readonly pausedCall?: string
  /** The attempts that have failed so far. */
  readonly attempts: ReadonlyArray<FailedAttempt>
}

/** An attempt that has ended, of which its run has not taken note yet. */
export interface ReportedAttempt extends Pick<
  PendingActivity,
  "step" | "activity" | "attempt" | "startedAt" | "worker"
> {
  readonly result: "succeeded" | "failed" | "cancelled"
  readonly endedAt: number
}

/** A run, with what it is waiting for or how it ended. Values are as their Schemas encode them. */
export interface RunDescription extends RunSummary {
  /** The newest, if it has continued as new. */
  readonly payload: Schema.Json
  /** The id of the run that started it. */
  readonly parent: string | undefined
  /** As it was started with them, if it was. */
  readonly priority?: number
  readonly fairness?: string
  /** Present if it was started with `inOrder`. */
  readonly inOrder?: PlaceInLine
  /** Present if it was started with `debounce`, until it ends. */
  readonly debounce?: DebounceState
  /** Present if it has any. */
  readonly labels?: Labels
  /** Present if it has set any: the latest value of each of its states. */
  readonly states?: Readonly<Record<string, Schema.Json>>
  /** Present if this process cannot decrypt it: the reason. Each of its values then says that it is encrypted. */
  readonly encrypted?: string
  /** When its timeout passes. */
  readonly deadline: number | undefined
  readonly outcome: Outcome | undefined
  /** Why it is parked. */
  readonly parked: string | undefined
  /** Set if it is parked because it kills its workers. It then stays so until an operator releases or ends it. */
  readonly quarantined?: true
  /** Set if it is being cancelled, or is parked and will be once it can go on. */
  readonly cancelRequested?: true
  readonly activities: ReadonlyArray<PendingActivity>
  /** Present if attempts have ended while the run is parked or has no worker. They are not among `activities`. */
  readonly reported?: ReadonlyArray<ReportedAttempt>
  readonly timers: ReadonlyArray<{ readonly step: number; readonly fireAt: number }>
  /** Those that have not ended. */
  readonly children: ReadonlyArray<{ readonly step: number; readonly workflow: string; readonly id: string }>
  readonly awaitedSignals: ReadonlyArray<string>
  /** Present if it waits for a request to any: the names of those updates. */
  readonly awaitedUpdates?: ReadonlyArray<string>
  /** Present if the Schema of any of those has a `Redacted`: each as `signal NAME` or `request NAME`. */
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
  /** The `key` of the last run of the page before. */
  readonly after?: string | undefined
  /** 100 if left out, and at most 10,000. */
  readonly limit?: number | undefined
}

/** Narrows a count. */
export type CountOptions = Omit<ListOptions, "after" | "limit">

/** An `onEnd` that a worker has stored. */
export interface HookDescription {
  /** As in `"alerts"`, or `"alerts@billing"` if the task list of its workers is not the default one. */
  readonly name: string
  /** Whether a worker that has it is alive. */
  readonly served: boolean
  /** How many endings wait for it to start their runs, and when the oldest of them happened. */
  readonly waiting: number
  readonly oldestAt: number | undefined
  /** Set if it gets no more endings, because the workers have been without it for a week. */
  readonly retired?: true
}

/** What a worker stores about itself. */
export const WorkerInfo = Schema.Struct({
  identity: Schema.String,
  workflows: Schema.Array(Schema.String),
  activities: Schema.Array(Schema.String),
  /** The names of its `onEnd` handlers, if it has any. */
  hooks: Schema.optionalKey(Schema.Array(Schema.String)),
  pollers: Schema.Int,
  slots: Schema.Int,
  slotsInUse: Schema.Int,
  ratePerSecond: Schema.optionalKey(Schema.Finite),
  /** The last time that its event loop held up the renewal of its lease: for how long, and until when. */
  stall: Schema.optionalKey(Schema.Struct({ millis: Schema.Finite, endedAt: Schema.Finite })),
  /** The id of a run that it is trying apart from the others, because that may have killed its last owners. */
  onTrial: Schema.optionalKey(Schema.String),
  /** Set while it runs a call that has lost a worker before. */
  runsLostCall: Schema.optionalKey(Schema.Boolean),
  /** The ids of the runs whose attempts wait because `onTransfer` fails. */
  unreported: Schema.optionalKey(Schema.Array(Schema.String)),
  /** The ids of the pauses that it obeys. */
  pauses: Schema.optionalKey(Schema.Array(Schema.String)),
  /** How many of the tasks that it took became due in the last minute. */
  arrivals: Schema.Int,
  /** How many attempts it ended in the last minute. */
  completions: Schema.Int
})
export type WorkerInfo = typeof WorkerInfo.Type

/** Reads what a worker has stored about itself. */
export const readWorkerInfo: (text: string) => WorkerInfo = Schema.decodeUnknownSync(Schema.fromJsonString(WorkerInfo))

/** The time over which rates are counted. */
export const rateWindow = 60_000

export { anyHandler } from "../model/attempt.ts"

/** A worker whose lease holds. On an engine that does not know its slots, they are 0. */
export interface WorkerDescription extends Omit<WorkerInfo, "arrivals" | "completions" | "pauses"> {
  readonly lastSeenAt: number
}

/** A task list that has a worker or work. */
export interface TaskListName {
  readonly name: string
  /** Whether it has a worker whose lease holds. */
  readonly served: boolean
}

/** The attempts of one activity that ended in one minute. */
export const Tally = Schema.Struct({
  /** When the minute began. */
  minute: Schema.Finite,
  taskList: Schema.String,
  activity: Schema.String,
  attempts: Schema.Int,
  /** How many of them failed, by code. */
  failures: Schema.Array(Schema.Struct({ code: Schema.String, count: Schema.Int })),
  /** The longest that succeeded, in milliseconds. */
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
  /** How long the oldest of them has waited, in milliseconds. */
  readonly oldestAge: number | undefined
  /** The backlog by handler. */
  readonly waiting: ReadonlyArray<{
    readonly kind: "activity" | "workflow"
    readonly name: string
    readonly size: number
    readonly oldestAge: number
    /** Whether all of them have a limit. */
    readonly limited: boolean
    /** Present unless all of them have priority 3: how many have each priority, the first priority first. */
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
