import * as PgClient from "@effect/sql-pg/PgClient"
import * as Clock from "effect/Clock"
import { standsStill } from "../../internal/duration.ts"
import * as Effect from "effect/Effect"
import * as Reactivity from "effect/reactivity/Reactivity"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { formatMillis } from "../../internal/duration.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { byName, type Dialect } from "../sql/Dialect.ts"
import { currentName } from "../sql/formats.ts"
import type { Opening } from "../sql/migrations.ts"
import type { Query } from "../sql/prepared.ts"
import { eraseReplaced } from "./postgresErasure.ts"
import { explain, isConflict } from "./postgresErrors.ts"
import { makeNotices } from "./postgresNotices.ts"
import { asArrays } from "./postgresRows.ts"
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
  const asStoreCall = <A, R>(effect: Effect.Effect<A, Error, R>, limit = timeout): Effect.Effect<A, StoreError, R> => {
    const orRetry = (first: Error): Effect.Effect<A, StoreError, R> =>
      Effect.mapError(
        isConflict(first) ? Effect.retry(effect, { while: isConflict, times: 4 }) : Effect.fail(first),
        (error) => explain(name, error)
      )
    return Effect.timeoutOrElse(Effect.catch(effect, orRetry), {
      duration: limit,
      orElse: () => new StoreError({ message: `${name}: no answer within ${formatMillis(limit)}` })
    })
  }
  const sql = yield* asStoreCall(makeClient(connection))
  const withSession = yield* asStoreCall(makeSessions(connection, timeout))
  const withListener = settings.listener && (yield* asStoreCall(makeSessions(settings.listener, timeout)))

  const relation: Dialect["relation"] = (own) => sql`${sql(schema)}.${sql.literal(own)}`
  const wallClock = sql`CAST(floor(extract(epoch FROM statement_timestamp()) * 1000) AS double precision)`
  const dialect: Dialect = {
    name,
    sql,
    commitsAtOnce: 2,
    relation,
    table: (table) => relation(currentName(table)),
    text: 'text COLLATE "C"',
    rowSet: (columns) => asArrays(sql, columns),
    now: () => (clock ? sql`CAST(${clock.currentTimeMillisUnsafe()} AS double precision)` : wallClock),
    wallClock,
    followsLocalClock: standsStill(clock ?? (yield* Clock.Clock)),
    clock,
    unsynced: sql`set_config('synchronous_commit', 'off', true)`,
    isServer: true,
    eraseReplaced: (maxBytes) => eraseReplaced(sql, schema, maxBytes),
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
        const { answer, last, writes } = decide(nameFirst(yield* begin(reads)))
        const [lastReads, nameLast] = byName(last)
        return answer(nameLast(yield* commit([...writes, ...lastReads])))
      }, Effect.scoped)
      return asStoreCall(withSession(transaction))
    },
    write: <Row extends object>(statement: Query<Row>) =>
      asStoreCall(withSession((session) => session.write(statement))) as Effect.Effect<ReadonlyArray<Row>, StoreError>,
    ...(yield* makeNotices({ name, schema, withSession, withListener }))
  }
  yield* dialect.read({})
  // The migration gets its own connection with no timeout, because migrating a large store may take long.
  const prepare = Effect.flatMap(makeClient(connection), (own) =>
    prepareSchema({ ...dialect, sql: own }, schema, settings)
  )
  yield* asStoreCall(Effect.withTracerEnabled(Effect.scoped(prepare), false), Infinity)
  return dialect
})
