import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import { waitAfter } from "../../../policy/backoff.ts"
import { NamedPolicies, resolvePolicy } from "../../../policy/resources.ts"
import { telemetryOf } from "../../decider/Sandbox.ts"
import type { Report } from "../../model/messages.ts"
import { reportAttempts } from "../../supervisor/metrics.ts"
import type { ClaimedRun } from "../store/Store.ts"
import type { Attempts } from "./Attempts.ts"
import { OwnedRun, type Owner } from "./OwnedRun.ts"
import type { WorkerContext } from "./WorkerContext.ts"

/** The runs that a worker holds, with their fibers alive so that a step costs no replay. */
export class RunCache {
  readonly #owner: Owner
  readonly #byKey = new Map<string, OwnedRun>()
  /** Those that are staying, least recently used first. */
  readonly #recent = new Set<OwnedRun>()

  constructor(host: WorkerContext, fibers: FiberSet.FiberSet<void, never>, attempts: Attempts) {
    const { context } = host
    this.#owner = {
      host,
      attempts,
      deciding: {
        telemetry: telemetryOf(context),
        drawWait: (policy, number) => Effect.runSyncWith(context)(waitAfter(policy, number)),
        policyOf: (retry) => resolvePolicy(retry, Context.get(context, NamedPolicies)),
        newId: host.backend.nextKey
      },
      fork: (effect) => FiberSet.addUnsafe(fibers, Effect.runForkWith(context)(effect)),
      onAttempts(run, ended) {
        for (const [scheduled, attempt] of ended) host.tallies.count(scheduled, attempt)
        reportAttempts(context, run, ended)
      },
      onActive: (run) => this.#touch(run),
      onGone: (run) => {
        this.#byKey.delete(run.row.key)
        this.#recent.delete(run)
      }
    }
  }

  /** Carries a claimed run on. */
  deliver(claimed: ClaimedRun, first?: string): void {
    let run = this.#byKey.get(claimed.run.key)
    if (run !== undefined && run.token !== claimed.token) {
      // Either token may be the stale one. Giving up the first settles that.
      this.#evict(run)
      return this.#owner.fork(Effect.map(Deferred.await(run.gone), () => this.deliver(claimed)))
    }
    if (run === undefined) {
      run = new OwnedRun(this.#owner, claimed, first)
      this.#byKey.set(claimed.run.key, run)
      this.#recent.add(run)
    }
    this.#touch(run).deliver(claimed)
    const [oldest] = this.#recent
    if (this.#recent.size > this.#owner.host.settings.cachedRuns) this.#evict(oldest!)
  }

  has(key: string): boolean {
    return this.#byKey.has(key)
  }

  /** Hands a report to its run, if that is here, and says whether it was stored. */
  tell(key: string, report: Report): Effect.Effect<boolean> {
    const run = this.#byKey.get(key)
    return run === undefined ? Effect.succeed(false) : this.#touch(run).tell(report)
  }

  /** Unloads a run. */
  forget(key: string): void {
    const run = this.#byKey.get(key)
    if (run !== undefined) this.#evict(run)
  }

  #evict(run: OwnedRun): void {
    this.#recent.delete(run)
    run.leave()
  }

  #touch(run: OwnedRun): OwnedRun {
    if (this.#recent.delete(run)) this.#recent.add(run)
    return run
  }
}
