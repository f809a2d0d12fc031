import type * as Context from "effect/Context"
import type { WorkerSettings } from "../../contract/workerOptions.ts"
import type { Registry } from "../../model/handler.ts"
import type { Backend } from "../client/Backend.ts"
import type { Claim } from "../store/Store.ts"
import type { Lease } from "./Lease.ts"
import type { Slots } from "./Slots.ts"
import type { Tallies } from "./statistics.ts"

/** What the parts of one worker share. */
export interface WorkerContext {
  readonly id: string
  readonly identity: string
  readonly backend: Backend
  readonly settings: WorkerSettings
  readonly registry: Registry
  /** The services of its handlers. */
  readonly context: Context.Context<never>
  readonly lease: Lease
  readonly slots: Slots
  readonly tallies: Tallies
  /** A fencing token that has never been used. */
  readonly newClaim: () => Claim
  /** Whether it takes on new work: it has its lease, and is not shutting down. */
  readonly isOpen: () => boolean
}
