// The rows of an outbox, and the states that they pass through:
//   new      A relay has yet to admit the row.
//   ready    The row has a `round` and a `sender`, which make up its receipt. Relays hand it to the engine, and remove it.
//   refused  The row has a `reason`. `missed` and `lacks` may say more, and `verdict` says what is to become of the row.
//   held     An earlier row of the same run or `line` is refused, or is held itself. `order.ts` has the rules.
// `starts` and `stored` are null in a row that release 0.2 has written, until a relay admits it.
import * as Schema from "effect/Schema"
import { IfExists, Trace } from "../runtime/model/history.ts"
import type { Receipt } from "../runtime/model/Receipt.ts"
import { StoredStart } from "../runtime/model/StoredStart.ts"

/** A signal as a row holds it. */
export const StoredSignal = Schema.Struct({
  signal: Schema.String,
  value: Schema.Json,
  key: Schema.String,
  keyless: Schema.optionalKey(Schema.Boolean)
})
export type StoredSignal = typeof StoredSignal.Type

/** What a row asks for. This is a stored shape: add optional keys, and change none. */
export const OutboxRequest = Schema.Union([
  Schema.TaggedStruct("Start", {
    ...StoredStart.fields,
    trace: Schema.optionalKey(Trace),
    /** `"attach"` if it is absent. */
    ifExists: Schema.optionalKey(IfExists),
    /** Set by `startOrSignal`. */
    orSignal: Schema.optionalKey(StoredSignal)
  }),
  Schema.TaggedStruct("Signal", StoredSignal.fields)
])
export type OutboxRequest = typeof OutboxRequest.Type

/** What every row has. */
export interface Row {
  readonly id: string
  /** The id of the row's run. */
  readonly run: string
  /** An `OutboxRequest` as JSON, which is encrypted if the engine encrypts. */
  readonly request: string
}

/** The fields that decide which earlier rows a row must follow. */
export interface Ordered extends Pick<Row, "run"> {
  /** The digest of the `inOrder` key of a start that has one. */
  readonly line?: string | null | undefined
}

/** A row as the app adds it. */
export interface NewRow extends Row, Ordered {
  /** 1 for a start, and 0 for a signal. */
  readonly starts: number
}

/** A row that may be handed to the engine. */
export interface ReadyRow extends Row, Ordered {
  readonly round: number
  readonly receipt: Receipt
}

/** Why a row was refused. */
export interface Refusal {
  readonly reason: string
  /** Set for a signal that missed its run: the run did not exist and may start later, or it had ended. */
  readonly missed?: "absent" | "ended" | undefined
  /** The id of the encryption key that the relay lacked. A relay that has this key retries the row. */
  readonly lacks?: string | undefined
}
