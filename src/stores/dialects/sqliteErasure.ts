// Removes from a file and its log what is left of deleted rows and replaced values, beyond what `secure_delete` overwrites.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { bound } from "../sql/prepared.ts"
import type { Run } from "./sqliteConnection.ts"

/** A rewrite holds up every writer and the event loop, so only a store of at most so many bytes gets one. */
const maxRewrittenBytes = 32 * 2 ** 20

const usedBytes = `SELECT (page_count - freelist_count) * page_size AS bytes
  FROM pragma_page_count, pragma_freelist_count, pragma_page_size`

const sizeOf = (run: Run): Effect.Effect<number, SqlError> =>
  Effect.map(run([bound(usedBytes, [])]), ([rows]) => (rows![0] as { bytes: number }).bytes)

const backoff = Schedule.jittered(Schedule.min([Schedule.exponential(1, 1.2), Schedule.spaced("1 second")]))

/**
 * When SQLite moves a row to another page, a copy may stay in the unused part of the first. That was so for 6 of 3,003
 * purged runs, among 2,000 that stayed. Only a rewrite of the file removes such copies.
 */
const rewriteIfSmall = (run: Run): Effect.Effect<unknown, SqlError> =>
  Effect.flatMap(sizeOf(run), (bytes) => (bytes <= maxRewrittenBytes ? run([bound("VACUUM", [])]) : Effect.void))

/** Rewrites a file of any size. Its copy is made on the disk, because it may be too large for memory. */
export const rewrite = (sql: SqlClient): Effect.Effect<unknown, SqlError> =>
  Effect.ensuring(
    Effect.andThen(sql`PRAGMA temp_store = FILE`.unprepared, sql`VACUUM`),
    Effect.ignore(sql`PRAGMA temp_store = MEMORY`.unprepared)
  )

/** Copies the log into the file and empties it, which removes the earlier versions of pages from both. */
const emptyLog = (run: Run): Effect.Effect<unknown, SqlError> =>
  Effect.repeat(run([bound("PRAGMA wal_checkpoint(TRUNCATE)", [])]), {
    until: ([rows]) => (rows![0] as { busy: number }).busy === 0,
    schedule: backoff
  })

/** A long read, such as a backup, or a full disk holds the erasure up. After five seconds it goes on in the background. */
export const eraseRemoved = (run: Run, scope: Scope.Scope): Effect.Effect<void> =>
  Effect.forEach([rewriteIfSmall, emptyLog], (step) => Effect.retry(step(run), backoff)).pipe(
    Effect.forkIn(scope),
    Effect.flatMap((fiber) => Effect.timeoutOption(Fiber.await(fiber), "5 seconds")),
    Effect.asVoid
  )

/** `Dialect.eraseReplaced`. Each step gives up if a long read or a full disk has held it up for ten seconds. */
export const eraseReplaced = Effect.fnUntraced(function* (
  sql: SqlClient,
  run: Run,
  maxBytes: number
): Effect.fn.Return<boolean> {
  const isDone = (step: Effect.Effect<unknown, SqlError>): Effect.Effect<boolean> =>
    Effect.isSuccess(Effect.timeout(Effect.retry(step, backoff), "10 seconds"))
  const isSmall = (yield* Effect.orElseSucceed(sizeOf(run), () => Infinity)) <= maxBytes
  const isRewritten =
    isSmall && (yield* Effect.isSuccess(Effect.retry(rewrite(sql), Schedule.upTo(backoff, { duration: "10 seconds" }))))
  return (yield* isDone(emptyLog(run))) && isRewritten
})
