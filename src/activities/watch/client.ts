import type { WatchedClient } from "../../runtime/watches/client.ts"

export type { WatchedClient } from "../../runtime/watches/client.ts"

/** A client whose folders can be watched. */
export interface Watchable {
  /** For `Watches.create`. */
  readonly watched: WatchedClient
}
