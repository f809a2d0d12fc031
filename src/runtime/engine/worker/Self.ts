import * as Context from "effect/Context"
import { heapLimit } from "../../../internal/heap.ts"
import type { WorkerSettings } from "../../contract/workerOptions.ts"
import type { Registry } from "../../model/handler.ts"
import type { StoreTime } from "../client/StoreTime.ts"
import type { Claim } from "../store/Store.ts"

/** A worker's identity, settings and handlers. */
export class Self {
  static readonly Service = Context.Service<Self>("effect-pulse/worker/Self")
  readonly id: string
  readonly identity: string
  readonly settings: WorkerSettings
  readonly registry: Registry
  readonly startedAt: number
  /** The workflows and activities that the worker can run. It claims the jobs of these activities too. */
  readonly handles: { readonly workflows: ReadonlyArray<string>; readonly activities: ReadonlyArray<string> }
  /**
   * The most bytes of stored JSON for the loaded runs, and for the attempts. In memory they take several times as much.
   */
  readonly budget = { runs: heapLimit() / 8, attempts: heapLimit() / 16 }
  #tokens = 0

  constructor(settings: WorkerSettings, registry: Registry, time: StoreTime["Service"]) {
    this.settings = settings
    this.registry = registry
    this.handles = { workflows: [...registry.workflows.keys()], activities: [...registry.activities.keys()] }
    this.startedAt = time.now()
    this.id = time.nextKey()
    this.identity = settings.identity ?? `worker-${this.id.slice(-6)}`
  }

  /** A claim with a fencing token that has never been used. */
  newClaim(): Claim {
    return { worker: this.id, token: `${this.id.slice(-12)}.${++this.#tokens}` }
  }
}
