// Moves rows between their states. Rows that commit at the same time may become visible out of order. So a relay admits
// new rows in rounds, which begin in order under the lock of one row. The lowest round in the table then proves that
// all earlier rounds are settled, which a receipt needs. Only relays take that lock, and never while they call the
// engine.
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Fragment } from "effect/sql/Statement"
import { commitDurably, type Sql } from "./appTables.ts"
import { conditionsOn, followersOf } from "./order.ts"
import type { Ordered, ReadyRow, Refusal, Row } from "./rows.ts"
import { roundsOf } from "./schema.ts"
import { withSyncedTransaction } from "./syncedCommits.ts"

/**
 * A signal that was stored at most this many milliseconds before its run's start is retried automatically after that
 * start.
 */
const earlyBy = 1000

/**
 * A relay that is paused while it holds the lock loses its connection after this time, so that other relays can go on.
 */
const lockTimeout = "5s"

/** The most rows that one statement names. */
const namedAtOnce = 1000

/** If a whole batch of rows was held, up to this many further rows are checked in one statement. */
const heldAtOnce = 20_000

const overtaken = "It waited behind a refused signal while its run's id was started, and may be for an earlier run."

interface Round {
  readonly round: number
  readonly sender: string
}

type Placed = Pick<Row, "id"> & Ordered

/** What beginning a round has done. */
export interface Admission {
  /** Whether more rows may be waiting for a round. */
  readonly hasMore: boolean
  /** Whether any row has become, or has stopped being, refused or held. */
  readonly stuckChanged: boolean
}

/** The changes that need the lock. */
export interface Rounds {
  /**
   * Carries out verdicts, and admits up to `count` new rows. `startsOf` finds the `starts` of a row from release 0.2,
   * if it can.
   */
  readonly begin: (count: number, startsOf: (row: Row) => number | null) => Sql<Admission>
  /** Marks a row as refused, and says whether it was still in its round. */
  readonly refuse: (row: ReadyRow, refusal: Refusal) => Sql<boolean>
}

/** The condition for a new row. */
export const isNew = "round IS NULL AND reason IS NULL AND held = 0"

/** Gives the verdict "retry" to some refused rows. It skips a row that the app has locked in an open transaction. */
export const retryWhere = (sql: SqlClient, name: string, condition: Fragment): Sql<unknown> =>
  sql`UPDATE ${sql.literal(name)} SET verdict = 'retry' WHERE number IN (
    SELECT number FROM ${sql.literal(name)} AS own WHERE reason IS NOT NULL AND verdict IS NULL AND ${condition}
    ${sql.literal(sql.onDialectOrElse({ pg: () => "FOR UPDATE SKIP LOCKED", orElse: () => "" }))})`

/** The rounds of the table with this name. `location` becomes part of each row's sender. */
export const makeRounds = (sql: SqlClient, name: string, location: string): Rounds => {
  const table = sql.literal(name)
  const { hasRefused, isOfRun, mustWait, waitsInLine } = conditionsOn(sql, name)
  /** No row reaches the engine while a crash could still undo its transaction or its round. */
  const settings = sql.onDialectOrElse({
    pg: () =>
      sql`, set_config('idle_in_transaction_session_timeout', ${lockTimeout}, true) ${sql.literal(commitDurably)}`,
    orElse: () => sql``
  })

  /**
   * Takes the lock and begins the next round. A round's number keeps up with the clock, so a database restored from a
   * backup repeats no round. It is a whole number, so that it sorts as text. The first round draws the sender's id, so
   * copies of an unused template database get different senders.
   */
  const locked = <A>(change: (round: Round) => Sql<A>): Sql<A> =>
    Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const id = crypto.randomUUID()
      const next = sql<Round>`INSERT INTO ${sql.literal(roundsOf(name))} AS latest (singleton, id, sender, round)
        VALUES (1, ${id}, ${id}, ${Math.floor(now)}) ON CONFLICT (singleton) DO UPDATE
        SET sender = coalesce(latest.sender, excluded.sender),
          round = CASE WHEN latest.round < excluded.round THEN excluded.round ELSE latest.round + 1 END
        RETURNING round, sender ${settings}`
      return withSyncedTransaction(sql)(Effect.flatMap(next, ([round]) => change(round!)))
    })

  /**
   * Removes or resets the rows that have a verdict, and counts them. It also resets the held rows behind them to new. A
   * line can indirectly hold up any other run or line. So if a line is involved, all held rows are reset, and the next
   * rounds hold again the rows that must still wait.
   */
  const applyVerdicts = Effect.gen(function* () {
    const rows = yield* sql<Placed>`SELECT id, run, line FROM ${table} WHERE verdict IS NOT NULL
      ORDER BY number LIMIT ${namedAtOnce}`
    if (rows.length === 0) return 0
    const ids = sql.in(rows.map(({ id }) => id))
    yield* sql`DELETE FROM ${table} WHERE id IN ${ids} AND verdict = 'discard'`
    yield* sql`UPDATE ${table} SET reason = NULL, missed = NULL, lacks = NULL, verdict = NULL WHERE id IN ${ids}`
    const renewed = yield* Effect.forEach(
      new Set(rows.map(({ run }) => run)),
      (run) => sql<Placed>`UPDATE ${table} AS own SET held = 0 WHERE held = 1 AND ${isOfRun(run)} RETURNING line`
    )
    if ([...rows, ...renewed.flat()].some(({ line }) => line)) yield* sql`UPDATE ${table} SET held = 0 WHERE held = 1`
    return rows.length
  })

  /**
   * Decides on the signals that the starts of a round have overtaken, and counts those starts. A signal that was only
   * just early is retried after its start. Any other signal may be meant for an earlier run with that id, so it needs
   * its own `retry`.
   */
  const sortPassedSignals = Effect.fnUntraced(function* (round: number) {
    const starts = yield* sql<{ id: string; run: string; stored: number }>`SELECT id, run, stored FROM ${table} AS own
      WHERE round = ${round} AND starts = 1 AND ${hasRefused(sql`other.missed IS NOT NULL`)} ORDER BY number`
    for (const { id, run, stored } of starts) {
      const isAfterStart = sql`own.number > (SELECT number FROM ${table} WHERE id = ${id})`
      const follows = sql`missed = 'absent' AND (stored >= ${stored - earlyBy} OR ${isAfterStart})`
      yield* retryWhere(sql, name, sql`${isOfRun(run)} AND ${follows}`)
      yield* sql`UPDATE ${table} AS own SET held = 0, reason = ${overtaken}, missed = 'ended'
        WHERE held = 1 AND ${isOfRun(run)} AND NOT ${isAfterStart}
          AND ${hasRefused(sql`other.number < own.number AND other.verdict IS NULL`)}`
    }
    return starts.length
  })

  /**
   * Holds the new rows among `ids` that must wait, and then the rows that must wait for those. Returns how many it
   * held.
   */
  const hold = (ids: Fragment, before = 0): Sql<number> =>
    Effect.flatMap(
      sql`UPDATE ${table} AS own SET held = 1 WHERE id IN ${ids} AND held = 0 AND ${mustWait} RETURNING id`,
      ({ length }) => (length === 0 ? Effect.succeed(before) : hold(ids, before + length))
    )

  const begin: Rounds["begin"] = (wanted, startsOf) =>
    locked(
      Effect.fnUntraced(function* ({ round, sender }) {
        const [count, decided] = [Math.min(wanted, namedAtOnce), yield* applyVerdicts]
        const rows = yield* sql<Row>`SELECT id, run, CASE WHEN starts IS NULL THEN request ELSE '' END AS request
          FROM ${table} WHERE ${sql.literal(isNew)} ORDER BY number LIMIT ${count}`
        if (rows.length === 0) return { hasMore: decided > 0, stuckChanged: decided > 0 }
        for (const row of rows.filter(({ request }) => request !== ""))
          yield* sql`UPDATE ${table} SET starts = ${startsOf(row)}, stored = coalesce(stored, ${round}) WHERE id = ${row.id}`
        const ids = sql`${sql.in(rows.map(({ id }) => id))}`
        const held = yield* hold(ids)
        yield* sql`UPDATE ${table} SET sender = ${`${sender}/${location}`}, round = ${round} WHERE id IN ${ids} AND held = 0`
        if (held === count)
          yield* sql`UPDATE ${table} AS own SET held = 1 WHERE (starts = 0 AND ${mustWait} OR ${waitsInLine})
            AND number IN (SELECT number FROM ${table} WHERE ${sql.literal(isNew)} ORDER BY number LIMIT ${heldAtOnce})`
        const changes = decided + (yield* sortPassedSignals(round))
        return { hasMore: rows.length === count || changes > 0, stuckChanged: changes + held > 0 }
      })
    )

  /**
   * The rows that were to follow the refused row become new again. No relay sends a row before its predecessor is
   * accepted.
   */
  const refuse: Rounds["refuse"] = (row, { lacks = null, missed = null, reason }) =>
    locked(
      Effect.fnUntraced(function* () {
        const { id, round } = row
        const refused =
          yield* sql`UPDATE ${table} SET round = NULL, reason = ${reason}, missed = ${missed}, lacks = ${lacks}
          WHERE id = ${id} AND round = ${round} RETURNING id`
        if (refused.length === 0) return false
        const later = yield* sql<Placed>`SELECT id, run, line FROM ${table} WHERE round >= ${round}
          AND (round > ${round} OR number > (SELECT number FROM ${table} WHERE id = ${id})) ORDER BY round, number`
        for (const part of Arr.chunksOf(followersOf(row, later), namedAtOnce))
          yield* sql`UPDATE ${table} SET round = NULL WHERE id IN ${sql.in(part.map((follower) => follower.id))}`
        return true
      })
    )

  return { begin, refuse }
}
