// The rows of an outbox, and the states that they pass through:
//   new      A relay has yet to admit the row.
//   ready    The row has a `round` and a `sender`, which make up its receipt. Relays hand it to the engine, and remove it.
//   refused  The row has a `reason`. `missed` and `lacks` may say more, and `verdict` says what is to become of the row.
//   held     An earlier row of the same run is refused.
// `starts` and `stored` are null in a row that release 0.2 has written, until a relay admits it.
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { SqlError } from "effect/sql/SqlError"
import { Trace } from "../runtime/model/history.ts"
import type { Receipt } from "../runtime/model/Receipt.ts"
import { StoredStart } from "../runtime/model/StoredStart.ts"

/** What a row asks for. It is stored: add optional keys, and change none. */
export const Request = Schema.Union([
  Schema.TaggedStruct("Start", { ...StoredStart.fields, trace: Schema.optionalKey(Trace) }),
  Schema.TaggedStruct("Signal", {
    signal: Schema.String,
    value: Schema.Json,
    key: Schema.String,
    keyless: Schema.optionalKey(Schema.Boolean)
  })
])
export type Request = typeof Request.Type

/** What every row has. */
export interface Row {
  readonly id: string
  /** The id of the row's run. */
  readonly run: string
  /** A `Request` as JSON, which is encrypted if the engine encrypts. */
  readonly request: string
}

/** A row as the app adds it. */
export interface NewRow extends Row {
  /** 1 for a start, and 0 for a signal. */
  readonly starts: number
}

/** A row that may be handed to the engine. */
export interface ReadyRow extends Row {
  readonly round: number
  readonly receipt: Receipt
}

/** Why a row does not go on. */
export interface Refusal {
  readonly reason: string
  /** Set for a signal whose run did not exist, and so may be yet to start, or whose run had ended. */
  readonly missed?: "absent" | "ended" | undefined
  /** The id of the encryption key that the relay lacked. A relay that has this key retries the row. */
  readonly lacks?: string | undefined
}

/** The result of a statement. */
export type Sql<A> = Effect.Effect<A, SqlError>
