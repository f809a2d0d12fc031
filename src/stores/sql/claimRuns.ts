// The part of a claim that takes runs.
import type { Fragment, Statement } from "effect/sql/Statement"
import { type ClaimedRun, claimedMessages, type ClaimRequest, suspectAt } from "../../runtime/engine/store/Store.ts"
import type { Dialect } from "./Dialect.ts"
import { type RunRecord, type TableRecord, toRun } from "./rows.ts"
import { texts } from "./selects.ts"

/** A message of a claimed run. */
export type MessageRecord = Pick<TableRecord<"messages">, "run" | "number" | "message">

/** The runs that a worker may claim, as a FROM clause. The concatenation keeps planners off the index on `workflow`. */
export const due = (dialect: Dialect, { claim, now, taskList, workflows }: ClaimRequest): Fragment => {
  const { sql, table } = dialect
  return sql`FROM ${table("runs")} AS run WHERE task_list = ${taskList} AND wake_at <= ${now}
    AND (deadline IS NULL OR deadline > ${now}) AND workflow || '' IN (${texts(dialect, workflows)})
    AND (worker IS NULL OR worker = ${claim.worker}
      OR NOT EXISTS (SELECT 1 FROM ${table("workers")} WHERE id = run.worker AND lease_ends_at > ${dialect.now()}))`
}

/** Marks runs as claimed. */
export const mark = (
  dialect: Dialect,
  { claim, runsDueAgainAt }: ClaimRequest,
  runs: ReadonlyArray<RunRecord>
): Statement<object> | false => {
  const keys = runs.map(({ key }) => key)
  return (
    keys.length > 0 &&
    dialect.sql`UPDATE ${dialect.table("runs")} SET wake_at = ${runsDueAgainAt}, worker = ${claim.worker},
      takeovers = takeovers + CASE WHEN worker <> ${claim.worker} AND takeovers < ${suspectAt} THEN 1 ELSE 0 END,
      token = CASE WHEN worker = ${claim.worker} THEN token ELSE ${claim.token} END WHERE key IN (${texts(dialect, keys)})`
  )
}

/** Reads those of their messages that a claim brings. */
export const messages = (dialect: Dialect, runs: ReadonlyArray<RunRecord>): Statement<MessageRecord> | false => {
  const keys = runs.flatMap(({ key, messages_posted: posted, messages_read: read }) =>
    posted > read && posted - read <= claimedMessages.count ? key : []
  )
  return (
    keys.length > 0 &&
    dialect.sql<MessageRecord>`SELECT run, number, message FROM ${dialect.table("messages")}
      WHERE run IN (${texts(dialect, keys)}) AND octet_length(message) <= ${claimedMessages.bytes} ORDER BY run, number`
  )
}

/** The runs as their new owner gets them. */
export const toClaimed = (
  { claim }: ClaimRequest,
  runs: ReadonlyArray<RunRecord>,
  messages: ReadonlyArray<MessageRecord>
): Array<ClaimedRun> => {
  const inboxes = Map.groupBy(messages, ({ run }) => run)
  return runs.map((run) => {
    const { events, messages_posted: posted, messages_read: read, takeovers, worker } = run
    const isTakenOver = worker !== null && worker !== claim.worker
    const inTurn = inboxes.get(run.key)?.filter(({ number }, index) => number === read + 1 + index) ?? []
    return {
      run: toRun(isTakenOver && takeovers < suspectAt ? { ...run, takeovers: takeovers + 1 } : run),
      token: worker === claim.worker ? run.token! : claim.token,
      events,
      read,
      posted,
      messages: inTurn.map(({ message }) => message)
    }
  })
}
