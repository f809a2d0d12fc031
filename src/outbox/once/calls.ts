// The statements on the table of calls. A row commits with its handler's writes, so the row proves that they took
// effect. Old rows are removed. The horizon is a time: only a call that was first tried before it can have lost its
// row.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { commitDurably, qualified, readCommittedOn, type Sql } from "../appTables.ts"
import { horizonOf, prepareCalls } from "./schema.ts"

/** One call of an activity. */
export interface Call {
  /** A digest of the activity's name and the idempotency key. */
  readonly id: string
  /**
   * Any later call may choose the same key again, and its age is unknown. So the row of a chosen key loses only its
   * result.
   */
  readonly kind: "generated" | "chosen"
  /** No attempt had the call's key before this time. */
  readonly firstTriedAt: number
}

/** What the table knows of a call. */
export interface Found {
  /** `null` if the call has no row. `"allowed"` if an operator has confirmed that the call has not taken effect. */
  readonly kind: Call["kind"] | "allowed" | null
  readonly result: string | null
  readonly horizon: number
}

/** The options `retention` and `idleTimeout`, in milliseconds. */
export interface Limits {
  readonly retention: number
  readonly idleTimeout: number
}

/** The statements on one table. `claim`, `complete` and `probe` belong in the handler's transaction. */
export interface Calls {
  readonly find: (call: Call) => Sql<Found>
  /**
   * Inserts the call's row and returns the horizon. It first waits for any transaction that holds the row, and returns
   * `undefined` if that transaction commits.
   */
  readonly claim: (call: Call) => Sql<number | undefined>
  /** Stores the result, and returns whether the claim's row was still there. */
  readonly complete: (call: Call, result: string) => Sql<boolean>
  /** Fails if the transaction cannot go on. */
  readonly probe: () => Sql<unknown>
  /** Adds an `"allowed"` row, and returns whether the call had no row before. */
  readonly allow: (id: string) => Sql<boolean>
  /** Removes the rows that are older than the retention, and returns whether any row is left to remove later. */
  readonly removeOld: () => Sql<boolean>
}

/** The most rows that one transaction removes. */
const removedAtOnce = 1000

/** How often old rows are removed. It is also the margin by which the horizon allows for differing clocks. */
export const marginOf = (retention: number): number => Math.ceil(Math.min(retention / 10, 3_600_000))

/** Opens the table with this name, and makes it if it is missing. */
export const openCalls = Effect.fnUntraced(function* (
  sql: SqlClient,
  name: string,
  { idleTimeout, retention }: Limits
): Effect.fn.Return<Calls, SqlError> {
  yield* prepareCalls(sql, name)
  const [table, horizons] = [
    sql.literal(yield* qualified(sql, name)),
    sql.literal(yield* qualified(sql, horizonOf(name)))
  ]
  const asUpkeep = yield* readCommittedOn(sql)
  const ifPostgres = (text: string) => sql.literal(sql.onDialectOrElse({ pg: () => text, orElse: () => "" }))
  const horizon = sql`coalesce((SELECT horizon FROM ${horizons}), 0) AS horizon`
  /** A frozen process loses its connection, and so its locks. The setting ends with the transaction, which suits PgBouncer. */
  const limitIdling = ifPostgres(
    `, set_config('idle_in_transaction_session_timeout', '${idleTimeout < 2 ** 31 ? Math.ceil(idleTimeout) : 0}', true)`
  )

  /** One statement reads the row and the horizon, so that they agree. */
  const find: Calls["find"] = ({ id }) =>
    Effect.map(
      asUpkeep(sql<Found>`SELECT kind, result, ${horizon} FROM (SELECT 1) AS one LEFT JOIN ${table} ON id = ${id}`),
      ([found]) => found!
    )

  const claim: Calls["claim"] = Effect.fnUntraced(function* ({ firstTriedAt, id, kind }) {
    const stored = Math.max(yield* Clock.currentTimeMillis, firstTriedAt)
    const isNested = Option.exists(yield* Effect.serviceOption(sql.transactionService), ([, depth]) => depth > 0)
    const [claimed] = yield* sql<Pick<Found, "horizon">>`
      INSERT INTO ${table} AS known (id, kind, stored) VALUES (${id}, ${kind}, ${stored})
      ON CONFLICT (id) DO UPDATE SET kind = excluded.kind, stored = excluded.stored WHERE known.kind = 'allowed'
      RETURNING ${horizon} ${isNested ? sql`` : limitIdling}`
    return claimed?.horizon
  })

  /**
   * This is an upsert, because an UPDATE would read the table and make the serializable transactions of different calls
   * abort each other. The commit is synced, because the engine never repeats a call that has succeeded.
   */
  const complete: Calls["complete"] = ({ id, kind }, result) =>
    Effect.map(
      sql<{ stored: number | null }>`INSERT INTO ${table} (id, kind) VALUES (${id}, ${kind})
        ON CONFLICT (id) DO UPDATE SET result = ${result} RETURNING stored ${ifPostgres(commitDurably)}`,
      ([row]) => row!.stored !== null
    )

  const allow: Calls["allow"] = Effect.fnUntraced(function* (id) {
    const rows = yield* sql`INSERT INTO ${table} (id, kind, stored)
      VALUES (${id}, 'allowed', ${yield* Clock.currentTimeMillis}) ON CONFLICT (id) DO NOTHING RETURNING id`
    return rows.length > 0
  })

  const removeSome = Effect.gen(function* () {
    const old = yield* sql<{ id: string; stored: number }>`SELECT id, stored ${limitIdling} FROM ${table}
      WHERE stored < ${(yield* Clock.currentTimeMillis) - retention} ORDER BY stored LIMIT ${removedAtOnce}
      ${ifPostgres("FOR UPDATE SKIP LOCKED")}`
    if (old.length === 0) return 0
    const [ids, next] = [sql.in(old.map(({ id }) => id)), old.at(-1)!.stored + marginOf(retention)]
    yield* sql`UPDATE ${horizons} SET horizon = ${next} WHERE horizon < ${next}`
    yield* sql`DELETE FROM ${table} WHERE id IN ${ids} AND kind <> 'chosen'`
    yield* sql`UPDATE ${table} SET result = NULL, stored = NULL WHERE id IN ${ids}`
    return old.length
  })
  const removeOld = () =>
    Effect.repeat(Effect.tap(asUpkeep(sql.withTransaction(removeSome)), Effect.yieldNow), {
      while: (count) => count === removedAtOnce
    }).pipe(
      Effect.andThen(asUpkeep(sql`SELECT 1 FROM ${table} WHERE stored IS NOT NULL LIMIT 1`)),
      Effect.map((rows) => rows.length > 0)
    )

  return { find, claim, complete, probe: () => sql`SELECT 1`, allow, removeOld }
})
