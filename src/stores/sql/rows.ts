// Converts the records of a SELECT into the engine's rows. Each result is `Required`, so that the compiler asks for a
// column even for an optional field.
import type { RunState, TaskState } from "../../runtime/engine/store/Tables.ts"
import type { LinePlace } from "../../runtime/engine/store/lines.ts"
import type {
  Claim,
  FirstAttempt,
  Parent,
  RunRow,
  TallyRow,
  TaskLimit,
  TaskRow,
  WorkerRow
} from "../../runtime/engine/store/Store.ts"
import type { RecordOf } from "./columns.ts"
import type * as Tables from "./tables.ts"

/** A whole record of a table. */
export type TableRecord<Name extends keyof typeof Tables.all> = RecordOf<(typeof Tables.all)[Name]>

/** A record of `runs`. */
export type RunRecord = TableRecord<"runs">

/** The part of a run's record that a listing reads. */
export type RunRowRecord = RecordOf<typeof Tables.runRow>

/** A record of `tasks`. */
export type TaskRecord = TableRecord<"tasks">

/** The part of a task's record that a commit reads. */
export type LockedTaskRecord = RecordOf<typeof Tables.lockedTask>

/** The part of a task's record that holds its limit. */
export type LimitRecord = RecordOf<typeof Tables.taskLimit>

/** A record of `workers`, with whether its lease holds. SQLite gives a boolean as a number. */
export type WorkerRecord = TableRecord<"workers"> & { readonly alive: boolean | number }

const toClaim = ({ token, worker }: RecordOf<typeof Tables.claim>): Required<Claim> | null =>
  worker === null ? null : { worker, token: token! }

/** The step that has started a run, if another run has. */
export const toParent = (row: Pick<RunRecord, "parent" | "parent_task" | "attached">): Required<Parent> | null =>
  row.parent === null ? null : { key: row.parent, task: row.parent_task!, attached: row.attached === 1 }

const toRetention = ({ keep_failed: failed, keep_succeeded: succeeded }: RunRowRecord): RunRow["retention"] =>
  (failed ?? succeeded) === null
    ? undefined
    : { ...(succeeded !== null && { succeeded }), ...(failed !== null && { failed }) }

/** A run's place, if it was started in a line. */
export const readLinePlace = ({
  line,
  line_place: place,
  line_terms: terms
}: RecordOf<typeof Tables.runInLine>): LinePlace | undefined =>
  line === null ? undefined : Object.assign(JSON.parse(terms!), { line, place })

/** A run as the engine sees it. */
export const toRun = (row: RunRowRecord): Required<RunRow> => ({
  key: row.key,
  id: row.id,
  workflow: row.workflow,
  job: row.job === 1,
  taskList: row.task_list,
  status: row.status,
  startedAt: row.started_at,
  deadline: row.deadline,
  endedAt: row.ended_at,
  detail: row.detail,
  takeovers: row.takeovers,
  retention: toRetention(row),
  isOrphaned: row.orphaned === 1,
  isDismissed: row.dismissed === 1 || undefined,
  priority: row.priority,
  fairness: row.fairness,
  failure: row.failure === null ? null : { kind: row.failure, at: row.failed_at!, since: row.failing_since! },
  inLine: readLinePlace(row),
  parent: toParent(row)
})

/** The attempt that a job may have begun under its claim. */
export const toFirstAttempt = (row: Pick<RunRecord, "attempt_worker" | "attempt_started_at">): FirstAttempt | null =>
  row.attempt_worker === null ? null : { worker: row.attempt_worker, startedAt: row.attempt_started_at! }

/** A run as a write sees it. Any write takes a claimed run out of the queue of new runs. */
export const toRunState = (row: RunRecord): Required<RunState> => ({
  row: toRun(row),
  claim: toClaim(row),
  wakeAt: row.claimed_until ?? row.wake_at,
  isNew: row.is_new === 1 && row.claimed_until === null,
  firstAttempt: toFirstAttempt(row),
  events: row.events,
  posted: row.messages_posted,
  read: row.messages_read,
  isInboxClosed: row.sealed === 1,
  followedUntil: row.followed_until
})

/** A task as a write sees it. */
export const toTaskState = (row: LockedTaskRecord): Required<TaskState> => ({
  run: row.run,
  id: row.id,
  claim: toClaim(row),
  dueAt: row.due_at,
  deadline: row.deadline,
  cancelled: row.cancelled === 1,
  progress: row.progress,
  limit: toLimit(row)
})

/** The limit in a record, if it has one. */
export const toLimit = ({
  concurrency = null,
  limit_name: name,
  spacing,
  suspects = null
}: Partial<LimitRecord>): TaskLimit | null => (name ? { name, concurrency, spacing: spacing!, suspects } : null)

/** A task as the engine sees it. */
export const toTask = (row: TaskRecord): Required<TaskRow> => ({
  ...toTaskState(row),
  taskList: row.task_list,
  activity: row.activity,
  pin: row.pin,
  priority: row.priority,
  fairness: row.fairness,
  deadlineAfterClaim: row.allowance,
  startWithin: row.start_within,
  startedAt: row.started_at,
  spec: row.spec
})

/** A worker as the engine sees it. */
export const toWorker = (row: WorkerRecord): Required<WorkerRow> => ({
  id: row.id,
  taskList: row.task_list,
  lastSeenAt: row.last_seen_at,
  alive: Boolean(row.alive),
  info: row.info
})

/** A tally as the engine sees it. */
export const toTally = ({ counts, minute, worker }: TableRecord<"tallies">): Required<TallyRow> => ({
  worker,
  minute,
  counts
})

/** The earliest of some times, where `null` means never. */
export const earliest = (times: ReadonlyArray<number | null>): number | null =>
  times.reduce((first, time) => (first === null || (time !== null && time < first) ? time : first), null)
