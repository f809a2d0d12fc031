// Removes the earlier forms of replaced values from a schema's tables, and from the samples that its planner keeps of them.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Schedule from "effect/Schedule"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { currentName } from "../sql/formats.ts"
import { valueTables } from "../sql/values.ts"

/** Waits up to ten seconds until no transaction can see what has been replaced, and says whether none can. A rewrite keeps such rows. */
const awaitReaders = Effect.fnUntraced(function* (sql: SqlClient): Effect.fn.Return<boolean, SqlError> {
  const [now] = yield* sql<{ id: string }>`SELECT CAST(txid_current() % 4294967296 AS text) AS id`
  const isOlder = (column: string) => sql`age(${sql.literal(column)}) > age(CAST(CAST(${now!.id} AS text) AS xid))`
  const older = sql`SELECT 1 FROM pg_stat_activity WHERE usesysid IS NOT NULL
      AND (${isOlder("backend_xid")} OR (${isOlder("backend_xmin")} AND coalesce(datname = current_database(), true)))
    UNION ALL SELECT 1 FROM pg_replication_slots WHERE ${isOlder("xmin")}`
  for (let looks = 0; looks < 100; looks++) {
    if ((yield* older).length === 0) return true
    yield* Effect.sleep(100)
  }
  return false
})

/**
 * `Dialect.eraseReplaced`. `CLUSTER` rewrites a table as `VACUUM FULL` does, but can be given a limit for its wait in its own
 * transaction. Without that limit, every write would queue up behind it while a backup reads the table.
 */
export const eraseReplaced = (sql: SqlClient, schema: string, maxBytes: number): Effect.Effect<boolean> =>
  Effect.gen(function* () {
    const tables = yield* sql<{ name: string; key: string; bytes: number }>`
      SELECT CAST(own.relname AS text) AS name, CAST(key.relname AS text) AS key,
        CAST(pg_total_relation_size(own.oid) AS double precision) AS bytes
      FROM pg_class AS own JOIN pg_namespace ON pg_namespace.oid = own.relnamespace
        JOIN pg_index ON indrelid = own.oid AND indisprimary JOIN pg_class AS key ON key.oid = indexrelid
      WHERE nspname = ${schema} AND CAST(own.relname AS text) IN ${sql.in(valueTables.map(currentName))}`
    const rewrites = sumAll(tables.map(({ bytes }) => bytes)) <= maxBytes && (yield* awaitReaders(sql))
    for (const { name } of tables) yield* sql`ANALYZE ${sql(schema)}.${sql(name)}`
    for (const { key, name } of rewrites ? tables : []) {
      const cluster = sql`CLUSTER ${sql(schema)}.${sql(name)} USING ${sql(key)}`
      const rewrite = sql.withTransaction(Effect.andThen(sql`SET LOCAL lock_timeout = '500ms'`, cluster))
      yield* Effect.retry(rewrite, { times: 3, schedule: Schedule.spaced("1 second") })
    }
    return rewrites
  }).pipe(
    Effect.withTracerEnabled(false),
    Effect.orElseSucceed(() => false)
  )
