import * as Clock from "effect/Clock"
import { standsStill } from "../../internal/duration.ts"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import * as Schedule from "effect/Schedule"
import * as Scheduler from "effect/Scheduler"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import * as Statement from "effect/sql/Statement"
import { chainOf, field } from "../../internal/errors.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Columns } from "../sql/columns.ts"
import { byName, type Checked, type Dialect, type RowSet, toStoreError, type WriteOptions } from "../sql/Dialect.ts"
import { currentName } from "../sql/formats.ts"
import { checkVersion, formatVersion, migrateWhenFree, type Opening, tryMigration } from "../sql/migrations.ts"
import { bound, type Query } from "../sql/prepared.ts"
import { connected } from "./sqliteConnection.ts"
import { eraseRemoved, eraseReplaced, rewrite } from "./sqliteErasure.ts"
import { applicationId, connect, createPrivately, findRiskOfSharing, readFormat } from "./sqliteFile.ts"
import { makeNotices } from "./sqliteNotices.ts"
import { makeWriterThread } from "./sqliteThread.ts"
import type { Answer } from "./sqliteWriter.ts"

/** Four times what the log holds between two checkpoints, so that ordinary use never truncates it. */
const maxLogBytes = 64 * 2 ** 20

/** The settings of each connection. */
const pragmas = [
  "PRAGMA synchronous = FULL",
  // Checkpoint less often: the same few pages are written again and again, and a checkpoint copies each only once.
  "PRAGMA wal_autocheckpoint = 4000",
  // The log grows while a long read, such as a backup, holds up checkpoints. This gives the space back afterwards.
  `PRAGMA journal_size_limit = ${maxLogBytes}`,
  // On macOS a plain fsync leaves the data in the drive's cache.
  "PRAGMA fullfsync = ON",
  // Overwrite deleted data. This must always be on, because a run's tasks and messages are deleted long before it is
  // purged.
  "PRAGMA secure_delete = ON",
  // A statement that inserts many rows would otherwise keep its undo log in a temporary file.
  "PRAGMA temp_store = MEMORY"
]

/** Handing a batch to the writer thread costs time, which only a batch of at least this many writes wins back. */
const worthAThread = 12

/** SQLite's own wait for a lock would block the event loop, so waiting happens here. */
const lockWait = Schedule.upTo(Schedule.jittered(Schedule.min([Schedule.exponential(1, 1.2), Schedule.spaced(20)])), {
  duration: "5 seconds"
})

const isBusy = (error: unknown): boolean => chainOf(error).some((link) => field(link, "_tag") === "LockTimeoutError")

/** SQLITE_TOOBIG, SQLITE_MISMATCH, SQLITE_CONSTRAINT_CHECK and SQLITE_CONSTRAINT_NOTNULL. */
const isPermanent = (error: unknown): boolean =>
  chainOf(error).some((link) => [18, 20, 275, 1299].includes(field(link, "errcode") as number))

/** Disables spans for the engine's own statements, and keeps the fiber from yielding while it holds the write lock. */
const statementContext = Context.add(
  Context.make(References.TracerEnabled, false),
  Scheduler.PreventSchedulerYield,
  true
)

const explain = (name: string, error: Error, advice?: string): StoreError =>
  error instanceof StoreError ? error : toStoreError(name, error, { permanent: isPermanent(error), advice })

const waitForLock = <A, R>(effect: Effect.Effect<A, Error, R>): Effect.Effect<A, Error, R> =>
  Effect.retry(Effect.provideContext(effect, statementContext), { while: isBusy, schedule: lockWait })

/** The first try builds no Schedule, since nearly every call gets its lock. */
const retryWhileBusy = <A, R>(name: string, effect: Effect.Effect<A, Error, R>): Effect.Effect<A, StoreError, R> =>
  Effect.catch(Effect.provideContext(effect, statementContext), (first) =>
    Effect.mapError(isBusy(first) ? waitForLock(effect) : Effect.fail(first), (error) => explain(name, error))
  )

/** Sends rows as one JSON array, with a list of values for each. */
const asJson = <Row>(sql: SqlClient, columns: Columns<Row>): RowSet<Row> => {
  const getters = Object.values(columns).map(({ from }) => from)
  const list = Object.entries(columns).map(([name, { type }], at) => `CAST(value ->> ${at} AS ${type}) AS ${name}`)
  return {
    encoders: [(rows) => JSON.stringify(rows.map((row) => getters.map((get) => get(row))))],
    select: ([json]) => sql`SELECT ${sql.csv(list)} FROM json_each(${json})`
  }
}

/** Sends rows as bound values, which is three times as quick as parsing JSON. */
const values: Dialect["values"] = (columns, count) => {
  const names = columns.map((name, index) => `column${index + 1} AS ${name}`).join(", ")
  const row = `(${"?,".repeat(columns.length - 1)}?)`
  return Statement.fragment([Statement.literal(`SELECT ${names} FROM (VALUES ${`${row},`.repeat(count - 1)}${row})`)])
}

/**
 * Opens a file, and creates or migrates its tables. Leases use the local clock, since all users of a file are on one
 * machine.
 */
export const openSqlite = Effect.fnUntraced(function* (
  filename: string,
  opening: Opening = {}
): Effect.fn.Return<Dialect, StoreError, Scope.Scope> {
  const name = `The SQLite file ${JSON.stringify(filename)}`
  const clock = yield* Clock.Clock
  const risk = yield* retryWhileBusy(name, findRiskOfSharing(filename))
  const advice = risk && `Another engine or process has it open, and it cannot be shared. ${risk}`
  const whileOpening = <A, R>(effect: Effect.Effect<A, Error, R>): Effect.Effect<A, StoreError, R> =>
    Effect.mapError(waitForLock(effect), (error) => explain(name, error, isBusy(error) ? advice : undefined))
  const version = yield* whileOpening(readFormat(name, filename, opening.create ?? true))
  yield* checkVersion(name, version, opening)
  const sql = yield* whileOpening(Effect.andThen(createPrivately(filename), connect(filename, false)))
  // In this mode SQLite keeps every other connection out, and fails if another connection is already open.
  if (risk !== undefined) yield* whileOpening(sql`PRAGMA locking_mode = EXCLUSIVE`)
  yield* whileOpening(sql`PRAGMA journal_mode = WAL`)
  yield* whileOpening(Effect.forEach(pragmas, (pragma) => sql.unsafe(pragma)))
  const { inTransaction, read, unsynced } = connected(sql)
  // The file's real path. `filename` may later lead elsewhere, through a link or another working directory. In memory
  // it is empty.
  const [{ file }] = (yield* whileOpening(sql`PRAGMA database_list`)) as [{ file: string }]
  const thread = file === "" || risk !== undefined ? undefined : yield* makeWriterThread(file, pragmas.join(";"))
  const scope = yield* Effect.scope
  const dataVersion = Effect.match(read([bound("PRAGMA data_version", [])]), {
    onSuccess: ([rows]) => (rows![0] as { data_version: number }).data_version,
    onFailure: () => undefined
  })
  // While the thread is busy, queueing a write there is faster than waiting here for the lock that the thread holds.
  const isForThread = (size: number): boolean =>
    thread !== undefined && (thread.isBusy || (size >= worthAThread && thread.isReady))
  const inThread = (batch: Omit<Checked, "size">): Effect.Effect<Answer> =>
    Effect.repeat(thread!.store(batch), {
      while: (answer) => answer === "busy",
      schedule: lockWait.pipe(Schedule.passthrough)
    })
  const dialect: Dialect = {
    name,
    sql,
    commitsAtOnce: 2,
    relation: (own) => sql`${sql.literal(own)}`,
    table: (table) => sql`${sql.literal(currentName(table))}`,
    text: "text",
    rowSet: (columns) => asJson(sql, columns),
    values,
    clock,
    followsLocalClock: standsStill(clock),
    now: () => sql`${clock.currentTimeMillisUnsafe()}`,
    wallClock: sql`round(unixepoch('subsec') * 1000)`,
    eraseRemoved: () => eraseRemoved(sql, read, scope),
    eraseReplaced: (maxBytes) => eraseReplaced(sql, read, maxBytes),
    forUpdate: sql``,
    skipLocked: sql``,
    unsynced: sql`1`,
    isServer: false,
    read(statements) {
      const [needed, named] = byName(statements)
      return retryWhileBusy(name, Effect.map(read(needed), named))
    },
    transact(first, decide) {
      const [reads, nameFirst] = byName(first)
      const transaction = inTransaction((run) =>
        Effect.flatMap(run(reads), (found) => {
          const { answer, last, writes } = decide(nameFirst(found))
          const [lastReads, nameLast] = byName(last)
          return Effect.map(run([...writes, ...lastReads]), (rows) => () => answer(nameLast(rows)))
        })
      )
      return Effect.map(retryWhileBusy(name, transaction), (answer) => answer())
    },
    write<Row extends object>(statement: Query<Row>, { mayBeLost = false, size = 1 }: WriteOptions = {}) {
      if (isForThread(mayBeLost ? 1 : size))
        return Effect.flatMap(inThread({ checks: [], writes: [statement] }), (answer) =>
          Array.isArray(answer)
            ? Effect.succeed(answer as ReadonlyArray<Row>)
            : explain(name, typeof answer === "string" ? new Error("database is locked") : (answer as Error))
        )
      const rows = mayBeLost
        ? unsynced(statement)
        : Effect.map(
            inTransaction((run) => run([statement])),
            ([own]) => own!
          )
      return retryWhileBusy(name, rows as Effect.Effect<ReadonlyArray<Row>, SqlError>)
    },
    writeUnlessFound(batch) {
      const here = inTransaction((run) =>
        Effect.flatMap(run(batch.checks), (found) =>
          found.some((rows) => rows.length > 0) ? Effect.succeed(false) : Effect.as(run(batch.writes), true)
        )
      )
      if (!isForThread(batch.size)) return retryWhileBusy(name, here)
      return Effect.map(inThread(batch), Array.isArray)
    },
    ...(yield* makeNotices(file, dataVersion))
  }
  if (version === formatVersion) return dialect
  if (version === 0) yield* whileOpening(sql`PRAGMA application_id = ${sql.literal(String(applicationId))}`)
  const migration = waitForLock(tryMigration(dialect, "pulse_migrations"))
  yield* Effect.mapError(migrateWhenFree(name, migration, isBusy), (error) => explain(name, error))
  // Earlier formats left deleted values in free pages, where no purge would reach them.
  if (version > 0) yield* Effect.andThen(whileOpening(rewrite(sql, read, Infinity)), eraseRemoved(sql, read, scope))
  return dialect
})
