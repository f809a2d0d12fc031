// Most batches hold only new runs, reports, and writes by owners, which know the state of their runs. What such a batch
// changes is worked out without a read. The database then checks that state in the step that stores it.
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

/** The columns that must be stored as an owner assumes them to be. */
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

/** A success that may set off a hook takes the general path, which reads the hooks. So the batch's check is told which writes end a run. */
export const ends = { ends: integer((run: Assumed) => Number(run.ends)) }

/** The columns of a new run that no other may have, and its workflow if it ends in the same batch. */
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
  /** The runs to which jobs hand their lines on, as those assume them to be. */
  readonly nextInLines: ReadonlyArray<RunState>
  readonly reports: ReadonlyArray<readonly [EndTask, index: number]>
  /** What all writes but the reports change, and their notices. */
  readonly parts: ReadonlyArray<Part>
  readonly notices: ReadonlyArray<Notice>
}

/** Whether a write looks at no row but that of its own run, and of the task that it ends, and locks no limit. */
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
    ((write.ending !== null && !write.succession) || (write.release && write.position === 1)) &&
    write.line !== undefined
  )
    return false
  return others === 0 && (write.ending?.status ?? "succeeded") === "succeeded"
}

const runKeyOf = (write: CreateRun | AdvanceRun | EndTask): string =>
  write._tag === "CreateRun" ? write.run.key : write.key

/**
 * The state that an owner's write expects its run to have. Every column of `Tables.runState` is written back from it, so
 * each must be checked, or set by `apply`. `wakeAt` is unknown, and NaN makes it count as changed.
 */
const assumedBy = ({
  ending,
  succession,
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
    ...(succession && { inLine: succession.from, deadline: null })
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

/** Gives `undefined` unless each run has one kind of plain write: its creation and what follows, its owner's, or reports. */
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
  // Applying the writes changes the states that it is given.
  const nextInLines = (): Array<RunState> =>
    owners.flatMap(({ succession }) => (succession ? assumedNext(succession) : []))
  const changes = new Changes([...owners.map(assumedBy), ...nextInLines()], [])
  if (!writes.every((write) => write._tag === "EndTask" || apply(changes, write))) return undefined
  const { newRuns, notices, revisedRuns } = changes
  // The ids of the runs are only assumed.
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
