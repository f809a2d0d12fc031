import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type { PauseRow } from "../../runtime/engine/store/pauses.ts"
import type { BeginPause, EndPause } from "../../runtime/engine/store/writes.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"
import { prepare, type Query } from "./prepared.ts"
import type { TableRecord } from "./rows.ts"
import { columnList, isNamed, waitsOnTaskList } from "./selects.ts"
import * as Tables from "./tables.ts"

const begin = (dialect: Dialect, { pause }: BeginPause): Array<Query> => {
  const { sql, table } = dialect
  const values = Object.values(Tables.all.pauses).map(({ from }) => sql`${from(pause)}`)
  return [
    sql`INSERT INTO ${table("pauses")} AS stored (${columnList(dialect, Tables.all.pauses)}) VALUES (${sql.csv(values)})
      ON CONFLICT (target) DO UPDATE SET id = excluded.id, since = excluded.since, ended_at = NULL
      WHERE stored.ended_at IS NOT NULL AND stored.id <> excluded.id`
  ]
}

const end = (dialect: Dialect, { at, pause: { activity, id, taskList } }: EndPause): Array<Query> => {
  const { sql, table } = dialect
  return [
    sql`UPDATE ${table("pauses")} SET ended_at = ${at} WHERE id = ${id} AND ended_at IS NULL`,
    sql`UPDATE ${table("tasks")} SET deadline = start_within + ${at}
      WHERE ${isNamed(dialect, "task_list", taskList)} AND ${sql.literal(waitsOnTaskList)} AND due_at <= ${at}
        AND deadline > start_within + ${at} ${activity === undefined ? sql`` : sql`AND activity = ${activity}`}`
  ]
}

/** The statements that store the beginning or the end of a pause. */
export const savePause = (dialect: Dialect, write: BeginPause | EndPause): Array<Query> =>
  write._tag === "BeginPause" ? begin(dialect, write) : end(dialect, write)

const selectPauses = memoize((dialect: Dialect) =>
  prepare<void, TableRecord<"pauses">>(dialect, dialect.sql`SELECT * FROM ${dialect.table("pauses")}`)()
)

/** Reads every pause. */
export const readPauses = (dialect: Dialect): Effect.Effect<Array<PauseRow>, StoreError> =>
  Effect.map(dialect.read({ rows: selectPauses(dialect) }), ({ rows }) =>
    rows.map(({ activity, ended_at: endedAt, id, since, task_list: taskList }) => ({
      id,
      taskList,
      activity: activity ?? undefined,
      since,
      endedAt
    }))
  )
