// The second half of a claim. It takes as many rows of each queue and fairness key as were chosen, but not necessarily
// the same rows. So workers that have surveyed the same rows each still get work.
import * as Arr from "effect/Array"
import { memoize } from "effect/Function"
import type { Fragment } from "effect/sql/Statement"
import type { Candidate } from "../../runtime/engine/store/choose.ts"
import {
  claimedEvents,
  type ClaimedRun,
  claimedStartBytes,
  type ClaimRequest,
  suspectAt
} from "../../runtime/engine/store/Store.ts"
import { type Columns, float, integer, text } from "./columns.ts"
import type { Dialect } from "./Dialect.ts"
import { currentName } from "./formats.ts"
import { selectNextInLine } from "./plainInLine.ts"
import { type Bound, late, prepare } from "./prepared.ts"
import type { TaskRecord } from "./rows.ts"
import { columnList, rowsAsSelect } from "./selects.ts"
import * as Tables from "./tables.ts"
import { fromDueRun, fromNewRun, newRunColumns, type TakenDueRun, type TakenNewRun } from "./takenRuns.ts"
import { jsonRowsOf, unreadColumns } from "./unread.ts"
import { asked, taskBytes, waiting } from "./waiters.ts"

/** The rows that were chosen from one lane, with the lane's place in the order. */
type Share = readonly [place: number, chosen: ReadonlyArray<Candidate>]

/** The values of these statements: the rows of one kind that were chosen. */
export interface Taking extends ClaimRequest {
  readonly shares: ReadonlyArray<Share>
  readonly floor: number
}

/**
 * The values for taking the chosen rows. Their earliest due time is the floor, because no earlier row needs reading.
 */
export const toTaking = (request: ClaimRequest, chosen: ReadonlyArray<Candidate>): Taking => ({
  ...request,
  shares: [...[...byLane(chosen).values()].entries()],
  floor: firstDueAt(chosen),
  horizon: request.now
})

/** The earliest due time of some rows. */
export const firstDueAt = (rows: ReadonlyArray<Candidate>): number =>
  rows.reduce((first, { dueAt }) => Math.min(first, dueAt), Infinity)

type InLane = Pick<Candidate, "queue" | "fairness">

const byLane = <Row extends InLane>(rows: ReadonlyArray<Row>): Map<string, Array<Row>> =>
  Map.groupBy(rows, ({ fairness, queue }) => (fairness === 0 ? queue : `${queue} ${fairness}`))

const shareColumns = {
  queue: text(([, chosen]) => chosen[0]!.queue),
  fairness: float(([, chosen]) => chosen[0]!.fairness),
  most: integer(([, chosen]) => chosen.length),
  place: integer(([place]) => place)
} satisfies Columns<Share>

/** How to take one kind of row. */
export interface Take {
  readonly waiter: "task" | "newRun" | "dueRun"
  readonly table: Fragment
  readonly set: Fragment
  readonly returning: Fragment
}

const shares = (dialect: Dialect): Fragment => rowsAsSelect(dialect, shareColumns, ({ shares }: Taking) => shares)

/** Takes the first rows of each lane that no other worker has locked, until their bytes reach `maxBytes`. */
const onPostgres = (dialect: Dialect, { returning, set, table, waiter }: Take): Fragment => dialect.sql`
  WITH first AS (
    SELECT row_id, bytes, sum(bytes) OVER (ORDER BY place, due_at, name, id) - bytes AS bytes_before
    FROM (${shares(dialect)}) AS share CROSS JOIN LATERAL (
      SELECT row_id, due_at, name, id, bytes FROM (${waiting(dialect, waiter)}) AS waiter
      WHERE queue = share.queue AND fairness = share.fairness AND due_at <= ${asked.now} AND is_for_worker
      ORDER BY due_at, name, id LIMIT share.most FOR UPDATE SKIP LOCKED) AS waiter)
  UPDATE ${table} SET ${set}
  WHERE ctid = ANY (ARRAY(SELECT row_id FROM first WHERE bytes = 0 OR bytes_before < ${asked.maxBytes}))
  RETURNING ${returning}`

const largestShare = late<Taking>(({ shares }) => Math.max(...shares.map(([, { length }]) => length)))

/**
 * The same for SQLite, which has one writer at a time. A LIMIT there cannot depend on the outer row, so rows are
 * numbered.
 */
const onSqlite = (dialect: Dialect, { returning, set, table, waiter }: Take): Fragment => dialect.sql`
  WITH waiter AS NOT MATERIALIZED (${waiting(dialect, waiter)}),
  numbered AS (
    SELECT place, most, row_id, bytes, row_number() OVER (PARTITION BY place ORDER BY due_at, name, id) AS number
    FROM (${shares(dialect)}) AS share CROSS JOIN waiter ON row_id IN (
      SELECT row_id FROM waiter WHERE queue = share.queue AND fairness = share.fairness AND due_at <= ${asked.now} AND is_for_worker
      ORDER BY due_at, name, id LIMIT ${largestShare})),
  first AS (SELECT row_id, bytes, sum(bytes) OVER (ORDER BY place, number) - bytes AS bytes_before FROM numbered WHERE number <= most)
  UPDATE ${table} SET ${set}
  WHERE rowid IN (SELECT row_id FROM first WHERE bytes = 0 OR bytes_before < ${asked.maxBytes})
  RETURNING ${returning}`

/** A task that has been taken. */
export interface TakenTask extends TaskRecord {
  readonly size: number
}

/** The row that is being updated. In RETURNING, SQLite knows no alias of the table. */
const taken = currentName("runs")

const smallEvent = (bytes: number): string => `CASE WHEN octet_length(event) <= ${bytes} THEN event END`

/** The statements that take one kind of run, with and without a wait for the disk, and the decoder of their rows. */
export interface TakesRuns<Row> extends Pick<Take, "waiter"> {
  readonly synced: (taking: Taking) => Bound<Row>
  readonly unsynced: (taking: Taking) => Bound<Row>
  readonly toClaimedRun: (record: Row, hasSlot: boolean, request: ClaimRequest, chosen: Candidate) => ClaimedRun
}

/** The statements that take rows. */
export const takes = memoize((dialect: Dialect) => {
  const { sql, table, unsynced } = dialect
  const { now, runsDueAgainAt, token, worker } = asked
  const take = (how: Take): Fragment => (dialect.isServer ? onPostgres : onSqlite)(dialect, how)
  // A run that the worker already owns keeps its token.
  const setOwner = sql`worker = ${worker}, token = CASE WHEN worker = ${worker} THEN token ELSE ${token} END,
    takeovers = takeovers + CASE WHEN worker <> ${worker} AND takeovers < ${sql.literal(String(suspectAt))} THEN 1 ELSE 0 END`
  const takeRuns = <Row extends object>(
    how: Omit<Take, "table"> & Pick<TakesRuns<Row>, "toClaimedRun">
  ): TakesRuns<Row> => {
    const statement = take({ ...how, table: table("runs") })
    return {
      ...how,
      synced: prepare<Taking, Row>(dialect, statement),
      unsynced: prepare<Taking, Row>(dialect, sql`${statement}, ${unsynced} AS unsynced`)
    }
  }
  return {
    task: prepare<Taking, TakenTask>(
      dialect,
      take({
        waiter: "task",
        table: table("tasks"),
        set: sql`worker = ${worker}, token = ${token}, started_at = ${now}, deadline = allowance + ${now}`,
        returning: sql`*, ${sql.literal(taskBytes)} AS size`
      })
    ),
    newRun: takeRuns<TakenNewRun>({
      waiter: "newRun",
      toClaimedRun: fromNewRun,
      set: sql`${setOwner}, claimed_until = ${runsDueAgainAt},
        attempt_worker = CASE WHEN job = 1 THEN coalesce(attempt_worker, ${worker}) END,
        attempt_started_at = CASE WHEN job = 1 THEN coalesce(attempt_started_at, ${now}) END`,
      returning: sql`${columnList(dialect, newRunColumns)}, ${selectNextInLine(dialect)} AS next,
        (SELECT ${sql.literal(smallEvent(claimedStartBytes))} FROM ${table("events")} WHERE run = ${sql.literal(taken)}.key AND number = 0) AS start`
    }),
    dueRun: takeRuns<TakenDueRun>({
      waiter: "dueRun",
      toClaimedRun: fromDueRun,
      set: sql`${setOwner}, wake_at = ${runsDueAgainAt}`,
      returning: sql`${columnList(dialect, Tables.runRow)}, ${unreadColumns(dialect, taken)}, queue,
        CASE WHEN token = ${token} AND events <= ${sql.literal(String(claimedEvents.count))}
          THEN ${jsonRowsOf(dialect, "events", `${taken}.key`, smallEvent(claimedEvents.bytes))} END AS history`
    }),
    /** The tasks that an earlier try with the request's token has taken. */
    earlier: prepare<ClaimRequest, TaskRecord>(
      dialect,
      sql`SELECT * FROM ${table("tasks")} WHERE worker = ${asked.worker} AND token = ${asked.token} ORDER BY due_at, run, id`
    )
  }
})

/** Pairs each chosen row with a row that was taken for it. The taken rows of each lane must be in order. */
export const pairUp = <Row extends InLane>(
  chosen: ReadonlyArray<Candidate>,
  taken: ReadonlyArray<Row>
): Array<readonly [Candidate, Row]> => {
  const lanes = byLane(taken)
  const rowOf = new Map([...byLane(chosen)].flatMap(([lane, own]) => Arr.zip(own, lanes.get(lane) ?? [])))
  return chosen.flatMap((candidate) => (rowOf.has(candidate) ? [[candidate, rowOf.get(candidate)!] as const] : []))
}
