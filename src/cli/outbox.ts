// The outbox that a command's flags name, in the app's own database.
import type * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import * as Reactivity from "effect/reactivity/Reactivity"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import { existsSync } from "node:fs"
import { messageOf } from "../internal/text.ts"
import { checkTable } from "../outbox/names.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { text } from "./inputs.ts"
import { load, setting, UsageError } from "./root.ts"

/** Where an outbox is. */
export const outboxFlags = {
  outbox: setting("outbox", "PULSE_OUTBOX", "Also cover the outbox in this SQLite file or postgres:// URL"),
  outboxTable: text("outbox-table", "The outbox's table, if it is not pulse_outbox")
}

/** Opens the app's database, and changes none of its settings. */
const connect = Effect.fnUntraced(function* (db: string): Effect.fn.Return<SqlClient, Error, Scope.Scope> {
  const reactivity = Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make)
  if (db.includes("://")) {
    const PgClient = yield* load("the package @effect/sql-pg", () => import("@effect/sql-pg/PgClient"))
    const { toAddress } = yield* Effect.promise(() => import("../stores/dialects/postgresUrl.ts"))
    return yield* reactivity(PgClient.make({ ...(yield* toAddress("--outbox", db, undefined)), prepare: false }))
  }
  if (!existsSync(db)) return yield* new StoreError({ message: `The file ${JSON.stringify(db)} does not exist.` })
  const SqliteClient = yield* load("node:sqlite", () => import("@effect/sql-sqlite-node/SqliteClient"))
  return yield* reactivity(SqliteClient.make({ filename: db, disableWAL: true }))
})

/** The database and the table of the outbox that the flags name, if they name one. */
export const openOutbox = Effect.fnUntraced(function* ({
  outbox: db,
  outboxTable: name
}: Command.Command.Config.Infer<typeof outboxFlags>) {
  if (!db) return name === undefined ? undefined : yield* new UsageError({ message: "--outbox-table needs --outbox." })
  const table = yield* Effect.try({
    try: () => checkTable("--outbox-table", name),
    catch: (error) => new UsageError({ message: messageOf(error) })
  })
  const sql = yield* Effect.mapError(connect(db), (error) =>
    error instanceof UsageError
      ? error
      : new StoreError({ message: `The outbox cannot be opened. ${messageOf(error)}` })
  )
  return { sql, table }
})
