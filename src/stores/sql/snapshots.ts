import * as Effect from "effect/Effect"
import { snapshotBytes, type Snapshots } from "../../runtime/engine/store/snapshots.ts"
import type { Dialect } from "./Dialect.ts"
import type { RunRecord } from "./rows.ts"
import { byUnique, texts } from "./selects.ts"
import { jsonRowsOf } from "./unread.ts"

interface SnapshotRecord extends Pick<RunRecord, "key" | "events" | "takeovers"> {
  readonly unread: number
  readonly tasks: number
  readonly beating: number
  /** A JSON array with an array for each event. */
  readonly history: string | null
}

/** One statement reads a run's row and its history, so they agree although workers go on. */
export const sqlSnapshots = (dialect: Dialect): Snapshots => ({
  snapshots: (keys, taskList) => {
    const { read, sql, table } = dialect
    const ownTasks = sql`FROM ${table("tasks")} WHERE run = found.key AND task_list || '' = ${taskList}`
    const rows = sql<SnapshotRecord>`
      SELECT key, events, takeovers, messages_posted - messages_read AS unread,
        (SELECT CAST(count(*) AS integer) ${ownTasks}) AS tasks,
        (SELECT CAST(count(*) AS integer) ${ownTasks} AND progress IS NOT NULL) AS beating,
        CASE WHEN (SELECT sum(octet_length(event)) FROM ${table("events")} WHERE run = found.key) <= ${sql.literal(String(snapshotBytes))}
          THEN ${jsonRowsOf(dialect, "events", "found.key", "event")} END AS history
      ${byUnique(dialect, "key", texts(dialect, keys))}
      WHERE ended_at IS NULL
        AND (task_list || '' = ${taskList} OR messages_posted > messages_read OR (SELECT count(*) ${ownTasks}) > 0)`
    return Effect.map(read({ rows }), (found) =>
      found.rows.map(({ beating, events, history, key, takeovers, tasks, unread }) => ({
        key,
        events,
        takeovers,
        history: history === null ? undefined : (JSON.parse(history) as Array<[string]>).flat(),
        hasMessages: unread > 0,
        hasTask: tasks > 0,
        hasProgress: beating > 0
      }))
    )
  }
})
