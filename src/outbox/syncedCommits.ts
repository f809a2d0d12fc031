// An app may run SQLite with `synchronous=NORMAL`, under which a power loss undoes the latest commits. SQLite refuses
// to change that level inside a transaction, so it is raised around our transactions. The log is one file, so a synced
// commit saves all earlier commits too.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Semaphore from "effect/Semaphore"
import type { SqlClient } from "effect/sql/SqlClient"

/** The number of `synchronous=FULL`. */
const full = 2

/**
 * One transaction must not lower the level while the next relies on it. A client has one connection, so the lock costs
 * no concurrency.
 */
const locks = new WeakMap<SqlClient["transactionService"], Semaphore.Semaphore>()

const lockOf = ({ transactionService }: SqlClient): Semaphore.Semaphore => {
  if (!locks.has(transactionService)) locks.set(transactionService, Semaphore.makeUnsafe(1))
  return locks.get(transactionService)!
}

/** A client's `withTransaction`, whose commit waits for the disk on SQLite. PostgreSQL needs `commitDurably` in a statement. */
export const withSyncedTransaction = (sql: SqlClient): SqlClient["withTransaction"] => {
  const setLevel = (level: number) => sql.unsafe(`PRAGMA synchronous = ${level}`).unprepared
  const raise = Effect.tap(
    Effect.map(sql.unsafe("PRAGMA synchronous").unprepared, ([row]) => Number(Object.values(row!)[0])),
    (level) => (level < full ? setLevel(full) : Effect.void)
  )
  const restore = (level: number) => (level < full ? Effect.ignore(setLevel(level)) : Effect.void)
  const onSqlite: SqlClient["withTransaction"] = (steps) =>
    Effect.flatMap(Effect.serviceOption(sql.transactionService), (outer) =>
      Option.isSome(outer)
        ? sql.withTransaction(steps)
        : lockOf(sql).withPermit(Effect.acquireUseRelease(raise, () => sql.withTransaction(steps), restore))
    )
  return sql.onDialectOrElse({ pg: () => sql.withTransaction, orElse: () => onSqlite })
}
