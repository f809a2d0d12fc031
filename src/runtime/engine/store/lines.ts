// The rule of a line, once for every store: only the first run of a line is ever due. The others have no `wakeAt` and no
// deadline, so a claim never reads them.
import type * as Effect from "effect/Effect"
import { failedStatuses } from "../../contract/failures.ts"
import type { StartRequest } from "../../model/Starter.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { rescueAt, type RunState, type Tables } from "./Tables.ts"
import type { Debounced } from "./debounces.ts"
import { keptUntil } from "./retention.ts"
import type { RunRow, TaskRow } from "./Store.ts"

/** A run's place and state in its line. */
export interface LinePlace {
  readonly line: string
  /** Places rise along a line. A run has no place before it is stored, or after it has left the line. */
  readonly place: number | null
  readonly isWaiting: boolean
  readonly holdsOnFailure: boolean
  /** The run's timeout, from which its deadline is set when it becomes first in its line. */
  readonly timeout: number | null
  /** While the run waits, the earliest time at which it may begin. Afterwards, the time from which its timeouts count. */
  readonly dueAt: number
  /** Set if the run was started with `debounce`. */
  readonly debounced?: Debounced
}

/** A job's place and the run behind it, as a claim found them. With this, the job's ending needs no further read. */
export interface NextInLine {
  readonly from: LinePlace
  readonly to: Pick<RunRow, "key" | "taskList" | "inLine">
}

/** The lines of a store, as a batch of writes sees them. */
export interface Lines {
  first(line: string): RunState | undefined
  last(line: string): RunState | undefined
  /** The next run in the line, after a run that the batch names. */
  behind(run: RunState): RunState | undefined
  /** Records that a run's `inLine` has changed. `from` is its earlier place. The caller then calls `saveRun`. */
  moved(run: RunState, from: number | null): void
}

/** A line as it stands: the keys of its first and last runs, how many runs it has, and how many are ahead of a place. */
export interface LineRow {
  readonly first: string
  readonly last: string
  readonly size: number
  readonly ahead: number
}

/** A store's queries about lines. */
export interface StoredLines {
  /** Reads a line, or returns `undefined` if the line is empty. */
  readonly line: (line: string, place?: number) => Effect.Effect<LineRow | undefined, StoreError>
  /** The keys of the failed runs that hold up a line, longest line first. */
  readonly heldLines: (limit: number) => Effect.Effect<ReadonlyArray<{ key: string; waiting: number }>, StoreError>
  /** The ids of the running workflows that are first in a line where an attached child waits, oldest first. */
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

/** Whether a run is debounced and has never been claimed, so that a start may still change it. No message wakes it. */
export const isPending = ({ claim, events, row: { endedAt, inLine } }: RunState): boolean =>
  inLine?.debounced !== undefined && !inLine.debounced.isClosed && claim === null && events === 1 && endedAt === null

/** Changes a run's `inLine`, and saves the run. */
export const move = (tables: Tables, run: RunState, changes: Partial<LinePlace>, deadline = run.row.deadline): void => {
  const inLine = run.row.inLine!
  run.row = { ...run.row, deadline, inLine: { ...inLine, ...changes } }
  tables.lines.moved(run, inLine.place)
  tables.saveRun(run)
}

/**
 * Makes the first run of a line due, unless it is released already. An orphan is skipped: it is about to be terminated.
 */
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

/**
 * Takes an ended run out of its line and releases the next run. It does nothing while the ended run holds the line, or
 * while a worker still has one of its attempts.
 */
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

/** Recomputes the due time of a run whose `inLine` has been replaced. The run keeps its place. */
export const waitAgain = (tables: Tables, run: RunState, at: number): void => {
  wait(tables, run, run.row.inLine!.place!)
  releaseFirst(tables, run.row.inLine!.line, at)
}

const endOf = (tables: Tables, line: string): number => (tables.lines.last(line)?.row.inLine!.place ?? 0) + 1

/**
 * Puts a new run at the end of its line. If the new run has taken the id of a failed `holder` of that line, it takes
 * the holder's place instead.
 */
export const join = (tables: Tables, run: RunState, holder: RunState | undefined): void => {
  const { startedAt, inLine } = run.row
  if (inLine !== undefined) {
    const place = holder?.row.inLine!.line === inLine.line ? holder.row.inLine!.place : null
    // The holder stays ahead of the new run while one of its attempts may still be running.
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

/** How long a line waits for the report of an ended job's attempt. The worker learns of the ending within a second. */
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
 * A job's brief first attempt has no task. If the job is ended from outside, this adds a cancelled task for that
 * attempt, so that the job's line, or an ancestor's line, waits for the report.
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
 * The task that stands for a workflow's descendants. Its id belongs to no step and its claim to no worker, so every
 * pass of a rescuer finds it. Its worker name sorts after every real worker's id, so the descendants' own tasks are
 * rescued first.
 */
export const descendantsTask = { id: 0, claim: { worker: "the run's descendants", token: "descendants" } } as const

/**
 * Adds a task that keeps the line waiting until the run's descendants have stopped. An ending from outside waits for no
 * child, and a body does not wait for the attempts of a descendant that is ended from outside.
 */
export const keepDescendants = (tables: Tables, { events, row }: RunState, at: number): void => {
  if (row.job || events === 1 || !isInLine(row) || tables.task(row.key, descendantsTask.id) !== undefined) return
  addStandIn(tables, row, { ...descendantsTask, startedAt: at, deadline: at })
  rescueAt(tables, at)
}
