// The fast path of a commit. Most batches hold only new runs and writes by owners, which know the state of their runs.
// On a database server such a batch is one prepared statement, which checks that state and changes nothing if it
// differs.
import type { Fragment } from "effect/sql/Statement"
import * as Struct from "effect/Struct"
import { apply, type RunState } from "../../runtime/engine/store/apply.ts"
import type { RunRow } from "../../runtime/engine/store/Store.ts"
import type { AdvanceRun, CreateRun, Write } from "../../runtime/engine/store/writes.ts"
import { Changes } from "./Changes.ts"
import type { Dialect } from "./Dialect.ts"
import { columnList, rowsAsSelect, texts } from "./selects.ts"
import { toStatements } from "./statements.ts"
import * as Tables from "./tables.ts"

/** The columns that must be stored as an owner assumes them to be. */
const checked = Struct.pick(Tables.all.runs, ["key", "token", "events", "messages_posted", "messages_read"])

/** Whether a write looks at no row but that of its own run. */
const touchesOnlyItsRun = (write: Write): write is CreateRun | AdvanceRun => {
  if (write._tag === "CreateRun") return write.run.parent === null && write.replaces === null && write.message === null
  if (
    write._tag !== "AdvanceRun" ||
    write.forget ||
    write.seen === null ||
    write.takeovers === null ||
    (write.ending?.status ?? "succeeded") !== "succeeded"
  )
    return false
  return write.cancelTasks.length + write.hastenTasks.length + write.outbox.length === 0
}

/**
 * The state that an owner's write expects its run to have. Only the fields that `apply` reads are filled in. `wakeAt`
 * is unknown, and NaN makes it count as changed.
 */
const assumedBy = ({ key, position, readBefore, seen, token, worker }: AdvanceRun): RunState => ({
  row: { key, id: key, status: "running", endedAt: null, detail: null, takeovers: 0 } as RunRow,
  claim: { worker, token },
  wakeAt: Number.NaN,
  events: position,
  posted: seen!,
  read: readBefore,
  isSealed: false
})

/** The parts of a WITH clause that store a batch if `guard` is `ok`, or `undefined` if the batch is not that simple. */
export const optimistically = (dialect: Dialect, writes: ReadonlyArray<Write>): Array<Fragment> | undefined => {
  const { elements, forUpdate, sql, table } = dialect
  if (!writes.every(touchesOnlyItsRun)) return undefined
  const created = writes.flatMap((write) => (write._tag === "CreateRun" ? write.run : []))
  const isNew = new Set(created.map(({ key }) => key))
  const assumed = writes.flatMap((write) =>
    write._tag === "AdvanceRun" && !isNew.has(write.key) ? assumedBy(write) : []
  )
  // Taken before the writes are applied, which changes these states.
  const assumptions = rowsAsSelect(dialect, checked, assumed)
  const changes = new Changes(assumed, [])
  if (
    new Set(assumed.map(({ row }) => row.key)).size < assumed.length ||
    !writes.every((write) => apply(changes, write))
  )
    return undefined

  const newIds = created.map(({ id }) => id)
  const guard = sql`guard AS (SELECT count(*) = ${assumed.length}
      AND NOT EXISTS (SELECT 1 FROM ${table("runs")} WHERE id IN (${texts(dialect, newIds)})) AS ok
    FROM (SELECT 1 FROM ${table("runs")} AS run JOIN (${assumptions}) AS assumed
      USING (${columnList(dialect, checked)}) WHERE status || '' = 'running' ORDER BY key ${forUpdate} OF run) AS found)`
  const guarded = { ...dialect, elements: (json: string) => sql`${elements(json)} WHERE (SELECT ok FROM guard)` }
  return [
    guard,
    ...toStatements(guarded, changes).map((statement, index) => sql`${sql.literal(`write_${index}`)} AS (${statement})`)
  ]
}
