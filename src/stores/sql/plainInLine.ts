// On SQLite, the ending of a job in a line takes the plain path too, because only that path commits on the writer
// thread. That halves the event loop's time per job. The job's claim has read the next run, and the batch checks that
// this run is still untouched. No run can come between the two. PostgreSQL needs the line's lock first, and so takes
// the general path.
import type { Fragment } from "effect/sql/Statement"
import * as Struct from "effect/Struct"
import type { RunState } from "../../runtime/engine/store/Tables.ts"
import type { NextInLine } from "../../runtime/engine/store/lines.ts"
import type { RunRow } from "../../runtime/engine/store/Store.ts"
import type { Bulk } from "./bulk.ts"
import type { RecordOf } from "./columns.ts"
import type { Dialect } from "./Dialect.ts"
import { currentName } from "./formats.ts"
import { readLinePlace } from "./rows.ts"
import * as Tables from "./tables.ts"

/** The SQL condition that the run `next` has only its start, and no owner. A message and an ending each clear `is_new`. */
const isUntouched = "next.is_new = 1 AND next.worker IS NULL AND next.orphaned = 0 AND next.followed_until IS NULL"

const taken = currentName("runs")

/** SQL for a claim: the run behind the claimed job, as JSON, if that run is untouched. */
export const selectNextInLine = ({ isServer, sql, table }: Dialect): Fragment =>
  isServer
    ? sql`NULL`
    : sql`CASE WHEN line IS NOT NULL AND job = 1 THEN (
        SELECT CASE WHEN ${sql.literal(isUntouched)} THEN json_array(key, task_list, line_place, line_terms) END FROM ${table("runs")} AS next
        WHERE ${sql.literal(`next.line = ${taken}.line AND next.line_place > ${taken}.line_place`)} ORDER BY line_place LIMIT 1) END`

/** Decodes the result of `selectNextInLine` for a job. */
export const toNextInLine = (
  job: RecordOf<typeof Tables.runInLine> & { readonly next: string | null }
): NextInLine | undefined => {
  if (job.next === null) return undefined
  const [from, [key, taskList, line_place, line_terms]] = [readLinePlace(job)!, JSON.parse(job.next)]
  return { from, to: { key, taskList, inLine: readLinePlace({ line: from.line, line_place, line_terms }) } }
}

/** The state that a job's owner expects the next run of its line to have. */
export const assumedNext = ({ to }: NextInLine): RunState => ({
  row: { ...to, id: to.key, status: "running", endedAt: null, detail: null, takeovers: 0, deadline: null } as RunRow,
  claim: null,
  wakeAt: null,
  isNew: true,
  firstAttempt: null,
  events: 1,
  posted: 0,
  read: 0,
  isInboxClosed: false,
  followedUntil: null
})

/** Finds the next runs that have changed since the claim read them. */
export const differingNext: Bulk<RunState> = {
  columns: Struct.pick(Tables.runRow, ["key", "line_place", "line_terms"]),
  make: (
    { sql, table },
    rows
  ) => sql`SELECT 1 FROM (${rows}) AS given WHERE NOT EXISTS (SELECT 1 FROM ${table("runs")} AS next
    WHERE key = given.key AND line_place = given.line_place AND line_terms = given.line_terms AND ${sql.literal(isUntouched)})`
}
