// Every column, declared once. A new column also needs a migration and a line in rows.ts, and the compiler asks for
// both. Two names differ from the code's: `allowance` is `deadlineAfterClaim`, and `sealed` is `isInboxClosed`.
import type { Fragment } from "effect/sql/Statement"
import * as Struct from "effect/Struct"
import { shortHash } from "../../internal/ids.ts"
import type { OutboxReport } from "../../runtime/contract/outboxes.ts"
import type { RunState, TaskState } from "../../runtime/engine/store/Tables.ts"
import type { BatchRow } from "../../runtime/engine/store/feeds.ts"
import { nameOfTarget, type PauseRow } from "../../runtime/engine/store/pauses.ts"
import {
  type LimitedQueue,
  type Queue,
  queueIdOf,
  queueOfRun,
  type TaskPlacement
} from "../../runtime/engine/store/queues.ts"
import type { EndingKey, EndingRow, HookRow, StoredHook } from "../../runtime/engine/store/hooks.ts"
import type { NewReceipt, ReceiptKey } from "../../runtime/engine/store/receipts.ts"
import type { Claim, EntryKey, EntryRow, TallyRow, TaskRow } from "../../runtime/engine/store/Store.ts"
import type { Follow, NewMessage, SaveWorker } from "../../runtime/engine/store/writes.ts"
import { type Columns, float, integer, millis, text } from "./columns.ts"

/** The columns that name a receipt. */
export const receiptKey = {
  sender: text((receipt) => receipt.sender),
  number: text((receipt) => receipt.number)
} satisfies Columns<ReceiptKey>

/** The columns that say who has claimed a run or a task. */
export const claim = {
  worker: text(({ claim }) => claim?.worker ?? null),
  token: text(({ claim }) => claim?.token ?? null)
} satisfies Columns<{ readonly claim: Claim | null }>

/** The columns of `runs` that hold its failure. */
export const runFailure = {
  failure: text(({ row }) => row.failure?.kind ?? null),
  failed_at: millis(({ row }) => row.failure?.at ?? null),
  failing_since: millis(({ row }) => row.failure?.since ?? null)
} satisfies Columns<RunState>

/** The columns of `runs` that hold its place in a line. `line_terms` has the fields that no index needs, as JSON. */
export const runInLine = {
  line: text(({ row }) => row.inLine?.line ?? null),
  line_place: float(({ row }) => row.inLine?.place ?? null),
  line_terms: text(({ row }) =>
    row.inLine ? JSON.stringify({ ...row.inLine, line: undefined, place: undefined }) : null
  )
} satisfies Columns<RunState>

/** The columns of `runs` that make up a `RunRow`. */
export const runRow = {
  key: text(({ row }) => row.key),
  id: text(({ row }) => row.id),
  workflow: text(({ row }) => row.workflow),
  job: integer(({ row }) => Number(row.job)),
  task_list: text(({ row }) => row.taskList),
  status: text(({ row }) => row.status),
  started_at: millis(({ row }) => row.startedAt),
  deadline: millis(({ row }) => row.deadline),
  ended_at: millis(({ row }) => row.endedAt),
  takeovers: integer(({ row }) => row.takeovers),
  priority: integer(({ row }) => row.priority),
  fairness: float(({ row }) => row.fairness),
  keep_succeeded: millis(({ row }) => row.retention?.succeeded ?? null),
  keep_failed: millis(({ row }) => row.retention?.failed ?? null),
  parent: text(({ row }) => row.parent?.key ?? null),
  parent_task: integer(({ row }) => row.parent?.task ?? null),
  attached: integer(({ row }) => row.parent && Number(row.parent.attached)),
  orphaned: integer(({ row }) => Number(row.isOrphaned)),
  dismissed: integer(({ row }) => (row.isDismissed ? 1 : 0)),
  detail: text(({ row }) => row.detail),
  ...runInLine,
  ...runFailure
} satisfies Columns<RunState>

/** The columns of `runs` that `saveRun` updates. */
export const runState = {
  ...Struct.pick(runRow, ["status", "ended_at", "detail", "takeovers"]),
  ...claim,
  wake_at: millis((run) => run.wakeAt),
  is_new: integer((run) => Number(run.isNew)),
  // Only the claim of a new run sets this column. waiters.ts explains it.
  claimed_until: millis((): number | null => null),
  attempt_worker: text((run) => run.firstAttempt?.worker ?? null),
  attempt_started_at: millis((run) => run.firstAttempt?.startedAt ?? null),
  events: integer((run) => run.events),
  messages_posted: integer((run) => run.posted),
  messages_read: integer((run) => run.read),
  sealed: integer((run) => Number(run.isInboxClosed)),
  followed_until: millis((run) => run.followedUntil)
} satisfies Columns<RunState>

/** The columns that identify a task. */
export const taskKey = {
  run: text((task) => task.run),
  id: integer((task) => task.id)
} satisfies Columns<Pick<TaskRow, "run" | "id">>

/** The columns of `tasks` that `saveTask` updates. */
export const taskState = {
  due_at: millis((task) => task.dueAt),
  deadline: millis((task) => task.deadline),
  cancelled: integer((task) => Number(task.cancelled)),
  progress: text((task) => task.progress)
} satisfies Columns<TaskState>

/** The columns that hold a task's limit. */
export const taskLimit = {
  limit_name: text(({ limit }) => limit?.name ?? null),
  concurrency: integer(({ limit }) => limit?.concurrency ?? null),
  spacing: millis(({ limit }) => limit?.spacing ?? null),
  suspects: integer(({ limit }) => limit?.suspects ?? null)
} satisfies Columns<Pick<TaskRow, "limit">>

/** The columns of `tasks` that make up a `TaskState`, which a commit reads. */
export const lockedTask = { ...taskKey, ...claim, ...taskState, ...taskLimit }

/** The column that says in which queue or limited queue a task waits. */
export const taskQueue = { queue: text(queueIdOf) } satisfies Columns<TaskPlacement>

/** Identifies one of a run's events or messages. */
export interface Numbered {
  readonly run: string
  readonly number: number
}

/** The columns that identify an event or a message. */
export const numbered = {
  run: text(({ run }) => run),
  number: integer(({ number }) => number)
} satisfies Columns<Numbered>

/** The columns of `messages` that are set for a signal or a request. */
export const signalHead = {
  signal: text(({ signal }) => signal?.signal ?? null),
  request: integer(({ signal }) => (signal?.request ? 1 : null)),
  signal_key: text(({ signal }) => signal?.key ?? null),
  sent_at: millis(({ signal }) => signal?.at ?? null)
} satisfies Columns<Pick<NewMessage, "signal">>

/** The columns that identify an entry. */
export const entryKey = {
  run: text((entry) => entry.run),
  kind: text((entry) => entry.kind),
  name: text((entry) => entry.name)
} satisfies Columns<EntryKey & { run: string }>

/** The columns that identify an ending. `name` is the name of its hook. */
export const endingKey = {
  run: text((ending) => ending.run),
  name: text((ending) => ending.hook),
  number: integer((ending) => ending.number)
} satisfies Columns<EndingKey>

const events = { ...numbered, event: text(({ event }) => event) } satisfies Columns<Numbered & { event: string }>

/** All columns of each table. An insert writes every one of them. */
export const all = {
  /** `wake_at` is when the run next needs a worker. `id` becomes `ID~KEY` when a new run takes the id. */
  runs: { ...runRow, ...runState, queue: text(({ row }: RunState) => queueOfRun(row).id) },
  /** The events of histories. `number` is an event's position. */
  events,
  /** The events that `continueAsNew` has dropped, and that a follower has yet to read. */
  kept_events: events,
  /** The unread messages in runs' inboxes. */
  messages: { ...numbered, ...signalHead, message: text(({ message }: Numbered & NewMessage) => message) },
  /** The labels, states, answers, signal keys and deliveries of runs. */
  entries: {
    ...entryKey,
    value: text((entry) => entry.value),
    released_at: millis((entry) => entry.releasedAt ?? null)
  } satisfies Columns<EntryRow & { run: string }>,
  /** The values that attempts have written to feeds. A run's feeds share one log. */
  feed_batches: {
    ...numbered,
    step: integer((batch) => batch.step),
    attempt: integer((batch) => batch.attempt),
    task: integer((batch) => batch.task),
    serial: integer((batch) => batch.serial),
    bytes: integer((batch) => batch.bytes),
    text: text((batch) => batch.text)
  } satisfies Columns<BatchRow>,
  /** The senders of receipts, such as outboxes. Receipts below `settled_below` are dropped. */
  senders: {
    name: text((receipt) => receipt.sender),
    settled_below: text((receipt) => receipt.settledBelow)
  } satisfies Columns<Omit<NewReceipt, "number">>,
  /** The writes that were stored or refused. */
  receipts: { ...receiptKey, refusal: text((receipt) => receipt.refusal ?? null) } satisfies Columns<NewReceipt>,
  /** One row for each `Runs.onEnd`. */
  hooks: {
    name: text((hook) => hook.name),
    filter: text(({ filter }) => JSON.stringify(filter)),
    // `on_success` and `workflow` repeat a part of the filter, so that a plain batch can check it without parsing JSON.
    on_success: integer(({ filter }) => Number(filter.statuses.includes("succeeded"))),
    workflow: text(({ filter }) => filter.workflow ?? null),
    missing_since: millis((hook) => hook.missingSince),
    retired: integer((hook) => Number(hook.isRetired))
  } satisfies Columns<HookRow & StoredHook>,
  /** The endings that wait for a hook to start its run. */
  endings: {
    ...endingKey,
    ended_at: millis(({ ended }) => ended.endedAt),
    ended: text(({ ended }) => JSON.stringify(ended)),
    outcome: text((ending) => ending.outcome)
  } satisfies Columns<EndingRow>,
  /** The latest count of each outbox's stuck rows. */
  outboxes: {
    name: text((report) => report.name),
    counted_at: millis((report) => report.at),
    refused: integer((report) => report.refused),
    unreadable: integer((report) => report.unreadable),
    held: integer((report) => report.held)
  } satisfies Columns<OutboxReport>,
  /** Who follows a run. `number` is the next event that the follower needs. */
  followers: {
    run: text((write) => write.key),
    id: text((write) => write.follower),
    number: integer((write) => write.position),
    ends_at: millis((write) => write.until!)
  } satisfies Columns<Follow>,
  /** The attempts that wait or run. `id` is the position of the event that made the task. */
  tasks: {
    ...lockedTask,
    ...taskQueue,
    task_list: text((task) => task.taskList),
    activity: text((task) => task.activity),
    allowance: millis((task) => task.deadlineAfterClaim),
    start_within: millis((task) => task.startWithin),
    started_at: millis((task) => task.startedAt),
    pin: text((task) => task.pin),
    priority: integer((task) => task.priority),
    fairness: float((task) => task.fairness),
    spec: text((task) => task.spec)
  } satisfies Columns<TaskRow>,
  queues: {
    id: text((queue) => queue.id),
    kind: text((queue) => queue.kind),
    task_list: text((queue) => queue.taskList),
    handler: text((queue) => queue.handler),
    priority: integer((queue) => queue.priority)
  } satisfies Columns<Queue>,
  /** The tasks of a queue under one limit. `due_at` is null while the limit is full. */
  limited_queues: {
    id: text(({ id }) => id),
    queue: text(({ parent }) => parent.id),
    limit_name: text(({ limit }) => limit.name),
    concurrency: integer(({ limit }) => limit.concurrency),
    spacing: millis(({ limit }) => limit.spacing),
    suspects: integer(({ limit }) => limit.suspects),
    pin: text(({ pin }) => pin),
    fairness: float(({ fairness }) => fairness),
    due_at: millis((): number | null => null)
  } satisfies Columns<LimitedQueue & { fairness: number }>,
  /** The limits that are locked or have a rate. `next_at` is when the rate allows the next start. */
  limits: {
    name: text((limit) => limit.name),
    next_at: millis((limit) => limit.nextAt)
  } satisfies Columns<{ name: string; nextAt: number }>,
  /** One row to lock for each line that has runs. Only PostgreSQL needs it. */
  lines: { name: text((name) => name) } satisfies Columns<string>,
  pauses: {
    target: text((pause) => shortHash(nameOfTarget(pause))),
    id: text((pause) => pause.id),
    task_list: text((pause) => pause.taskList),
    activity: text((pause) => pause.activity ?? null),
    since: millis((pause) => pause.since),
    ended_at: millis((pause) => pause.endedAt)
  } satisfies Columns<PauseRow>,
  /** Facts about the store: `encrypted`, and the id of each outbox that a process with keys has opened. */
  flags: { name: text((name) => name) } satisfies Columns<string>,
  definitions: {
    worker: text((row) => row.worker),
    task_list: text((row) => row.taskList),
    published_at: millis((row) => row.publishedAt),
    catalog: text((row) => row.catalog)
  } satisfies Columns<{ worker: string; taskList: string; publishedAt: number; catalog: string }>,
  /** The ids of keys. A `fingerprint` refuses any other key under that id. */
  encryption_keys: {
    id: text((key) => key.id),
    fingerprint: text((key) => key.fingerprint),
    generation: integer((key) => key.generation)
  } satisfies Columns<{ id: string; fingerprint: string | null; generation: number | null }>,
  /** Present and past workers. `lease_ends_at` is on the store's clock. */
  workers: {
    id: text((worker) => worker.id),
    task_list: text((worker) => worker.taskList),
    last_seen_at: millis((worker) => worker.lastSeenAt),
    lease_ends_at: millis((worker) => worker.leaseEndsAt),
    info: text((worker) => worker.info)
  } satisfies Columns<SaveWorker & Record<"lastSeenAt" | "leaseEndsAt", Fragment>, unknown>,
  /** Each worker's counts for one minute. */
  tallies: {
    minute: millis((tally) => tally.minute),
    worker: text((tally) => tally.worker),
    counts: text((tally) => tally.counts)
  } satisfies Columns<TallyRow>
}
