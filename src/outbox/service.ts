import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { refuseIfOnlyReading } from "../runtime/contract/readOnly.ts"
import { Engine } from "../runtime/contract/service.ts"
import { outsideTransaction } from "../runtime/contract/transaction.ts"
import { WorkflowError } from "../runtime/model/WorkflowError.ts"
import { Polling } from "./Polling.ts"
import { relay } from "./relay.ts"
import type { NewRow } from "./rows.ts"
import { checkOfCopies } from "./sqliteCopies.ts"
import type { Statement } from "./statement.ts"
import { openTable, type Table } from "./table.ts"
import { coverByKeys } from "./values.ts"

/** One process's outbox. */
export interface OutboxService {
  readonly engine: Engine["Service"]
  readonly table: Table
  /** Makes the id of a row. */
  readonly newId: () => string
  /** Stores a row, in the current transaction if there is one. */
  readonly add: (row: NewRow) => Effect.Effect<void, WorkflowError | SqlError>
  /** Returns the statement that stores some rows, and polls the table more often for a while, to notice the commit. */
  readonly handOut: (rows: ReadonlyArray<NewRow>) => Effect.Effect<Statement, WorkflowError>
  /** Makes the relay read the table once the current transaction has committed. */
  readonly wake: Effect.Effect<void>
}

const otherClient =
  "the open transaction is of another SqlClient than the outbox, so its rollback would not take the row back. " +
  "Give Outbox.layer the same Layer value as the rest of the app."

/** Opens the table, and relays its rows until the Scope closes. */
export const makeOutbox = Effect.fnUntraced(function* (
  name: string
): Effect.fn.Return<OutboxService, SqlError, SqlClient | Engine | Scope.Scope> {
  yield* refuseIfOnlyReading("the outbox")
  const [sql, engine] = [yield* SqlClient, yield* Engine]
  const [table, polling] = [yield* openTable(sql, name), new Polling()]
  yield* coverByKeys(engine, sql, name)
  const whyUnsafe = yield* checkOfCopies(sql)
  const wake = sql.afterCommit(Effect.sync(() => polling.now()))
  yield* Effect.forkScoped(Effect.withTracerEnabled(relay(engine, table, polling), false))
  return {
    engine,
    table,
    newId: () => crypto.randomUUID(),
    add: Effect.fnUntraced(function* (row) {
      const isInOwn = Option.isSome(yield* Effect.serviceOption(sql.transactionService))
      yield* isInOwn ? table.insert(row) : outsideTransaction(row.run, table.insert(row), otherClient)
      yield* wake
    }),
    handOut: Effect.fnUntraced(function* (rows) {
      const [message, [first]] = [yield* whyUnsafe, rows]
      if (message && first) return yield* new WorkflowError({ id: first.run, reason: { _tag: "Invalid", message } })
      polling.soon()
      return table.statement(rows, yield* Clock.currentTimeMillis)
    }),
    wake
  }
})
