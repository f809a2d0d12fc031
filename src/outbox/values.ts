// The requests in an outbox's table as encryption sees them. Each is tied to its row and to the run that it is for.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { ValueColumn } from "../runtime/contract/keys.ts"
import type { EngineService } from "../runtime/contract/service.ts"
import { lineOf } from "../runtime/model/line.ts"
import { refuseSealed } from "../runtime/model/sealed.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import { appColumn } from "./appColumn.ts"
import { type NewRow, OutboxRequest, type Row } from "./rows.ts"
import { idOfOutbox } from "./schema.ts"

/** What decrypts rows. */
export type Reader = Pick<EngineService, "cipher">

const placeOf = (run: string): string => `request ${run}`

/** The row that stores a request. */
export const toNewRow = ({ cipher }: Reader, id: string, run: string, request: OutboxRequest): NewRow => {
  const [json, inOrder] = [JSON.stringify(request), request._tag === "Start" ? request.inOrder : undefined]
  return {
    id,
    run,
    request: cipher?.seal(json, id, "json", placeOf(run)) ?? json,
    line: inOrder && lineOf(inOrder),
    starts: Number(request._tag === "Start")
  }
}

const decode = Schema.decodeUnknownSync(Schema.fromJsonString(OutboxRequest))

/** Reads what a row asks for. Throws if it cannot be decrypted or decoded. */
export const requestOfRow = ({ cipher }: Reader, { id, request, run }: Row): OutboxRequest =>
  decode(refuseSealed(cipher?.open(request, id, placeOf(run)) ?? request))

/** The requests in the table with this name. The name must have passed `checkTable`. */
export const requestsIn = (sql: SqlClient, table: string): ValueColumn =>
  appColumn(sql, { table, column: "request", order: "number", orderType: "bigint", place: "'request ' || run" })

/**
 * Makes an engine's `Keys` cover a table until the Scope closes. The rows are also re-encrypted with the current key
 * now, because a refused row can wait for ever, in a database that `pulse keys` may not know of.
 */
export const coverByKeys = Effect.fnUntraced(function* (
  { cipher, keys }: EngineService,
  sql: SqlClient,
  name: string
): Effect.fn.Return<void, SqlError, Scope.Scope> {
  if (keys === undefined) return
  const requests = requestsIn(sql, name)
  yield* keys.include(requests, yield* idOfOutbox(sql, name))
  if (cipher === undefined) return
  const warn = ({ message }: StoreError) => Effect.logWarning(`The outbox's rows stay under their keys. ${message}`)
  yield* Effect.forkScoped(Effect.catch(keys.move(requests), warn))
})
