import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { waitAfter } from "../../../policy/backoff.ts"
import { NamedPolicies, resolvePolicy } from "../../../policy/resources.ts"
import { telemetryOf } from "../../decider/Sandbox.ts"
import type { Report } from "../../model/messages.ts"
import type { ClaimedRun } from "../store/Store.ts"
import type { Attempts } from "./Attempts.ts"
import { OwnedRun, type Owner } from "./OwnedRun.ts"
import type { WorkerContext } from "./WorkerContext.ts"

/** The runs that a worker owns, with their fibers alive so that a step costs no replay. */
export class RunCache {
  readonly #owner: Owner
  readonly #byKey = new Map<string, OwnedRun>()
  /** Those that are not being unloaded, least recently used first. */
  readonly #recent = new Set<OwnedRun>()

  constructor(worker: WorkerContext, attempts: Attempts) {
    const { context } = worker
    this.#owner = {
      worker,
      attempts,
      executionOptions: {
        telemetry: telemetryOf(context),
        drawWait: (policy, number) => Effect.runSyncWith(context)(waitAfter(policy, number)),
        policyOf: (retry) => resolvePolicy(retry, Context.get(context, NamedPolicies)),
        newId: worker.backend.nextKey
      },
      onActive: (run) => this.#touch(run),
      onUnloaded: (run) => {
        this.#byKey.delete(run.row.key)
        this.#recent.delete(run)
      }
    }
  }

  /** Loads a claimed run unless it is loaded, and hands it its messages. */
  deliver(claimed: ClaimedRun, firstEvent?: string): void {
    const { worker } = this.#owner
    let run = this.#byKey.get(claimed.run.key)
    if (run !== undefined && run.token !== claimed.token) {
      // Either token may be the stale one. Releasing the first settles that.
      this.#evict(run)
      return worker.fork(Effect.map(Deferred.await(run.unloaded), () => this.deliver(claimed)))
    }
    if (run === undefined) {
      run = new OwnedRun(this.#owner, claimed, firstEvent)
      this.#byKey.set(claimed.run.key, run)
      this.#recent.add(run)
    }
    this.#touch(run).deliver(claimed)
    const [oldest] = this.#recent
    if (this.#recent.size > worker.settings.cachedRuns) this.#evict(oldest!)
  }

  has(key: string): boolean {
    return this.#byKey.has(key)
  }

  /** Hands a report to its run, if that is loaded, and says whether it was stored. */
  report(key: string, report: Report): Effect.Effect<boolean> {
    const run = this.#byKey.get(key)
    return run === undefined ? Effect.succeed(false) : this.#touch(run).report(report)
  }

  unload(key: string): void {
    const run = this.#byKey.get(key)
    if (run !== undefined) this.#evict(run)
  }

  #evict(run: OwnedRun): void {
    this.#recent.delete(run)
    run.unload()
  }

  #touch(run: OwnedRun): OwnedRun {
    if (this.#recent.delete(run)) this.#recent.add(run)
    return run
  }
}
