// The rule of a line, once for every store: only the first run of a line is ever due. The others have no `wakeAt` and no
// deadline, so a claim never reads them. docs/internals/queue.md explains the whole.
import type * as Effect from "effect/Effect"
import { failedStatuses } from "../../contract/failures.ts"
import type { StartRequest } from "../../model/Starter.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { rescueAt, type RunState, type Tables } from "./Tables.ts"
import type { Debounced } from "./debounces.ts"
import { keptUntil } from "./retention.ts"
import type { RunRow, TaskRow } from "./Store.ts"

/** A run's part in a line. */
export interface LinePlace {
  readonly line: string
  /** Places rise along a line. A run has none before it is stored, and none once it has left. */
  readonly place: number | null
  readonly isWaiting: boolean
  readonly holdsOnFailure: boolean
  /** The run's timeout, which becomes its deadline when its turn comes. */
  readonly timeout: number | null
  /** While the run waits, the earliest time at which it may begin. Afterwards, the time from which its timeouts count. */
  readonly dueAt: number
  /** Set if it was started with `debounce`. */
  readonly debounced?: Debounced
}

/** A job's place and the run behind it, as a claim has found them. A store may bring this, to spare the job's ending a read. */
export interface Succession {
  readonly from: LinePlace
  readonly to: Pick<RunRow, "key" | "taskList" | "inLine">
}

/** The lines of a store, as a batch of writes sees them. */
export interface Lines {
  first(line: string): RunState | undefined
  last(line: string): RunState | undefined
  /** The run that comes after one which the batch names. */
  behind(run: RunState): RunState | undefined
  /** Is told that a run's `inLine` has changed, and which place the run had before. `saveRun` follows. */
  moved(run: RunState, from: number | null): void
}

/** A line as it stands: the keys of its first and last runs, how many runs it has, and how many are ahead of a place. */
export interface LineRow {
  readonly first: string
  readonly last: string
  readonly size: number
  readonly ahead: number
}

/** How a store shows its lines. */
export interface StoredLines {
  /** `undefined` if the line is empty. */
  readonly line: (line: string, place?: number) => Effect.Effect<LineRow | undefined, StoreError>
  /** The keys of the failed runs behind which others wait, those with the longest lines first. */
  readonly heldLines: (limit: number) => Effect.Effect<ReadonlyArray<{ key: string; waiting: number }>, StoreError>
  /** The ids of the live workflows that are first in a line in which an attached child waits, the oldest first. */
  readonly firstsAheadOfChildren: (limit: number) => Effect.Effect<ReadonlyArray<string>, StoreError>
}

/** The place of a run that is about to be stored. */
export const toLinePlace = (
  line: string,
  holdsOnFailure: boolean,
  { delay, timeout }: Pick<StartRequest, "delay" | "timeout">,
  at: number
): LinePlace => ({
  line,
  place: null,
  isWaiting: true,
  holdsOnFailure,
  timeout: timeout === Infinity ? null : timeout,
  dueAt: at + delay
})

/** Whether a run has a place in a line. */
export const isInLine = ({ inLine }: RunRow): boolean => inLine !== undefined && inLine.place !== null

/** Whether a run has failed, and keeps its line waiting for an operator. */
export const holdsLine = (row: RunRow): boolean =>
  isInLine(row) && row.inLine!.holdsOnFailure && failedStatuses.includes(row.status) && !row.isDismissed

/** Whether a run is debounced and no worker has had it, so that a start may still change it. No message wakes such a run. */
export const isPending = ({ claim, events, row: { endedAt, inLine } }: RunState): boolean =>
  inLine?.debounced !== undefined && !inLine.debounced.isClosed && claim === null && events === 1 && endedAt === null

/** Changes the part that a run has in its line. */
export const move = (tables: Tables, run: RunState, changes: Partial<LinePlace>, deadline = run.row.deadline): void => {
  const inLine = run.row.inLine!
  run.row = { ...run.row, deadline, inLine: { ...inLine, ...changes } }
  tables.lines.moved(run, inLine.place)
  tables.saveRun(run)
}

/** Makes the first run of a line due, unless it has had its turn. An orphan is about to be terminated, so it never begins. */
const releaseFirst = (tables: Tables, line: string, at: number): void => {
  const run = tables.lines.first(line)
  if (!run?.row.inLine!.isWaiting || run.row.isOrphaned || run.row.endedAt !== null) return
  const { taskList, inLine } = run.row
  const dueAt = Math.max(at, inLine!.dueAt)
  const deadline = inLine!.timeout === null ? null : dueAt + inLine!.timeout
  // A message, such as a cancellation, does not wait for the end of a delay.
  run.wakeAt = run.posted > run.read && !isPending(run) ? at : dueAt
  move(tables, run, { isWaiting: false, dueAt }, deadline)
  tables.notify({ _tag: "RunQueued", taskList, at: run.wakeAt })
  if (deadline !== null) tables.notify({ _tag: "Overdue", at: deadline })
}

/** Lets a line go on after a run that has ended, unless the run holds the line or a worker still has one of its attempts. */
export const leaveIfDone = (tables: Tables, run: RunState, at: number): void => {
  const { row } = run
  if (!isInLine(row) || row.endedAt === null || holdsLine(row)) return
  for (const task of tables.tasks(row.key)) if (task.claim !== null) return
  move(tables, run, { place: null })
  // A purge may have passed over the run while it was in its line.
  const until = keptUntil(row)
  if (until !== null && until <= at) tables.notify({ _tag: "Kept", at })
  releaseFirst(tables, row.inLine!.line, at)
}

const wait = (tables: Tables, run: RunState, place: number, changes?: Partial<LinePlace>): void => {
  run.wakeAt = null
  move(tables, run, { ...changes, place, isWaiting: true }, null)
}

/** Works out anew when a run is due whose `inLine` has been replaced. It keeps its place. */
export const waitAgain = (tables: Tables, run: RunState, at: number): void => {
  wait(tables, run, run.row.inLine!.place!)
  releaseFirst(tables, run.row.inLine!.line, at)
}

const endOf = (tables: Tables, line: string): number => (tables.lines.last(line)?.row.inLine!.place ?? 0) + 1

/** Puts a new run at the end of its line, or in the place of the run that has held that line and whose id it has taken. */
export const join = (tables: Tables, run: RunState, holder: RunState | undefined): void => {
  const { startedAt, inLine } = run.row
  if (inLine !== undefined) {
    const place = holder?.row.inLine!.line === inLine.line ? holder.row.inLine!.place : null
    // The holder stays ahead for as long as an attempt of it may still run.
    if (place !== null) move(tables, holder!, { place: place - 1 })
    wait(tables, run, place ?? endOf(tables, inLine.line))
    releaseFirst(tables, inLine.line, startedAt)
  }
  if (holder !== undefined) leaveIfDone(tables, holder, startedAt)
}

/** Puts a resumed run at the end of its line, unless it has kept its place. */
export const rejoin = (tables: Tables, run: RunState, at: number): void => {
  const { deadline, inLine } = run.row
  if (inLine === undefined || inLine.place !== null) return
  wait(tables, run, endOf(tables, inLine.line), { timeout: deadline === null ? null : deadline - at })
  releaseFirst(tables, inLine.line, at)
}

/** A worker that has begun a job's attempt learns within a second that the job has ended. Others wait so long for its report. */
const reportWithin = 60_000

/** Adds a cancelled task that stands for work which has no task of its own. */
const addStandIn = (
  tables: Tables,
  { fairness, key, priority, taskList, workflow }: RunRow,
  task: Pick<TaskRow, "id" | "claim" | "deadline"> & { readonly startedAt: number }
): void =>
  tables.addTask({
    ...task,
    run: key,
    taskList,
    activity: workflow,
    priority,
    fairness,
    cancelled: true,
    dueAt: task.startedAt,
    deadlineAfterClaim: null,
    startWithin: null,
    limit: null,
    pin: null,
    spec: "{}",
    progress: null
  })

/**
 * A job's brief first attempt has no task. If the job is ended from outside, a cancelled task stands for that attempt, so
 * that the line waits for its report. That may be the line of one of its ancestors.
 */
export const keepFirstAttempt = (tables: Tables, { claim, firstAttempt, row }: RunState, at: number): void => {
  if (firstAttempt === null || !(isInLine(row) || row.parent?.attached)) return
  const { startedAt, worker } = firstAttempt
  addStandIn(tables, row, {
    id: 1,
    claim: { worker, token: claim?.token ?? "" },
    startedAt,
    deadline: at + reportWithin
  })
}

/**
 * The task that stands for a workflow's descendants. No step has its id and no worker its claim, so each pass of a rescuer
 * finds it. The name sorts after the id of every worker, so the tasks that it may be waiting for are rescued first.
 */
export const descendantsTask = { id: 0, claim: { worker: "the run's descendants", token: "descendants" } } as const

/**
 * An ending from outside waits for no child, and a body does not wait for the attempts of a descendant that is ended from
 * outside. A task keeps the line waiting until they have stopped.
 */
export const keepDescendants = (tables: Tables, { events, row }: RunState, at: number): void => {
  if (row.job || events === 1 || !isInLine(row) || tables.task(row.key, descendantsTask.id) !== undefined) return
  addStandIn(tables, row, { ...descendantsTask, startedAt: at, deadline: at })
  rescueAt(tables, at)
}
