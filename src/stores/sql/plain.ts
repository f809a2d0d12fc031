// The plain path of a commit. Most batches hold only new runs, reports, and writes by owners, who know the state of
// their runs. The changes of such a batch are computed without a read. The database then checks the assumed state in
// the same step that stores the changes.
import * as Struct from "effect/Struct"
import { apply } from "../../runtime/engine/store/apply.ts"
import type { RunState } from "../../runtime/engine/store/Tables.ts"
import type { Notice } from "../../runtime/engine/store/notices.ts"
import type { RunRow } from "../../runtime/engine/store/Store.ts"
import type { AdvanceRun, CreateRun, EndTask, Write } from "../../runtime/engine/store/writes.ts"
import { Changes } from "./Changes.ts"
import { integer, text } from "./columns.ts"
import { assumedNext } from "./plainInLine.ts"
import { type Part, toParts } from "./statements.ts"
import * as Tables from "./tables.ts"

/** The columns whose stored values must match what the owner assumes. */
export const checked = Struct.pick(Tables.all.runs, [
  "key",
  "token",
  "events",
  "messages_posted",
  "messages_read",
  "followed_until"
])

/** The checked columns of the row with this name, as SQL. */
export const checkedOf = (row: string): string =>
  `(${Object.keys(checked).flatMap((column) => (column === "key" ? [] : `${row}.${column}`))})`

/** A run as its owner assumes it to be, and whether the owner's write ends it. */
export interface Assumed extends RunState {
  readonly ends: boolean
}

/**
 * Tells the batch's check which writes end a run. A success that may match a hook takes the general path, which reads
 * hooks.
 */
export const ends = { ends: integer((run: Assumed) => Number(run.ends)) }

/** The unique columns of a new run, and its workflow if the run ends in the same batch. */
export const unique = {
  ...Struct.pick(Tables.runRow, ["key", "id"]),
  ended: text(({ row }: RunState) => (row.endedAt === null ? null : row.workflow))
}

/** The workflow of the row `run` if the row `given` ends it, as SQL. */
export const endedWorkflow = "CASE WHEN given.ends = 1 THEN run.workflow END"

/** A plain batch. */
export interface Plain {
  /** The key of each write's run. */
  readonly keys: ReadonlyArray<string>
  /** The runs as their owners assume them to be. */
  readonly assumed: ReadonlyArray<Assumed>
  readonly created: ReadonlyArray<RunState>
  /** The runs that follow ending jobs in their lines, as the jobs' owners assume them to be. */
  readonly nextInLines: ReadonlyArray<RunState>
  readonly reports: ReadonlyArray<readonly [EndTask, index: number]>
  /** The changes and the notices of all writes except the reports. */
  readonly parts: ReadonlyArray<Part>
  readonly notices: ReadonlyArray<Notice>
}

/** Whether a write reads only its own run and the task that it ends, and locks no limit. */
const isPlain = (write: Write): write is CreateRun | AdvanceRun | EndTask => {
  if (write._tag === "CreateRun")
    return (
      write.run.parent === null &&
      write.run.inLine === undefined &&
      !(write.replaces || write.message || write.receipt || write.answers || write.isRepeat)
    )
  if (write._tag === "EndTask") return write.token !== null && write.seen === null && !write.hasLimit
  if (write._tag !== "AdvanceRun" || write.forget || write.seen === null || write.takeovers === null) return false
  const others = write.cancelTasks.length + write.hastenTasks.length + write.outbox.length
  if (write.addTasks.some(({ limit }) => limit !== null)) return false
  if (
    ((write.ending !== null && !write.nextInLine) || (write.release && write.position === 1)) &&
    write.line !== undefined
  )
    return false
  return others === 0 && (write.ending?.status ?? "succeeded") === "succeeded"
}

const runKeyOf = (write: CreateRun | AdvanceRun | EndTask): string =>
  write._tag === "CreateRun" ? write.run.key : write.key

/**
 * The state that an owner's write expects its run to have. Every column of `Tables.runState` is written back from this
 * state, so each column must either be checked or be set by `apply`. `wakeAt` is unknown, and NaN makes it count as
 * changed.
 */
const assumedBy = ({
  ending,
  nextInLine,
  key,
  position,
  readBefore,
  seen,
  taskList,
  token,
  worker
}: AdvanceRun): Assumed => ({
  ends: ending !== null,
  row: {
    key,
    id: key,
    taskList,
    status: "running",
    endedAt: null,
    detail: null,
    takeovers: 0,
    ...(nextInLine && { inLine: nextInLine.from, deadline: null })
  } as RunRow,
  claim: { worker, token },
  wakeAt: Number.NaN,
  isNew: false,
  firstAttempt: null,
  events: position,
  posted: seen!,
  read: readBefore,
  isInboxClosed: false,
  followedUntil: null
})

/**
 * Makes a plain batch, or returns `undefined`. Each run may have only one of: its creation followed by its owner's
 * writes, one write of its owner, or reports.
 */
export const toPlain = (writes: ReadonlyArray<Write>): Plain | undefined => {
  if (writes.length === 0 || !writes.every(isPlain)) return undefined
  const keys = writes.map(runKeyOf)
  const kinds = new Map<string, Write["_tag"]>()
  const owners: Array<AdvanceRun> = []
  const reports: Array<readonly [EndTask, number]> = []
  for (let index = 0; index < writes.length; index++) {
    const [write, earlier] = [writes[index]!, kinds.get(keys[index]!)]
    if (earlier === undefined) kinds.set(keys[index]!, write._tag)
    else if (earlier !== (write._tag === "AdvanceRun" ? "CreateRun" : write._tag)) return undefined
    if (write._tag === "EndTask") reports.push([write, index])
    else if (write._tag === "AdvanceRun" && earlier === undefined) owners.push(write)
  }
  // `apply` changes the states that it is given, so they are built anew for each use.
  const nextInLines = (): Array<RunState> =>
    owners.flatMap(({ nextInLine }) => (nextInLine ? assumedNext(nextInLine) : []))
  const changes = new Changes([...owners.map(assumedBy), ...nextInLines()], [])
  if (!writes.every((write) => write._tag === "EndTask" || apply(changes, write))) return undefined
  const { newRuns, notices, revisedRuns } = changes
  // A revision writes a run's id, which a plain batch does not know.
  if (revisedRuns.size > 0) return undefined
  return {
    keys,
    assumed: owners.map(assumedBy),
    created: [...newRuns],
    nextInLines: nextInLines(),
    reports,
    parts: toParts(changes),
    notices
  }
}
