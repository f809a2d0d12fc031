// SQLite's locks belong to a process. So two copies of SQLite in one process, such as node:sqlite and better-sqlite3, see none of
// each other's locks: both write at once, and the first to close deletes the log that the other still uses.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { fstatSync, readdirSync, statSync } from "node:fs"

/** A check reads every open descriptor of the process, so its answer is cached for this long. */
const checkLasts = "1 second"

/**
 * Counts the copies of SQLite that have a file open: each copy opens the `-shm` file once for all its connections. This
 * function opens nothing, because closing a file drops its locks. Windows has no `/dev/fd`, but its locks belong to a
 * handle.
 */
const countCopies = (file: string): number => {
  const count = Result.try(() => {
    const index = statSync(`${file}-shm`, { bigint: true })
    const open = readdirSync("/dev/fd").map((fd) =>
      Result.getOrNull(Result.try(() => fstatSync(+fd, { bigint: true })))
    )
    return open.filter((found) => found?.ino === index.ino && found.dev === index.dev).length
  })
  return Result.getOrElse(count, () => 0)
}

/**
 * Returns a check that gives the reason why another driver must not write to the client's database, if there is one.
 */
export const checkOfCopies = Effect.fnUntraced(function* (
  sql: SqlClient
): Effect.fn.Return<Effect.Effect<string | undefined>, SqlError> {
  const main = sql<{ file: string }>`SELECT file FROM pragma_database_list WHERE name = 'main' AND file <> ''`
  const [found] = yield* sql.onDialectOrElse({ pg: () => Effect.succeed([]), orElse: () => main })
  if (found === undefined) return Effect.undefined
  const problem =
    `two copies of SQLite in this process have "${found.file}" open, such as node:sqlite and better-sqlite3. They ignore each ` +
    "other's locks, which loses writes. Open the file with the library of the outbox's SqlClient alone."
  return yield* Effect.cachedWithTTL(
    Effect.sync(() => (countCopies(found.file) > 1 ? problem : undefined)),
    checkLasts
  )
})
