// Checks a store's format, and brings it up to date once no worker of an earlier release uses it.
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Migrator from "effect/sql/Migrator"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Statement } from "effect/sql/Statement"
import { chainOf } from "../../internal/errors.ts"
import { readWorkerInfo } from "../../runtime/contract/views.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect, Table } from "./Dialect.ts"
import type { Format } from "./Format.ts"
import { formats, nameIn } from "./formats.ts"

/** The format that this release writes. It migrates every earlier format. */
export const formatVersion = formats.length

/** What a process may do to the store that it opens. */
export interface Opening {
  readonly create?: boolean | undefined
  readonly migrate?: boolean | undefined
}

/** Fails unless a store has the current format, or may be migrated to it. An empty store has format 0. */
export const checkVersion = (
  store: string,
  version: number,
  { create = true, migrate = true }: Opening
): Effect.Effect<void, StoreError> => {
  const refuse = (why: string): StoreError => new StoreError({ message: `${store} ${why}` })
  if (version === 0) return create ? Effect.void : refuse("does not exist, or has never been used by effect-pulse.")
  if (version > formatVersion)
    return refuse(
      `has format ${version}, and this release of effect-pulse reads up to ${formatVersion}. Upgrade effect-pulse.`
    )
  if (version === formatVersion || migrate) return Effect.void
  return refuse(
    `has format ${version}, and this release of effect-pulse needs ${formatVersion}. Read it with the release that wrote it. ` +
      'Or stop all processes of that release for good, and run "pulse migrate" or open it without "migrate: false".'
  )
}

const tablesOf = (some: ReadonlyArray<Format>): Set<Table> =>
  new Set(
    some
      .flatMap(({ columns }) => Object.keys(columns) as Array<Table>)
      .filter((name) => !some.some(({ drops }) => drops?.[name] === "table"))
  )

/** The statements that take a store from the `earlier` formats to the next. */
const upgrade = (
  dialect: Dialect,
  format: Format,
  earlier: ReadonlyArray<Format>
): Array<Effect.Effect<unknown, SqlError>> => {
  const { relation, sql, text } = dialect
  const table: Dialect["table"] = (name) => relation(nameIn(format, name))
  const existing = tablesOf(earlier)
  const renames = [...existing].flatMap((name) => {
    const [from, to] = [nameIn(earlier.at(-1)!, name), nameIn(format, name)]
    return from === to ? [] : [sql`ALTER TABLE ${relation(from)} RENAME TO ${sql.literal(to)}`]
  })
  const additions = [...tablesOf([format])].flatMap((name) => {
    const columns = Object.entries(format.columns[name]!).map(
      ([column, type]) => `${column} ${type.replace(/^text/, text)}`
    )
    if (existing.has(name))
      return columns.map((column) => sql`ALTER TABLE ${table(name)} ADD COLUMN ${sql.literal(column)}`)
    const key = format.primaryKeys?.[name]
    return [sql`CREATE TABLE ${table(name)} (${sql.csv(key ? [...columns, `PRIMARY KEY (${key})`] : columns)})`]
  })
  const drops = Object.entries(format.drops ?? {}).flatMap(([name, columns]) =>
    columns === "table"
      ? [sql`DROP TABLE ${table(name as Table)}`]
      : columns.map((column) => sql`ALTER TABLE ${table(name as Table)} DROP COLUMN ${sql.literal(column)}`)
  )
  return [...renames, ...additions, ...(format.statements?.({ ...dialect, table }) ?? []), ...drops]
}

/** Workers of an earlier release hold leases. */
class LeasesHeld extends Data.TaggedError("LeasesHeld")<{ readonly identities: ReadonlyArray<string> }> {}

/** Fails while a worker holds a lease. No worker can take or renew one between this check and the commit. */
const checkNoLease = Effect.fnUntraced(function* ({ isServer, relation, sql, wallClock }: Dialect, format: Format) {
  const workers = relation(nameIn(format, "workers"))
  if (isServer) yield* sql`LOCK TABLE ${workers} IN EXCLUSIVE MODE`
  const alive = yield* sql<{ info: string }>`SELECT info FROM ${workers} WHERE lease_ends_at > ${wallClock} ORDER BY id`
  if (alive.length > 0) yield* new LeasesHeld({ identities: alive.map(({ info }) => readWorkerInfo(info).identity) })
})

/**
 * Tries once to bring the tables up to date, in one transaction. `table` names the table of migrations. For each
 * format, `first` runs before any other table is touched, and `last` runs once the format's tables exist.
 */
export const tryMigration = (
  dialect: Dialect,
  table: string,
  first: ReadonlyArray<Statement<object>> = [],
  last: ReadonlyArray<Statement<object>> = []
): Effect.Effect<unknown, SqlError | Migrator.MigrationError> => {
  const steps = formats.map((format, index) => {
    const earlier = formats.slice(0, index)
    const checks = earlier.slice(-1).map((previous) => checkNoLease(dialect, previous))
    return [`${index + 1}_format`, Effect.all([...first, ...checks, ...upgrade(dialect, format, earlier), ...last])]
  })
  const loader = Migrator.fromRecord(Object.fromEntries(steps))
  return Effect.provideService(Migrator.make({})({ loader, table }), SqlClient, dialect.sql)
}

/** Repeats a migration for as long as a lease or a lock holds it up, and logs each new reason. */
export const migrateWhenFree = <E>(
  store: string,
  migration: Effect.Effect<unknown, E>,
  isLocked: (error: E) => boolean
): Effect.Effect<unknown, E> => {
  const obstacleIn = (error: E): string | undefined => {
    if (isLocked(error)) return "a long transaction, such as a backup, uses its tables. Waiting for that to end."
    const held = chainOf(error).find((link) => link instanceof LeasesHeld)
    const names = held?.identities.map((identity) => JSON.stringify(identity)).join(", ")
    return names && `workers of an earlier release hold leases: ${names}. Stop them. Waiting for their leases to end.`
  }
  let logged: string | undefined
  const waits = Effect.fnUntraced(function* (error: E) {
    const obstacle = obstacleIn(error)
    if (obstacle !== undefined && obstacle !== logged)
      yield* Effect.logWarning(`${store} cannot be migrated while ${(logged = obstacle)}`)
    return obstacle !== undefined
  })
  return Effect.retry(migration, { while: waits, schedule: Schedule.spaced("1 second") })
}
