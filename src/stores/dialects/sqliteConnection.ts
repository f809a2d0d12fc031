// Runs compiled statements on a client's one connection, which it holds for the length of each call.
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import type { Query } from "../sql/prepared.ts"

type Rows = ReadonlyArray<object>

/** Runs statements one after another, and gives the rows of each. */
export type Run = (statements: ReadonlyArray<Query>) => Effect.Effect<Array<Rows>, SqlError>

/** The ways to use a connection. */
export interface Connected {
  readonly read: Run
  readonly inTransaction: <A>(use: (run: Run) => Effect.Effect<A, SqlError>) => Effect.Effect<A, SqlError>
  /** Runs one statement without waiting for the disk. The next synced commit makes this statement durable too. */
  readonly unsynced: (statement: Query) => Effect.Effect<Rows, SqlError>
}

const runOn =
  (connection: Connection): Run =>
  (statements) =>
    Effect.forEach(statements, (statement) => connection.execute(...statement.compile(), undefined))

/** These calls wait only for the connection, so no lock is held across a tick of the event loop. */
export const connected = (sql: SqlClient): Connected => {
  const holding = <A>(use: (connection: Connection) => Effect.Effect<A, SqlError>): Effect.Effect<A, SqlError> =>
    Effect.scoped(Effect.flatMap(sql.reserve, (connection) => Effect.uninterruptible(use(connection))))
  return {
    read: (statements) => holding((connection) => runOn(connection)(statements)),
    inTransaction: (use) =>
      holding((connection) => {
        const say = (text: string): Effect.Effect<unknown, SqlError> => connection.execute(text, [], undefined)
        const work = Effect.tap(
          Effect.suspend(() => use(runOn(connection))),
          say("COMMIT")
        )
        // After some failures SQLite has rolled back by itself.
        return Effect.andThen(
          say("BEGIN IMMEDIATE"),
          Effect.onError(work, () => Effect.ignore(say("ROLLBACK")))
        )
      }),
    unsynced: (statement) =>
      holding((connection) => {
        // This pragma takes effect when it is prepared, so it must not come from the cache.
        const sync = (level: string): Effect.Effect<unknown, SqlError> =>
          connection.executeUnprepared(`PRAGMA synchronous = ${level}`, [], undefined)
        const write = connection.execute(...statement.compile(), undefined)
        return Effect.andThen(sync("NORMAL"), Effect.ensuring(write, Effect.orDie(sync("FULL"))))
      })
  }
}
