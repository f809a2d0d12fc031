import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import * as Layer from "effect/Layer"
import { BusyMap } from "../../../internal/BusyMap.ts"
import { waitAfter } from "../../../policy/backoff.ts"
import { NamedPolicies, resolvePolicy } from "../../../policy/resources.ts"
import { encrypts } from "../../contract/requests.ts"
import { telemetryOf } from "../../decider/Sandbox.ts"
import type { Report } from "../../model/messages.ts"
import { Recovery } from "../client/Recovery.ts"
import { type ClaimedRun, pageBytes, Store, type Unread } from "../store/Store.ts"
import { OwnedRun, type Owner, ownerNeeds } from "./OwnedRun.ts"
import { ReadLimiter } from "./ReadLimiter.ts"
import { RunReader } from "./RunReader.ts"
import { Spinning } from "./Spinning.ts"
import { Wakeups } from "./Wakeups.ts"

const needs = Effect.all({ owner: ownerNeeds, recovery: Recovery, store: Store, wakeups: Wakeups })

/** The runs that a worker owns, with their fibers alive so that a step costs no replay. */
export class RunCache {
  static readonly Service = Context.Service<RunCache>("effect-pulse/worker/RunCache")
  static readonly layer = Layer.effect(
    RunCache.Service,
    Effect.map(needs, (parts) => new RunCache(parts))
  )
  readonly #owner: Owner
  readonly #readLimiter: ReadLimiter
  readonly #byKey = new BusyMap<string, OwnedRun>()
  /** The runs that are not being unloaded, least recently used first, with the size that each counts for. */
  readonly #recent = new BusyMap<OwnedRun, number>()
  /** The keys of the runs whose new messages have yet to be fetched. */
  readonly #announced = new Set<string>()
  #bytes = 0

  constructor(parts: Effect.Success<typeof needs>) {
    const { owner, recovery, store, wakeups } = parts
    const { fibers, self, time } = owner
    const { context } = fibers
    const readLimiter = (this.#readLimiter = new ReadLimiter(self.budget.runs, () => wakeups.poll.now()))
    const onActive = (run: OwnedRun): void => this.#touch(run)
    this.#owner = {
      ...owner,
      executionOptions: {
        telemetry: telemetryOf(context),
        isEncrypted: encrypts(context),
        drawWait: (policy, number) => Effect.runSyncWith(context)(waitAfter(policy, number)),
        policyOf: (retry) => resolvePolicy(retry, Context.get(context, NamedPolicies)),
        newId: time.nextKey,
        maxBytes: pageBytes
      },
      spinning: new Spinning(self.settings.lease),
      reader: new RunReader({ store, recovery, readLimiter, onRead: onActive }),
      onActive,
      onUnloaded: (run) => {
        this.#byKey.delete(run.stored.row.key)
        readLimiter.onUnloaded(run)
        this.#forget(run)
      }
    }
  }

  /** Loads a claimed run unless it is loaded, and hands it its messages. */
  deliver(claimed: ClaimedRun, firstEvent?: string): void {
    let run = this.#byKey.get(claimed.run.key)
    if (run !== undefined && run.stored.token !== claimed.token) {
      // Either token may be the stale one. Releasing the loaded run settles which.
      this.#evict(run)
      return this.#owner.fibers.fork(Effect.map(Deferred.await(run.unloaded), () => this.deliver(claimed)))
    }
    if (run?.stored.hasOvertaken(claimed)) return
    run ??= this.#add(claimed, firstEvent)
    run.deliver(claimed)
    this.#touch(run)
  }

  /** Adds a run that this worker owns, and that has nothing to do yet. */
  load(claimed: ClaimedRun): void {
    this.#touch(this.#add(claimed))
  }

  /** The options with which this worker's bodies run. */
  get defaults(): Owner["executionOptions"] {
    return this.#owner.executionOptions
  }

  /** Notes that a run has a new message. Returns whether the run is loaded. */
  announce(key: string): boolean {
    return this.has(key) && Boolean(this.#announced.add(key))
  }

  takeAnnounced(most: number): Array<string> {
    const keys = [...Iterable.take(this.#announced, most)]
    for (const key of keys) this.#announced.delete(key)
    return keys
  }

  /** Hands fetched messages to a run. Returns whether the run is loaded under the same token. */
  offer(key: string, unread: Unread): boolean {
    const run = this.#byKey.get(key)
    if (run?.stored.token !== unread.token) return false
    if (unread.posted > run.stored.inbox.posted) run.deliver(unread)
    return true
  }

  /** Whether so many runs are waiting to read that the worker should claim no more. */
  get isBehind(): boolean {
    return this.#readLimiter.isBehind
  }

  has(key: string): boolean {
    return this.#byKey.has(key)
  }

  /** Hands a report to its run, if the run is loaded. `onAnswer` is told whether the report was stored. */
  report(key: string, report: Report, onAnswer: (isStored: boolean) => void): void {
    const run = this.#byKey.get(key)
    return run === undefined ? onAnswer(false) : run.report(report, onAnswer)
  }

  unload(key: string): void {
    const run = this.#byKey.get(key)
    if (run !== undefined) this.#evict(run)
  }

  #add(claimed: ClaimedRun, firstEvent?: string): OwnedRun {
    const run = new OwnedRun(this.#owner, claimed, firstEvent)
    this.#byKey.set(claimed.run.key, run)
    this.#recent.set(run, 0)
    return run
  }

  #evict(run: OwnedRun): void {
    this.#forget(run)
    run.unload()
  }

  #forget(run: OwnedRun): boolean {
    this.#bytes -= this.#recent.get(run) ?? 0
    return this.#recent.delete(run)
  }

  /** Marks a run as the most recently used, and evicts other runs if the cache has too many runs or bytes. */
  #touch(run: OwnedRun): void {
    const { budget, settings } = this.#owner.self
    if (!this.#forget(run)) return
    // The size is capped, because a body seldom keeps its whole history, and a run evicted at each step would never
    // finish.
    const bytes = Math.min(run.stored.bytes, budget.runs / 4)
    this.#recent.set(run, bytes)
    this.#bytes += bytes
    for (const [oldest, size] of this.#bytes > budget.runs ? this.#recent : []) {
      if (this.#bytes <= budget.runs) break
      // Evicting a run that has not loaded yet would free no memory.
      if (size === 0) continue
      this.#readLimiter.onEvicted(oldest)
      this.#evict(oldest)
    }
    if (this.#recent.size > settings.cachedRuns) this.#evict(this.#recent.keys().next().value!)
  }
}
