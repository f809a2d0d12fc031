// The requests in an outbox's table as encryption sees them. Each is tied to its row and to the run that it is for.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { headLength, type Replacement, type ValueColumn } from "../runtime/contract/keys.ts"
import type { EngineService } from "../runtime/contract/service.ts"
import { refuseSealed } from "../runtime/model/sealed.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { idOfOutbox } from "./names.ts"
import { Request, type Row } from "./rows.ts"
import { causeOf } from "./schema.ts"

/** What decrypts rows. */
export type Reader = Pick<EngineService, "cipher">

const placeOf = (run: string): string => `request ${run}`

/** The stored form of a row's request. */
export const sealRequest = ({ cipher }: EngineService, { id, request, run }: Row): string =>
  cipher?.seal(request, id, "json", placeOf(run)) ?? request

const decode = Schema.decodeUnknownSync(Schema.fromJsonString(Request))

/** Reads what a row asks for. Throws if it cannot be decrypted or decoded. */
export const requestOfRow = ({ cipher }: Reader, { id, request, run }: Row): Request =>
  decode(refuseSealed(cipher?.open(request, id, placeOf(run)) ?? request))

/** The rows in a page. It is small, because its transaction is in the app's database. */
const rowsPerPage = 100

/** The requests in the table with this name, which must have been checked. */
export const requestsIn = (sql: SqlClient, name: string): ValueColumn => {
  const table = sql.literal(name)
  const asStoreCall = <A>(call: Effect.Effect<A, SqlError>): Effect.Effect<A, StoreError> =>
    Effect.mapError(
      Effect.withTracerEnabled(call, false),
      (error) => new StoreError({ message: `The outbox table ${name}: ${causeOf(error)}` })
    )
  const unlessLocked = sql.literal(sql.onDialectOrElse({ pg: () => "FOR UPDATE SKIP LOCKED", orElse: () => "" }))
  const replace = ({ next, owner, text }: Replacement): Effect.Effect<number, SqlError> =>
    Effect.map(
      sql`UPDATE ${table} SET request = ${next}
        WHERE id = (SELECT id FROM ${table} WHERE id = ${owner} AND request = ${text} ${unlessLocked}) RETURNING id`,
      (rows) => rows.length
    )
  return {
    read({ after: [after] = ["0"], skip }) {
      const [request, isWanted] =
        skip === ""
          ? [sql`substr(request, 1, ${sql.literal(String(headLength))})`, sql`true`]
          : [sql`request`, sql`substr(request, 1, ${sql.literal(String(skip.length))}) <> ${skip}`]
      const page = sql<
        Row & { position: string }
      >`SELECT CAST(number AS text) AS position, id, run, ${request} AS request
        FROM ${table} WHERE number > CAST(CAST(${after} AS text) AS bigint) AND ${isWanted} ORDER BY number LIMIT ${rowsPerPage}`
      return Effect.map(asStoreCall(page), (rows) =>
        rows.map((row) => ({ row: [row.position], owner: row.id, place: placeOf(row.run), text: row.request }))
      )
    },
    replace: (values) => asStoreCall(sql.withTransaction(Effect.map(Effect.forEach(values, replace), sumAll)))
  }
}

/**
 * Has an engine's `Keys` cover a table until the Scope closes. Its rows also move to the current key now, because a refused
 * row can wait for ever, in a database that `pulse keys` may not know of.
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
