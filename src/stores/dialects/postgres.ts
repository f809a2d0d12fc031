import * as PgClient from "@effect/sql-pg/PgClient"
import type * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Reactivity from "effect/reactivity/Reactivity"
import * as References from "effect/References"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { SqlError } from "effect/sql/SqlError"
import type { Statement } from "effect/sql/Statement"
import { formatMillis } from "../../internal/duration.ts"
import { chainOf, field } from "../../internal/errors.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { byName, type Dialect, toStoreError } from "../sql/Dialect.ts"
import { checkVersion, formatVersion, migrate } from "../sql/migrations.ts"

/** How to reach a database, with the defaults applied. */
export interface PostgresSettings {
  readonly connection: PgClient.PgPoolConfig
  readonly schema: string
  /** In milliseconds. */
  readonly timeout: number
  readonly create?: boolean | undefined
  /** Judges leases in place of the database's clock, so that a test can move it. */
  readonly clock?: Clock.Clock
}

/** A unique violation, a deadlock, and a schema or table made twice: another process got there first. */
const isConflict = (error: unknown): boolean =>
  chainOf(error).some((link) => ["23505", "40P01", "42P06", "42P07"].includes(field(link, "code") as string))

/**
 * Session settings. They are sent with every statement, because a pooler refuses them as connection parameters. The
 * timeout makes a process that is paused in a transaction lose its locks well within a lease. Scans and joins are
 * restricted because the planner cannot see how few rows a JSON parameter has, and would read whole tables.
 */
const settings = Object.entries({
  idle_in_transaction_session_timeout: "3s",
  enable_seqscan: "off",
  enable_hashjoin: "off",
  enable_mergejoin: "off",
  // Only a plain index scan marks the entries of deleted rows as dead, and most entries of a queue are such.
  enable_bitmapscan: "off",
  plan_cache_mode: "force_generic_plan",
  // Every statement touches few rows, so compiling it or starting parallel workers costs more than running it.
  jit: "off",
  max_parallel_workers_per_gather: "0"
}).map(([name, value]) => `set_config('${name}', '${value}', false)`)

const prepare = Effect.fnUntraced(function* (name: string, dialect: Dialect, schema: string, create: boolean) {
  const { sql, table } = dialect
  const tables = yield* sql<{ name: string }>`SELECT CAST(relname AS text) AS name FROM pg_class
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = ${schema})`
  const isOurs = tables.some((found) => found.name === "pulse_migrations")
  if (tables.length > 0 && !isOurs) {
    return yield* new StoreError({
      message: `${name} holds the tables of another program. Give effect-pulse a schema of its own.`
    })
  }
  const version = isOurs
    ? ((yield* sql<{
        version: number | null
      }>`SELECT max(migration_id) AS version FROM ${table("pulse_migrations")}`)[0]!.version ?? 0)
    : 0
  yield* checkVersion(name, version, create)
  if (version === formatVersion) return
  // IF NOT EXISTS would need the right to create schemas even where this one has been made already.
  if ((yield* sql`SELECT 1 FROM pg_namespace WHERE nspname = ${schema}`).length === 0)
    yield* sql`CREATE SCHEMA ${sql(schema)}`
  yield* migrate(dialect, `${schema}.pulse_migrations`)
})

/** Connects, and creates or migrates the schema. A transaction takes at most two round trips: its reads, and its writes. */
export const openPostgres = Effect.fnUntraced(function* ({
  clock,
  connection,
  create = true,
  schema,
  timeout
}: PostgresSettings): Effect.fn.Return<Dialect, StoreError, Scope.Scope> {
  const name = `The PostgreSQL schema "${schema}"`
  const asStoreCall = <A, R>(effect: Effect.Effect<A, Error, R>, limit = timeout): Effect.Effect<A, StoreError, R> =>
    effect.pipe(
      Effect.retry({ while: isConflict, times: 5 }),
      Effect.mapError((error) => (error instanceof StoreError ? error : toStoreError(name, error))),
      Effect.timeoutOrElse({
        duration: limit,
        orElse: () => new StoreError({ message: `${name}: no answer within ${formatMillis(limit)}` })
      }),
      Effect.provideService(References.TracerEnabled, false)
    )
  const sql = yield* asStoreCall(
    Effect.provideServiceEffect(PgClient.make(connection), Reactivity.Reactivity, Reactivity.make)
  )
  const configure = sql.literal(settings.join(", "))
  const applySettings = sql`SELECT ${configure}`
  const sender = crypto.randomUUID()

  const listen = Effect.fnUntraced(function* (
    listener: () => void
  ): Effect.fn.Return<never, SqlError | Cause.Done, Scope.Scope> {
    const notifications = yield* sql.listen(schema)
    while (true) {
      listener()
      while ((yield* Queue.take(notifications)).payload === sender);
    }
  }, Effect.scoped)

  const dialect: Dialect = {
    sql,
    lanes: 2,
    table: (table) => sql`${sql(schema)}.${sql.literal(table)}`,
    text: 'text COLLATE "C"',
    elements: (json) => sql`jsonb_array_elements(CAST(${json} AS jsonb))`,
    now: () =>
      sql`CAST(${clock ? clock.currentTimeMillisUnsafe() : sql`floor(extract(epoch FROM clock_timestamp()) * 1000)`} AS double precision)`,
    forUpdate: sql`FOR UPDATE`,
    skipLocked: sql`FOR UPDATE SKIP LOCKED`,
    read(statements) {
      const [needed, named] = byName(statements)
      return asStoreCall(Effect.map(sql.batch([applySettings, ...needed]), named))
    },
    transact(first, decide) {
      // A connection that is given back in the middle of a transaction is closed, which rolls that back.
      const transaction = Effect.gen(function* () {
        const reserved = yield* sql.reserve
        const send = (statements: Array<Statement<object>>): Effect.Effect<ReadonlyArray<unknown>, SqlError> =>
          reserved.executeBatch!(statements.map((statement) => statement.compile()))
        const [reads, nameFirst] = byName(first)
        const { answer, last, notify, writes } = decide(
          nameFirst(yield* send([sql`BEGIN ISOLATION LEVEL READ COMMITTED`, applySettings, ...reads]))
        )
        const [lastReads, nameLast] = byName(last)
        const notice = notify ? [sql`SELECT pg_notify(${schema}, ${sender})`] : []
        return answer(nameLast((yield* send([...writes, ...notice, ...lastReads, sql`COMMIT`])).slice(0, -1)))
      })
      return asStoreCall(Effect.scoped(transaction))
    },
    inOneStatement: (parts, notify) =>
      Effect.clockWith((time) => {
        // A plan that was cached while a table was small would scan it for ever. Changing the statement's text each
        // second forces a new plan.
        const second = sql.literal(`/* ${Math.floor(time.currentTimeMillisUnsafe() / 1000)} */`)
        const statement = sql<{ ok: boolean }>`WITH ${sql.join(", ", false)(parts)}
          SELECT ok, CASE WHEN ok AND ${notify} THEN pg_notify(${schema}, ${sender}) END, ${configure} FROM guard ${second}`
        return asStoreCall(Effect.map(statement, ([row]) => row!.ok))
      }),
    // While the listener reconnects, the engine's polling finds the same changes a little later.
    watch: (listener) => Effect.asVoid(Effect.forkScoped(Effect.retry(listen(listener), Schedule.spaced("1 second"))))
  }
  yield* asStoreCall(sql`SELECT 1`)
  // No timeout: migrating a large store may take long.
  yield* asStoreCall(prepare(name, dialect, schema, create), Infinity)
  return dialect
})
