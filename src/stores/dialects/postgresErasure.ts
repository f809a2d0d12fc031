// Removes the earlier forms of replaced values from a schema's tables, and from the samples that its planner keeps of them.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Schedule from "effect/Schedule"
import type { SqlClient } from "effect/sql/SqlClient"
import { currentName } from "../sql/formats.ts"
import { valueTables } from "../sql/values.ts"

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
    const isSmall = sumAll(tables.map(({ bytes }) => bytes)) <= maxBytes
    for (const { name } of tables) yield* sql`ANALYZE ${sql(schema)}.${sql(name)}`
    for (const { key, name } of isSmall ? tables : []) {
      const cluster = sql`CLUSTER ${sql(schema)}.${sql(name)} USING ${sql(key)}`
      const rewrite = sql.withTransaction(Effect.andThen(sql`SET LOCAL lock_timeout = '500ms'`, cluster))
      yield* Effect.retry(rewrite, { times: 3, schedule: Schedule.spaced("1 second") })
    }
    return isSmall
  }).pipe(
    Effect.withTracerEnabled(false),
    Effect.orElseSucceed(() => false)
  )
