// Lends out connections. Behind a pooler, other programs use the same server process between our transactions. So no
// setting, prepared statement or LISTEN may outlast a transaction there.
import type { BatchStatement, PgConnection, Row } from "@effect/sql-pg/PgConnection"
import * as PgPool from "@effect/sql-pg/PgPool"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { SqlError } from "effect/sql/SqlError"
import { durableCommits } from "../../internal/durableCommits.ts"
import type { Query } from "../sql/prepared.ts"
import { isReadOnly } from "./postgresErrors.ts"

/** Makes a process that is paused in a transaction lose its locks well within a lease. */
export const idleLimit = { idle_in_transaction_session_timeout: "3s" }

/** The planner cannot see how few rows an array parameter has, and would read whole tables. */
const planning = {
  enable_seqscan: "off",
  enable_hashjoin: "off",
  enable_mergejoin: "off",
  // Only a plain index scan marks the entries of deleted rows as dead, and most index entries of a queue are dead.
  enable_bitmapscan: "off",
  plan_cache_mode: "force_generic_plan",
  // Every statement touches few rows, so compiling it or starting parallel workers costs more than running it.
  jit: "off",
  max_parallel_workers_per_gather: "0"
}

/** A statement that applies settings, and makes commits wait for the disk. */
export const configure = (settings: Record<string, string | number>, until: "commit" | "disconnect"): string =>
  `SELECT set_config('synchronous_commit', ${durableCommits}, ${until === "commit"}), ${Object.entries(settings)
    .map(([name, value]) => `set_config('${name}', '${value}', ${until === "commit"})`)
    .join(", ")}`

const begin = { sql: "BEGIN ISOLATION LEVEL READ COMMITTED" }
const commit = { sql: "COMMIT" }
const readOnly = { sql: "SELECT current_setting('transaction_read_only') = 'on' AS on" }

type Statements = ReadonlyArray<Query>

/**
 * Sends statements in one round trip. It returns the rows of each statement, after the rows of any statements that it
 * adds.
 */
type Send<E = SqlError> = (statements: Statements) => Effect.Effect<ReadonlyArray<ReadonlyArray<Row>>, E>

/** A server that once accepted writes has become read-only, so another server has probably replaced it. */
class Demoted extends Error {
  override readonly message = "the server has become read-only, as after a failover. Point the URL at the primary."
}

const isOnReplica = (error: unknown): boolean => error instanceof Demoted || isReadOnly(error)

/** One connection, with the store's settings. */
export interface Session {
  /** Whether the server process is this connection's alone, and ends with it. */
  readonly isDirect: boolean
  /** Fails on a former primary, whose answers may be out of date. */
  readonly read: Send<SqlError | Demoted>
  /** Runs one statement as a transaction, in one round trip. */
  readonly write: (statement: Query) => Effect.Effect<ReadonlyArray<Row>, SqlError>
  /** A transaction of two round trips. If it is left unfinished, its connection is closed, which rolls it back. */
  readonly transaction: Effect.Effect<{ readonly begin: Send; readonly commit: Send }, never, Scope.Scope>
  /**
   * Listens on each channel once its name is available. It calls `hear` then, and with each payload, until the
   * connection fails or the server is demoted.
   */
  readonly listen: (
    channels: ReadonlyArray<Effect.Effect<string>>,
    hear: (payload?: string) => void
  ) => Effect.Effect<unknown, SqlError | Demoted>
}

/** Runs a function with a session. */
export type WithSession = <A, E>(use: (session: Session) => Effect.Effect<A, E>) => Effect.Effect<A, E | SqlError>

const compile = (statement: Query): BatchStatement => {
  const [sql, params] = statement.compile()
  return { sql, params }
}

const sender =
  (connection: PgConnection, before: ReadonlyArray<BatchStatement>, after: ReadonlyArray<BatchStatement>): Send =>
  (statements) =>
    Effect.map(connection.batch([...before, ...statements.map(compile), ...after]), (results) =>
      results.slice(0, results.length - after.length).map(({ rows }) => rows)
    )

/**
 * For how many milliseconds a server that accepts writes is assumed to still be the primary. The check costs a round
 * trip.
 */
const primaryFor = 250

/**
 * A connection's plans are replaced after this many milliseconds of work. Planning again takes about a hundredth of
 * that.
 */
const planLife = 2000

/**
 * Runs a statement that the server plans only once. A plan made while a table was small may scan that table for ever.
 * So after each `planLife`, a comment changes the text of every statement, which forces a new plan.
 */
const preparedOn = (connection: PgConnection): Session["write"] => {
  let [spent, generation] = [0, 0]
  let texts = new Map<string, string>()
  return (statement) =>
    Effect.suspend(() => {
      if (spent > planLife) [spent, generation, texts] = [0, generation + 1, new Map()]
      const [[text, parameters], startedAt] = [statement.compile(), performance.now()]
      if (!texts.has(text)) texts.set(text, `${text} /* ${generation} */`)
      return Effect.map(connection.query(texts.get(text)!, parameters), ({ rows }) => {
        spent += performance.now() - startedAt
        return rows
      })
    })
}

/**
 * The largest row that the server can send. A claim may exceed the driver's default of 16 MiB, because its budget
 * counts stored bytes and it returns them as one row of escaped JSON. Our budgets bound each read, so the driver need
 * not.
 */
const maxMessageSize = 2 ** 30

/** Opens a pool. The server stops any statement that takes longer than `timeout`, in milliseconds. */
export const makeSessions = Effect.fnUntraced(function* (
  config: PgPool.Config,
  timeout: number
): Effect.fn.Return<WithSession, SqlError, Scope.Scope> {
  const pool = yield* PgPool.make({ preparedStatementCacheSize: 32, maxMessageSize, ...config })
  const settings = { ...idleLimit, ...planning, statement_timeout: timeout < 2 ** 31 - 1 ? Math.ceil(timeout) : 0 }
  const sessions = new WeakMap<PgConnection, Session>()
  // A store that has only ever seen a replica may go on reading it.
  let hasSeenPrimary = false

  const open = Effect.fnUntraced(function* (connection: PgConnection): Effect.fn.Return<Session, SqlError> {
    // A pooler makes up the process id that it gives to a client, because no single process serves that client.
    const [process, mode] = yield* connection.batch([{ sql: "SELECT pg_backend_pid() AS id" }, readOnly])
    const isDirect = process!.rows[0]!.id === connection.processId
    hasSeenPrimary ||= !mode!.rows[0]!.on
    // A statement cannot set its own timeout, and the driver prepares only a statement that it sends alone.
    if (isDirect) {
      const all = { ...settings, default_transaction_isolation: "read committed" }
      yield* connection.batch([{ sql: configure(all, "disconnect") }])
    }
    const local = isDirect ? [] : [{ sql: configure(settings, "commit") }]
    const read = (on: PgConnection, statements: Statements): ReturnType<Session["read"]> =>
      Effect.filterOrFail(
        sender(on, [readOnly, ...local], [])(statements),
        ([found]) => !(hasSeenPrimary && found![0]!.on),
        () => new Demoted()
      )
    const prepared = preparedOn(connection)
    let checkedAt = -Infinity
    const session: Session = {
      isDirect,
      read(statements) {
        if (!isDirect || statements.length !== 1) return read(connection, statements)
        const rows = Effect.map(prepared(statements[0]!), (own) => [own])
        if (performance.now() < checkedAt + primaryFor) return rows
        return Effect.flatMap(read(connection, []), () => ((checkedAt = performance.now()), rows))
      },
      write: (statement) =>
        isDirect
          ? prepared(statement)
          : connection.pin.pipe(
              Effect.flatMap((pinned) => sender(pinned, [begin, ...local], [commit])([statement])),
              Effect.map((results) => results.at(-1)!),
              Effect.scoped
            ),
      transaction: Effect.map(connection.pin, (pinned) => ({
        begin: sender(pinned, [begin, ...local], []),
        commit: sender(pinned, [], [commit])
      })),
      listen: Effect.fnUntraced(function* (channels, hear) {
        const pinned = yield* connection.pin
        const listen = Effect.fnUntraced(function* (channel: Effect.Effect<string>) {
          const notifications = yield* pinned.listen(yield* channel)
          hear()
          return yield* Effect.forever(Effect.map(Queue.take(notifications), ({ payload }) => hear(payload)))
        })
        yield* Effect.raceAllFirst([
          ...channels.map(listen),
          Effect.repeat(read(pinned, []), Schedule.spaced("5 seconds"))
        ])
      }, Effect.scoped)
    }
    sessions.set(connection, session)
    return session
  })

  /**
   * Drops a connection whose server is read-only, and tries the next connection, which may reach the new primary. It
   * gives up after `tries` fresh connections.
   */
  const withSession = <A, E>(
    use: (session: Session) => Effect.Effect<A, E>,
    tries: number
  ): Effect.Effect<A, E | SqlError> =>
    Effect.suspend(() => {
      let known: Session | undefined
      const attempt = pool.use((connection) => {
        known = sessions.get(connection)
        return Effect.tapError(known ? use(known) : Effect.flatMap(open(connection), use), (error) =>
          isOnReplica(error) ? pool.invalidate(connection) : Effect.void
        )
      })
      return Effect.catch(attempt, (error) => {
        const left = known ? tries : tries - 1
        return isOnReplica(error) && left > 0 ? withSession(use, left) : Effect.fail(error)
      })
    })
  // The pool replaces a dropped connection at once, so the first fresh connection may date from before the failover.
  return (use) => withSession(use, 2)
})
