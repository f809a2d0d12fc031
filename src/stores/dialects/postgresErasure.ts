// Removes the earlier forms of replaced values from a schema's tables, and from the planner's statistics.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Schedule from "effect/Schedule"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { chainOf } from "../../internal/errors.ts"
import { messageOf } from "../../internal/text.ts"
import { tooLargeToRewrite } from "../../runtime/contract/keys.ts"
import { currentName } from "../sql/formats.ts"
import { valueTables } from "../sql/values.ts"
import { isLocked } from "./postgresErrors.ts"

/**
 * Waits up to ten seconds until no transaction can see the replaced rows, and returns whether that is so. A rewrite
 * would keep rows that a transaction can still see.
 */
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

const notOwner = "This role may not rewrite the tables. Repeat this as the role that owns the tables."

const stillSeen =
  "An older transaction or a replication slot can still see the earlier values. Repeat this once that has ended or caught up."

const whyFailed = (error: SqlError): string => {
  const said = `PostgreSQL: ${messageOf(chainOf(error).at(-1))}.`
  return isLocked(error) ? `${said} Repeat this while no backup or long query uses the tables.` : said
}

/**
 * `Dialect.eraseReplaced`. `CLUSTER` rewrites a table as `VACUUM FULL` does, but runs in a transaction, where its wait
 * for the lock can be limited. Without that limit, every write would queue behind it while a backup reads the table.
 */
export const eraseReplaced = (sql: SqlClient, schema: string, maxBytes: number): Effect.Effect<string | undefined> =>
  Effect.gen(function* () {
    const tables = yield* sql<{ name: string; key: string; bytes: number; is_owned: boolean }>`
      SELECT CAST(own.relname AS text) AS name, CAST(key.relname AS text) AS key,
        CAST(pg_total_relation_size(own.oid) AS double precision) AS bytes,
        pg_has_role(own.relowner, 'USAGE') AS is_owned
      FROM pg_class AS own JOIN pg_namespace ON pg_namespace.oid = own.relnamespace
        JOIN pg_index ON indrelid = own.oid AND indisprimary JOIN pg_class AS key ON key.oid = indexrelid
      WHERE nspname = ${schema} AND CAST(own.relname AS text) IN ${sql.in(valueTables.map(currentName))}`
    // For a role that does not own a table, `ANALYZE` skips the table without an error.
    if (tables.some(({ is_owned }) => !is_owned)) return notOwner
    const isSmall = sumAll(tables.map(({ bytes }) => bytes)) <= maxBytes
    const isUnseen = isSmall && (yield* awaitReaders(sql))
    for (const { name } of tables) yield* sql`ANALYZE ${sql(schema)}.${sql(name)}`
    if (!isUnseen) return isSmall ? stillSeen : tooLargeToRewrite
    for (const { key, name } of tables) {
      const cluster = sql`CLUSTER ${sql(schema)}.${sql(name)} USING ${sql(key)}`
      const rewrite = sql.withTransaction(Effect.andThen(sql`SET LOCAL lock_timeout = '500ms'`, cluster))
      yield* Effect.retry(rewrite, { while: isLocked, times: 3, schedule: Schedule.spaced("1 second") })
    }
    return undefined
  }).pipe(
    Effect.withTracerEnabled(false),
    Effect.catch((error) => Effect.succeed(whyFailed(error)))
  )
