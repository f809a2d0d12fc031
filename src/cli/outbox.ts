// The tables that a command's flags name, in the app's own database.
import type * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import * as Reactivity from "effect/reactivity/Reactivity"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import { existsSync } from "node:fs"
import { messageOf } from "../internal/text.ts"
import { checkTable, type Sql } from "../outbox/appTables.ts"
import { defaultCalls, idOfCalls, prepareCalls, resultsIn } from "../outbox/once/schema.ts"
import { defaultOutbox, idOfOutbox, prepareTables } from "../outbox/schema.ts"
import { requestsIn } from "../outbox/values.ts"
import type { ValueColumn } from "../runtime/contract/keys.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { text } from "./inputs.ts"
import { load, setting, UsageError } from "./root.ts"

/** Where an outbox is, and where the results of ExactlyOnce are. */
export const appFlags = {
  outbox: setting("outbox", "PULSE_OUTBOX", "The SQLite file or postgres:// URL that has the outbox"),
  outboxTable: text("outbox-table", `The outbox's table, if it is not ${defaultOutbox}`),
  exactlyOnce: setting("exactly-once", "PULSE_EXACTLY_ONCE", "The file or URL that has the table of ExactlyOnce"),
  exactlyOnceTable: text("exactly-once-table", `That table, if it is not ${defaultCalls}`)
}

/** One of our tables in the app's database. */
export interface AppTable {
  /** Such as "The outbox pulse_outbox". */
  readonly title: string
  readonly sql: SqlClient
  readonly name: string
  readonly prepare: Sql<unknown>
  readonly values: ValueColumn
  readonly id: Sql<string>
}

const outbox = {
  flag: "--outbox",
  kind: "outbox",
  usual: defaultOutbox,
  prepare: prepareTables,
  valuesIn: requestsIn,
  idOf: idOfOutbox
}
const calls = {
  flag: "--exactly-once",
  kind: "table",
  usual: defaultCalls,
  prepare: prepareCalls,
  valuesIn: resultsIn,
  idOf: idOfCalls
}

/** Opens the app's database, and changes none of its settings. */
const connect = Effect.fnUntraced(function* (
  flag: string,
  db: string
): Effect.fn.Return<SqlClient, Error, Scope.Scope> {
  const reactivity = Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make)
  if (db.includes("://")) {
    const PgClient = yield* load("the package @effect/sql-pg", () => import("@effect/sql-pg/PgClient"))
    const { toAddress } = yield* Effect.promise(() => import("../stores/dialects/postgresUrl.ts"))
    return yield* reactivity(PgClient.make({ ...(yield* toAddress(flag, db, undefined)), prepare: false }))
  }
  if (!existsSync(db)) return yield* new StoreError({ message: `The file ${JSON.stringify(db)} does not exist.` })
  const SqliteClient = yield* load("node:sqlite", () => import("@effect/sql-sqlite-node/SqliteClient"))
  return yield* reactivity(SqliteClient.make({ filename: db, disableWAL: true }))
})

const open = Effect.fnUntraced(function* (
  { flag, idOf, kind, prepare, usual, valuesIn }: typeof calls,
  db: string | undefined,
  name: string | undefined
): Effect.fn.Return<Array<AppTable>, UsageError | StoreError, Scope.Scope> {
  if (!db) return name === undefined ? [] : yield* new UsageError({ message: `${flag}-table needs ${flag}.` })
  const table = yield* Effect.try({
    try: () => checkTable(`${flag}-table`, name ?? usual),
    catch: (error) => new UsageError({ message: messageOf(error) })
  })
  const sql = yield* Effect.mapError(connect(flag, db), (error) =>
    error instanceof UsageError
      ? error
      : new StoreError({ message: `The ${kind} cannot be opened. ${messageOf(error)}` })
  )
  return [
    {
      title: `The ${kind} ${table}`,
      sql,
      name: table,
      prepare: prepare(sql, table),
      values: valuesIn(sql, table),
      id: idOf(sql, table)
    }
  ]
})

/** The tables that the flags name. */
export const openAppTables = (
  flags: Partial<Command.Command.Config.Infer<typeof appFlags>>
): Effect.Effect<Array<AppTable>, UsageError | StoreError, Scope.Scope> =>
  Effect.zipWith(
    open(outbox, flags.outbox, flags.outboxTable),
    open(calls, flags.exactlyOnce, flags.exactlyOnceTable),
    (first, second) => [...first, ...second]
  )
