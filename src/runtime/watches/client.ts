// What a watch needs from a client, such as one for SFTP or S3.
import type * as Effect from "effect/Effect"
import type { BuiltInError } from "../decider/outcome.ts"
import type { Executor } from "../model/activity.ts"
import type { CallOptions } from "../model/definition.ts"
import type { PutAway, Scan, Scanned, WasPutAway } from "./model.ts"

interface Call<Payload, Success> {
  readonly execute: (payload: Payload, options: CallOptions) => Effect.Effect<Success, BuiltInError, Executor>
}

/**
 * A client as a watch sees it. The client's activities are named `NAME/scan` and `NAME/putAway`, have the same
 * settings, and add the tenant themselves.
 */
export interface WatchedClient {
  readonly name: string
  readonly tenant?: string
  readonly activities: { readonly scan: Call<Scan, Scanned>; readonly putAway: Call<PutAway, WasPutAway> }
}
