import * as PgClient from "@effect/sql-pg/PgClient"
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Reactivity from "effect/reactivity/Reactivity"
import * as References from "effect/References"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { formatMillis } from "../../internal/duration.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { byName, type Dialect } from "../sql/Dialect.ts"
import { formatVersion, type Opening } from "../sql/migrations.ts"
import { unmigrated } from "../sql/unmigrated.ts"
import { explain, isConflict } from "./postgresErrors.ts"
import { prepareSchema } from "./postgresSchema.ts"
import { makeSessions, type Session } from "./postgresSessions.ts"

/** How to reach a database, with the defaults applied. */
export interface PostgresSettings extends Opening {
  readonly connection: PgClient.PgPoolConfig
  /** A connection that may use LISTEN, for when `connection` leads to a pooler. */
  readonly listener?: PgClient.PgPoolConfig | undefined
  readonly schema: string
  /** In milliseconds. */
  readonly timeout: number
  /** Judges leases in place of the database's clock, so that a test can move it. */
  readonly clock?: Clock.Clock
}

/** A client connects only when it runs a statement itself. */
const makeClient = (connection: PgClient.PgPoolConfig): Effect.Effect<SqlClient, SqlError, Scope.Scope> =>
  Effect.provideServiceEffect(PgClient.make({ ...connection, prepare: false }), Reactivity.Reactivity, Reactivity.make)

/** Connects, and creates or migrates the schema. A transaction takes at most two round trips: its reads, and its writes. */
export const openPostgres = Effect.fnUntraced(function* (
  settings: PostgresSettings
): Effect.fn.Return<Dialect, StoreError, Scope.Scope> {
  const { clock, connection, schema, timeout } = settings
  const name = `The PostgreSQL schema "${schema}"`
  const asStoreCall = <A, R>(effect: Effect.Effect<A, Error, R>, limit = timeout): Effect.Effect<A, StoreError, R> =>
    effect.pipe(
      Effect.retry({ while: isConflict, times: 5 }),
      Effect.mapError((error) => explain(name, error)),
      Effect.timeoutOrElse({
        duration: limit,
        orElse: () => new StoreError({ message: `${name}: no answer within ${formatMillis(limit)}` })
      }),
      Effect.provideService(References.TracerEnabled, false)
    )
  const sql = yield* asStoreCall(makeClient(connection))
  const withSession = yield* asStoreCall(makeSessions(connection, timeout))
  const withListener = settings.listener && (yield* asStoreCall(makeSessions(settings.listener, timeout)))
  const sender = crypto.randomUUID()

  // While the listener reconnects, or if there is none, the engine's polling finds the same changes a little later.
  const watch = (listener: () => void): Effect.Effect<unknown, Error> => {
    const hear = (session: Session): Effect.Effect<unknown, Error> =>
      session.listen(schema, (payload) => payload !== sender && listener())
    const polling = Effect.logInfo(
      `${name} is behind a pooler, so the writes of other processes are found by polling. Set listenUrl to hear of them at once.`
    )
    const again = (effect: Effect.Effect<unknown, Error>): typeof effect =>
      Effect.retry(effect, Schedule.spaced("1 second"))
    if (!withListener) return again(withSession((session) => (session.isDirect ? hear(session) : polling)))
    return Effect.catch(withListener(hear), (error) =>
      Effect.andThen(
        Effect.logWarning(`Polling until listenUrl works. ${explain(name, error).message}`),
        again(withListener(hear))
      )
    )
  }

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
      return asStoreCall(withSession((session) => Effect.map(session.read(needed), named)))
    },
    transact(first, decide) {
      const transaction = Effect.fnUntraced(function* (session: Session) {
        const { begin, commit } = yield* session.transaction
        const [reads, nameFirst] = byName(first)
        const { answer, last, notify, writes } = decide(nameFirst(yield* begin(reads)))
        const [lastReads, nameLast] = byName(last)
        const notice = notify ? [sql`SELECT pg_notify(${schema}, ${sender})`] : []
        return answer(nameLast(yield* commit([...writes, ...notice, ...lastReads])))
      }, Effect.scoped)
      return asStoreCall(withSession(transaction))
    },
    inOneStatement: (parts, notify) =>
      Effect.clockWith((time) => {
        // A plan that was cached while a table was small would scan it for ever. Changing the statement's text each
        // second forces a new plan.
        const second = sql.literal(`/* ${Math.floor(time.currentTimeMillisUnsafe() / 1000)} */`)
        const statement = sql`WITH ${sql.join(", ", false)(parts)}
          SELECT ok, CASE WHEN ok AND ${notify} THEN pg_notify(${schema}, ${sender}) END FROM guard ${second}`
        return asStoreCall(withSession((session) => Effect.map(session.write(statement), ([row]) => row!.ok === true)))
      }),
    watch: (listener) =>
      watch(listener).pipe(Effect.provideService(References.TracerEnabled, false), Effect.forkScoped, Effect.asVoid)
  }
  yield* dialect.read({})
  // On a connection of its own, with no timeout: migrating a large store may take long.
  const prepare = Effect.flatMap(makeClient(connection), (own) =>
    prepareSchema(name, { ...dialect, sql: own }, schema, settings)
  )
  const version = yield* asStoreCall(Effect.scoped(prepare), Infinity)
  return version < formatVersion ? unmigrated(name, dialect, version) : dialect
})
