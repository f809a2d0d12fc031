// What a watch needs from a client, such as one for SFTP or S3.
import type * as Effect from "effect/Effect"
import type { BuiltInError } from "../../runtime/decider/outcome.ts"
import type { Executor } from "../../runtime/model/activity.ts"
import type { CallOptions } from "../../runtime/model/definition.ts"
import type { PutAway, Scan, Scanned, WasPutAway } from "./model.ts"

export { PutAway, Scan, Scanned, WasPutAway } from "./model.ts"

interface Call<Payload, Success> {
  readonly execute: (payload: Payload, options: CallOptions) => Effect.Effect<Success, BuiltInError, Executor>
}

/** A client as a watch sees it. Its activities are named `NAME/scan` and `NAME/putAway`, and add the tenant themselves. */
export interface WatchedClient {
  readonly name: string
  readonly tenant?: string
  readonly activities: { readonly scan: Call<Scan, Scanned>; readonly putAway: Call<PutAway, WasPutAway> }
}

/** A client whose folders can be watched. */
export interface Watchable {
  /** For `Watches.create`. */
  readonly watched: WatchedClient
}
