import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { refuseIfOnlyReading } from "../runtime/contract/readOnly.ts"
import { Engine } from "../runtime/contract/service.ts"
import { WorkflowError } from "../runtime/model/WorkflowError.ts"
import { relay } from "./relay.ts"
import type { Request } from "./rows.ts"
import { openTable, type Table } from "./table.ts"
import { coverByKeys, sealRequest } from "./values.ts"

/** One process's outbox. */
export interface OutboxService {
  readonly engine: Engine["Service"]
  readonly table: Table
  /** Stores a row for a run. `request` is given the row's id. */
  readonly add: (run: string, request: (row: string) => Request) => Effect.Effect<void, WorkflowError | SqlError>
  /** Has the table read once the current transaction has committed. */
  readonly wake: Effect.Effect<void>
}

/** Opens the table, and relays its rows until the Scope closes. */
export const makeOutbox = Effect.fnUntraced(function* (
  name: string
): Effect.fn.Return<OutboxService, SqlError, SqlClient | Engine | Scope.Scope> {
  yield* refuseIfOnlyReading("the outbox")
  const [sql, engine] = [yield* SqlClient, yield* Engine]
  const table = yield* openTable(sql, name)
  yield* coverByKeys(engine, sql, name)
  const committed = Latch.makeUnsafe()
  const wake = sql.afterCommit(Effect.asVoid(committed.open))
  yield* Effect.forkScoped(Effect.withTracerEnabled(relay(engine, table, committed), false))
  const add: OutboxService["add"] = Effect.fnUntraced(function* (run, toRequest) {
    yield* Effect.mapError(
      engine.checkKey ?? Effect.void,
      ({ message }) => new WorkflowError({ id: run, reason: { _tag: "Invalid", message } })
    )
    const id = crypto.randomUUID()
    const request = toRequest(id)
    const [json, starts] = [JSON.stringify(request), Number(request._tag === "Start")]
    yield* table.insert({ id, run, starts, request: sealRequest(engine, { id, run, request: json }) })
    yield* wake
  })
  return { engine, table, add, wake }
})
