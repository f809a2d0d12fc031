// What a client, such as one for SFTP or S3, needs to define the activities of its watches.
import type { WatchedClient } from "../../runtime/watches/client.ts"

export type { WatchedClient } from "../../runtime/watches/client.ts"
export { PutAway, Scan, Scanned, WasPutAway } from "../../runtime/watches/model.ts"

/** A client whose folders can be watched. */
export interface Watchable {
  /** For `Watches.create`. */
  readonly watched: WatchedClient
}
