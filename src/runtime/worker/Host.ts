import type * as Context from "effect/Context"
import type { Registry } from "../definition/handler.ts"
import type { Backend } from "../engine/backend.ts"
import type { WorkerSettings } from "../engine/service.ts"
import type { Hold } from "../store/Store.ts"
import type { Lease } from "./Lease.ts"
import type { Slots } from "./Slots.ts"
import type { Tallies } from "./Tallies.ts"

/** What the parts of one worker share. */
export interface Host {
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
  readonly newHold: () => Hold
  /** Whether it takes on new work: it has its lease, and is not shutting down. */
  readonly isOpen: () => boolean
}
