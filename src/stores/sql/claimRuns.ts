// The part of a claim that takes runs.
import type { Fragment, Statement } from "effect/sql/Statement"
import type { ClaimedRun, ClaimRequest } from "../../runtime/engine/store/Store.ts"
import type { Dialect } from "./Dialect.ts"
import { type RunRecord, type TableRecord, toRun } from "./rows.ts"
import { texts } from "./selects.ts"

/** A message of a claimed run. */
export type MessageRecord = Pick<TableRecord<"messages">, "run" | "message">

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
      token = CASE WHEN worker = ${claim.worker} THEN token ELSE ${claim.token} END WHERE key IN (${texts(dialect, keys)})`
  )
}

/** Reads their unread messages. */
export const messages = (dialect: Dialect, runs: ReadonlyArray<RunRecord>): Statement<MessageRecord> | false => {
  const keys = runs.filter((run) => run.messages_posted > run.messages_read).map(({ key }) => key)
  return (
    keys.length > 0 &&
    dialect.sql<MessageRecord>`SELECT run, message FROM ${dialect.table("messages")}
      WHERE run IN (${texts(dialect, keys)}) ORDER BY run, number`
  )
}

/** The runs as their new owner gets them. */
export const toClaimed = (
  { claim }: ClaimRequest,
  runs: ReadonlyArray<RunRecord>,
  messages: ReadonlyArray<MessageRecord>
): Array<ClaimedRun> => {
  const inboxes = Map.groupBy(messages, ({ run }) => run)
  return runs.map((run) => ({
    run: toRun(run),
    token: run.worker === claim.worker ? run.token! : claim.token,
    events: run.events,
    read: run.messages_read,
    messages: inboxes.get(run.key)?.map(({ message }) => message) ?? []
  }))
}
