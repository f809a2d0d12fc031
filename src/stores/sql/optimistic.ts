// Most batches hold only new runs and the writes of owners, who know how their runs stand. On a database server such a
// batch takes one prepared statement, which checks those assumptions and changes nothing if one is wrong.
import type { Fragment } from "effect/sql/Statement"
import { apply, type RunState } from "../../runtime/engine/store/apply.ts"
import type { RunRow } from "../../runtime/engine/store/Store.ts"
import type { AdvanceRun, CreateRun, Write } from "../../runtime/engine/store/writes.ts"
import { Changes } from "./Changes.ts"
import type { Dialect } from "./Dialect.ts"
import { rowsAsSelect, texts } from "./rows.ts"
import { toStatements } from "./statements.ts"

/** Whether a write looks at no row but that of its own run. */
const isPlain = (write: Write): write is CreateRun | AdvanceRun => {
  if (write._tag === "CreateRun") return write.run.parent === null && write.replaces === null && write.message === null
  if (write._tag !== "AdvanceRun" || write.forget || (write.ending?.status ?? "succeeded") !== "succeeded") return false
  return write.cancelTasks.length + write.hastenTasks.length + write.outbox.length === 0
}

/** Only what a write looks at is filled in. Its `wakeAt` is unknown, and so counts as changed. */
const assumedBy = ({ key, position, read, readBefore, token, worker }: AdvanceRun): RunState => ({
  row: { key, id: key, status: "running", endedAt: null, detail: null } as RunRow,
  claim: { worker, token },
  wakeAt: Number.NaN,
  events: position,
  posted: read,
  read: readBefore
})

/** The parts of a WITH clause that store a batch if `guard` is `ok`, or `undefined` if the batch is not that simple. */
export const optimistically = (dialect: Dialect, writes: ReadonlyArray<Write>): Array<Fragment> | undefined => {
  const { elements, forUpdate, sql, table } = dialect
  if (!writes.every(isPlain)) return undefined
  const created = writes.flatMap((write) => (write._tag === "CreateRun" ? write.run : []))
  const isNew = new Set(created.map(({ key }) => key))
  const assumed = writes.flatMap((write) =>
    write._tag === "AdvanceRun" && !isNew.has(write.key) ? assumedBy(write) : []
  )
  const facts = assumed.map(({ events, claim, posted, read, row }) => [row.key, claim!.token, events, posted, read])
  const changes = new Changes(assumed, [])
  if (
    new Set(assumed.map(({ row }) => row.key)).size < assumed.length ||
    !writes.every((write) => apply(changes, write))
  )
    return undefined

  const columns = {
    key: "text",
    token: "text",
    events: "integer",
    messages_posted: "integer",
    messages_read: "integer"
  } as const
  const guard = sql`guard AS (SELECT count(*) = ${facts.length}
      AND NOT EXISTS (SELECT 1 FROM ${table("runs")} WHERE id IN (${texts(
        dialect,
        created.map(({ id }) => id)
      )})) AS ok
    FROM (SELECT 1 FROM ${table("runs")} AS run JOIN (${rowsAsSelect(dialect, columns, facts)}) AS assumed
      USING (key, token, events, messages_posted, messages_read) WHERE status || '' = 'running' ORDER BY key ${forUpdate} OF run) AS found)`
  const guarded = { ...dialect, elements: (json: string) => sql`${elements(json)} WHERE (SELECT ok FROM guard)` }
  return [
    guard,
    ...toStatements(guarded, changes).map((statement, index) => sql`${sql.literal(`write_${index}`)} AS (${statement})`)
  ]
}
