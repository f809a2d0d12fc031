import * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Reactivity from "effect/reactivity/Reactivity"
import * as References from "effect/References"
import * as Schedule from "effect/Schedule"
import * as Scheduler from "effect/Scheduler"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import * as Statement from "effect/sql/Statement"
import { existsSync, statSync } from "node:fs"
import { dirname } from "node:path"
import { chainOf, field } from "../../internal/errors.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { byName, type Dialect, toStoreError } from "../sql/Dialect.ts"
import { checkVersion, formatVersion, migrate, type Opening } from "../sql/migrations.ts"
import { bound, type Query } from "../sql/prepared.ts"
import { unmigrated } from "../sql/unmigrated.ts"
import { connected } from "./sqliteConnection.ts"
import { makeNotices } from "./sqliteNotices.ts"
import { makeWriterThread } from "./sqliteThread.ts"

/** Marks a file as effect-pulse's: "Puls" in ASCII. */
const applicationId = 0x50756c73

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
  // A statement that inserts many rows would otherwise keep its undo log in a temporary file.
  "PRAGMA temp_store = MEMORY"
]

/** Handing a batch to another thread costs time, which fewer writes than this do not win back. */
const worthAThread = 12

/** SQLite's own wait for a lock would block the event loop, so waiting happens here. */
const lockWait = Schedule.upTo(Schedule.jittered(Schedule.min([Schedule.exponential(1, 1.2), Schedule.spaced(20)])), {
  duration: "5 seconds"
})

const isBusy = (error: unknown): boolean => chainOf(error).some((link) => field(link, "_tag") === "LockTimeoutError")

/** SQLITE_TOOBIG, SQLITE_MISMATCH, SQLITE_CONSTRAINT_CHECK and SQLITE_CONSTRAINT_NOTNULL. */
const isPermanent = (error: unknown): boolean =>
  chainOf(error).some((link) => [18, 20, 275, 1299].includes(field(link, "errcode") as number))

/** Warns of the WAL-reset bug, which SQLite mended in 3.51.3, and in 3.44.6 and 3.50.7 for those lines. */
export const warnOfWalReset = (version: string): Effect.Effect<void> => {
  const [major = 0, minor = 0, patch = 0] = version.split(".").map(Number)
  const mendedIn = { 44: 6, 50: 7, 51: 3 }[minor] ?? Infinity
  if (major > 3 || minor > 51 || patch >= mendedIn) return Effect.void
  return Effect.logWarning(
    `This Node.js has SQLite ${version}, whose WAL-reset bug can lose commits when several processes write to one file. Use a Node.js with SQLite 3.51.3 or newer, such as 24.16.`
  )
}

/** Turns off spans for the engine's own statements, and keeps the fiber from yielding while it holds the write lock. */
const statementContext = Context.add(
  Context.make(References.TracerEnabled, false),
  Scheduler.PreventSchedulerYield,
  true
)

const retryWhileBusy = <A, R>(name: string, effect: Effect.Effect<A, Error, R>): Effect.Effect<A, StoreError, R> => {
  const once = Effect.provideContext(effect, statementContext)
  return Effect.catch(once, (first) =>
    Effect.mapError(
      isBusy(first) ? Effect.retry(once, { while: isBusy, schedule: lockWait }) : Effect.fail(first),
      (error) => (error instanceof StoreError ? error : toStoreError(name, error, { permanent: isPermanent(error) }))
    )
  )
}

const connect = (filename: string, readonly: boolean): Effect.Effect<SqlClient, SqlError, Scope.Scope> =>
  Effect.provideServiceEffect(
    SqliteClient.make({ filename, readonly, disableWAL: true, busyTimeout: 0 }),
    Reactivity.Reactivity,
    Reactivity.make
  )

/** The format of a file, or 0 if it is empty. It only reads, so that someone else's file stays as it is. */
const readFormat = Effect.fnUntraced(function* (name: string, filename: string, create: boolean) {
  if (create && !existsSync(dirname(filename)))
    return yield* new StoreError({ message: `${name} cannot be made: its folder does not exist.` })
  if (!existsSync(filename)) return 0
  if (statSync(filename).isDirectory()) return yield* new StoreError({ message: `${name} is a folder.` })
  const sql = yield* connect(filename, true)
  const [found] = yield* sql<{ id: number; tables: number; ours: number }>`SELECT
    (SELECT application_id FROM pragma_application_id) AS id, count(*) AS tables,
    count(*) FILTER (WHERE name = 'pulse_migrations') AS ours FROM sqlite_schema`
  if (found!.id !== applicationId && (found!.id !== 0 || found!.tables > 0)) {
    return yield* new StoreError({
      message: `${name} is the database of another program. Give effect-pulse a file of its own.`
    })
  }
  if (found!.ours === 0) return 0
  return (
    (yield* sql<{ version: number | null }>`SELECT max(migration_id) AS version FROM pulse_migrations`)[0]!.version ?? 0
  )
}, Effect.scoped)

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
  { create = true, migrate: mayMigrate = true }: Opening = {}
): Effect.fn.Return<Dialect, StoreError, Scope.Scope> {
  const name = `The SQLite file ${JSON.stringify(filename)}`
  const clock = yield* Clock.Clock
  const version = yield* retryWhileBusy(name, readFormat(name, filename, create))
  yield* checkVersion(name, version, create)
  const sql = yield* retryWhileBusy(name, connect(filename, false))
  const { inTransaction, read, unsynced } = connected(sql)
  // The name may lead elsewhere later, through a link or another working directory. In memory there is no file.
  const [{ file }] = (yield* retryWhileBusy(name, sql`PRAGMA database_list`)) as [{ file: string }]
  const thread = file === "" ? undefined : yield* makeWriterThread(file, pragmas.join(";"))
  const dataVersion = Effect.match(read([bound("PRAGMA data_version", [])]), {
    onSuccess: ([rows]) => (rows![0] as { data_version: number }).data_version,
    onFailure: () => undefined
  })
  const dialect: Dialect = {
    sql,
    commitsAtOnce: 2,
    table: (table) => sql`${sql.literal(table)}`,
    text: "text",
    elements: (json) => sql`json_each(${json})`,
    values,
    rowId: "rowid",
    clock,
    now: () => sql`${clock.currentTimeMillisUnsafe()}`,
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
    write<Row extends object>(statement: Query<Row>, options?: { readonly mayBeLost: boolean }) {
      const rows = options?.mayBeLost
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
      if (!(thread?.isBusy || (batch.size >= worthAThread && thread?.isReady))) return retryWhileBusy(name, here)
      const stored = Effect.repeat(thread.store(batch), {
        while: (answer) => answer === "busy",
        schedule: lockWait.pipe(Schedule.passthrough)
      })
      return Effect.map(stored, (answer) => answer === "stored")
    },
    ...(yield* makeNotices(file, dataVersion))
  }
  const staysBehind = !mayMigrate && version > 0 && version < formatVersion
  const prepare = Effect.gen(function* () {
    yield* sql`PRAGMA journal_mode = WAL`
    for (const pragma of pragmas) yield* sql.unsafe(pragma)
    if (version === formatVersion || staysBehind) return
    yield* sql`PRAGMA application_id = ${sql.literal(String(applicationId))}`
    yield* migrate(dialect, "pulse_migrations")
  })
  yield* retryWhileBusy(name, prepare)
  const [library] = yield* retryWhileBusy(name, sql<{ version: string }>`SELECT sqlite_version() AS version`)
  yield* warnOfWalReset(library!.version)
  return staysBehind ? unmigrated(name, dialect, version) : dialect
})
