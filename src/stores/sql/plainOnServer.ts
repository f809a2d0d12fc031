// On PostgreSQL a plain batch is one prepared statement. It skips the writes of any run that differs from its assumed
// state.
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Record from "effect/Record"
import type { Fragment } from "effect/sql/Statement"
import { ofMessage } from "../../runtime/engine/store/notices.ts"
import type { EndTask } from "../../runtime/engine/store/writes.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { type Columns, integer, millis, text } from "./columns.ts"
import type { Dialect } from "./Dialect.ts"
import { lacksKey } from "./encrypted.ts"
import { hooksSuccessOf } from "./hooks.ts"
import { type Assumed, checked, checkedOf, endedWorkflow, ends, type Plain, unique } from "./plain.ts"
import { type Bound, prepare } from "./prepared.ts"
import { isNamed, joinsOn, rowsAsSelect } from "./selects.ts"
import { taskKey } from "./tables.ts"

const reported = {
  run: text(([{ key }]) => key),
  id: integer(([{ id }]) => id),
  token: text(([{ token }]) => token),
  at: millis(([{ at }]) => at),
  message: text(([{ message }]) => message),
  number: integer(([, index]) => index)
} satisfies Columns<readonly [EndTask, index: number]>

/** The keys of the skipped runs, and the stored reports with their runs' task lists and owners. */
type Answer = Record<"missed" | "posted", string | null>

/** A run to lock, with the state that its owner assumes. A run that only gets reports has no assumed state. */
type Locked = readonly [key: string, assumed: Assumed | undefined]

const locked: Columns<Locked> = {
  ...Record.map({ ...checked, ...ends }, ({ from, type }) => ({
    type,
    from: ([, run]: Locked) => (run ? from(run) : null)
  })),
  key: text(([key]) => key)
}

/** The runs to lock, in key order. */
const toLock = ({ assumed, reports }: Plain): Array<Locked> => {
  const reported = Array.from(new Set(reports.map(([{ key }]) => key)), (key): Locked => [key, undefined])
  return [...assumed.map((run): Locked => [run.row.key, run]), ...reported].sort(([a], [b]) => (a < b ? -1 : 1))
}

/** The values of the statement. */
interface Batch extends Plain {
  readonly locked: ReadonlyArray<Locked>
}

/**
 * `endTask` of applyToInbox.ts, in SQL. It cannot be computed beforehand, because only the store knows the number of a
 * run's next message.
 */
const storeReports = (dialect: Dialect): Fragment => {
  const { sql, table } = dialect
  return sql`ended AS (DELETE FROM ${table("tasks")} AS stored
      USING (${rowsAsSelect(dialect, reported, (plain: Plain) => plain.reports)}) AS given
      WHERE ${joinsOn(dialect, taskKey)} AND stored.token || '' = given.token
        AND given.run NOT IN (SELECT key FROM missed) RETURNING given.*),
    woken AS (UPDATE ${table("runs")} AS run
      SET messages_posted = messages_posted + sent.count, wake_at = least(wake_at, sent.at)
      FROM (SELECT run, count(*), min(at) AS at, array_agg(message ORDER BY number) AS messages, array_agg(number) AS numbers
        FROM ended GROUP BY run) AS sent
      WHERE run.key = sent.run RETURNING key, task_list, worker, messages_posted - sent.count AS before, messages, numbers),
    posted AS (INSERT INTO ${table("messages")} (run, number, message)
      SELECT key, before + number, message FROM woken, unnest(messages) WITH ORDINALITY AS sent (message, number))`
}

/**
 * The SQL condition that the id of the new run `given` is taken. A generated id is the run's key, and is not looked up if it
 * is beyond every stored key. The unique index on ids catches what this misses.
 */
const isTaken = (dialect: Dialect): Fragment => {
  const { sql, table } = dialect
  return sql`((id <> key OR key <= (SELECT max(key) FROM ${table("runs")}))
    AND EXISTS (SELECT 1 FROM ${table("runs")} WHERE ${isNamed(dialect, "id", sql`given.id`)} OFFSET 0))`
}

/**
 * `missed` has the runs that differ from their assumed state, the new runs whose ids are taken, and the runs that may
 * match a hook. Each write skips the rows whose first column is among those keys.
 */
const statementFor = (dialect: Dialect, { parts, reports }: Plain): Fragment => {
  const { sql, table } = dialect
  const writes = parts.flatMap(({ bulk, rows }, index) => {
    const given = sql`SELECT * FROM (${rowsAsSelect(dialect, bulk.columns, (plain: Plain) => plain.parts[index]!.rows)}) AS given
      WHERE ${sql.literal(Object.keys(bulk.columns)[0]!)} NOT IN (SELECT key FROM missed)`
    return rows.length === 0 ? [] : sql`${sql.literal(`write_${index}`)} AS (${bulk.make(dialect, given)})`
  })
  const noReports = sql`woken AS (SELECT NULL AS numbers, NULL AS task_list, NULL AS worker WHERE false)`
  return sql`
    WITH missed AS MATERIALIZED (
      SELECT given.key FROM (${rowsAsSelect(dialect, locked, (batch: Batch) => batch.locked)}) AS given
      LEFT JOIN LATERAL (SELECT * FROM ${table("runs")} WHERE key = given.key OFFSET 0 FOR UPDATE) AS run ON true
      WHERE ${lacksKey(dialect)} OR run.status IS DISTINCT FROM 'running' OR ${hooksSuccessOf(dialect, endedWorkflow)}
        OR (given.token IS NOT NULL AND ${sql.literal(`${checkedOf("run")} IS DISTINCT FROM ${checkedOf("given")}`)})
      UNION ALL
      SELECT given.key FROM (${rowsAsSelect(dialect, unique, (plain: Plain) => plain.created)}) AS given
      WHERE ${lacksKey(dialect)} OR ${isTaken(dialect)} OR ${hooksSuccessOf(dialect, "given.ended")}),
    ${sql.csv([...writes, reports.length > 0 ? storeReports(dialect) : noReports])}
    SELECT CAST((SELECT json_agg(key) FROM missed) AS text) AS missed,
      CAST((SELECT json_agg(json_build_array(numbers, task_list, worker)) FROM woken) AS text) AS posted`
}

const statementsOf = memoize((_: Dialect) => new Map<string, (batch: Batch) => Bound<Answer>>())

/** A statement has only the parts that its batch needs, so there is one for each shape of batch. */
const statementOf = (dialect: Dialect, plain: Plain): Bound<Answer> => {
  const lists = [plain.reports, ...plain.parts.map(({ rows }) => rows)]
  const [shape, statements] = [lists.map(({ length }) => Math.sign(length)).join(""), statementsOf(dialect)]
  if (!statements.has(shape)) statements.set(shape, prepare(dialect, statementFor(dialect, plain)))
  return statements.get(shape)!({ ...plain, locked: toLock(plain) })
}

/** Says for each write whether it has been stored. The general path may still accept a write that has not. */
export const storeOnServer = (dialect: Dialect, plain: Plain): Effect.Effect<ReadonlyArray<boolean>, StoreError> =>
  Effect.map(dialect.write(statementOf(dialect, plain)), ([answer]) => {
    const missed = new Set<string>(JSON.parse(answer!.missed ?? "[]"))
    const posted: Array<[Array<number>, string, string | null]> = JSON.parse(answer!.posted ?? "[]")
    const runOf = new Map(posted.flatMap(([indexes, ...run]) => indexes.map((index) => [index, run] as const)))
    const stored = plain.keys.map((key) => !missed.has(key))
    const notices = plain.notices.filter((notice) => !("key" in notice && missed.has(notice.key)))
    for (const [{ at, key }, index] of plain.reports) {
      const run = runOf.get(index)
      stored[index] = run !== undefined
      if (run !== undefined) notices.push(ofMessage(key, ...run, at))
    }
    dialect.announce(notices)
    return stored
  })
