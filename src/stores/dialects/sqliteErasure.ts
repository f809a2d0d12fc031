// Erases the traces of deleted rows and replaced values that `secure_delete` leaves in a file and its log.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { chainOf } from "../../internal/errors.ts"
import { messageOf } from "../../internal/text.ts"
import { tooLargeToRewrite } from "../../runtime/contract/keys.ts"
import { bound } from "../sql/prepared.ts"
import type { Run } from "./sqliteConnection.ts"

/** A rewrite blocks every writer and the event loop, so a purge rewrites only a store of at most this many bytes. */
const maxRewrittenBytes = 32 * 2 ** 20

const usedBytes = `SELECT (page_count - freelist_count) * page_size AS bytes
  FROM pragma_page_count, pragma_freelist_count, pragma_page_size`

const sizeOf = (run: Run): Effect.Effect<number, SqlError> =>
  Effect.map(run([bound(usedBytes, [])]), ([rows]) => (rows![0] as { bytes: number }).bytes)

const backoff = Schedule.jittered(Schedule.min([Schedule.exponential(1, 1.2), Schedule.spaced("1 second")]))

/**
 * Rewrites a file of at most `maxBytes`, and returns whether it did. The temporary copy of a large file is made on
 * disk.
 *
 * When SQLite moves a row to another page, a copy may stay in the unused part of the old page. That happened to 6 of
 * 3,003 purged runs, in a store where 2,000 runs stayed. Only a rewrite removes such copies.
 */
export const rewrite = Effect.fnUntraced(function* (
  sql: SqlClient,
  run: Run,
  maxBytes: number
): Effect.fn.Return<boolean, SqlError> {
  const bytes = yield* sizeOf(run)
  if (bytes > maxBytes) return false
  if (bytes > maxRewrittenBytes) yield* sql`PRAGMA temp_store = FILE`.unprepared
  yield* Effect.ensuring(run([bound("VACUUM", [])]), Effect.ignore(sql`PRAGMA temp_store = MEMORY`.unprepared))
  return true
}, Effect.withTracerEnabled(false))

/** Copies the log into the file and empties it, which removes the earlier versions of pages from both. */
const emptyLog = (run: Run): Effect.Effect<unknown, SqlError> =>
  Effect.repeat(run([bound("PRAGMA wal_checkpoint(TRUNCATE)", [])]), {
    until: ([rows]) => (rows![0] as { busy: number }).busy === 0,
    schedule: backoff
  })

/**
 * Erases removed rows. A long read, such as a backup, or a full disk can delay that. After five seconds it goes on in
 * the background.
 */
export const eraseRemoved = (sql: SqlClient, run: Run, scope: Scope.Scope): Effect.Effect<void> =>
  Effect.forEach([rewrite(sql, run, maxRewrittenBytes), emptyLog(run)], (step) => Effect.retry(step, backoff)).pipe(
    Effect.forkIn(scope),
    Effect.flatMap((fiber) => Effect.timeoutOption(Fiber.await(fiber), "5 seconds")),
    Effect.asVoid
  )

const stillRead = "A long read, such as a backup, keeps the earlier values in the log. Repeat this once that has ended."

/** `Dialect.eraseReplaced`. Each step gives up if a long read or a full disk has held it up for ten seconds. */
export const eraseReplaced = Effect.fnUntraced(function* (
  sql: SqlClient,
  run: Run,
  maxBytes: number
): Effect.fn.Return<string | undefined> {
  const persistently = Schedule.upTo(backoff, { duration: "10 seconds" })
  const whyNot = (error: SqlError): string => `SQLite: ${messageOf(chainOf(error).at(-1))}.`
  const ofFile = yield* Effect.match(Effect.retry(rewrite(sql, run, maxBytes), persistently), {
    onSuccess: (isRewritten) => (isRewritten ? undefined : tooLargeToRewrite),
    onFailure: whyNot
  })
  const ofLog = yield* Effect.match(Effect.timeoutOption(Effect.retry(emptyLog(run), persistently), "11 seconds"), {
    onSuccess: ({ _tag }) => (_tag === "Some" ? undefined : stillRead),
    onFailure: whyNot
  })
  return ofFile ?? ofLog
})
