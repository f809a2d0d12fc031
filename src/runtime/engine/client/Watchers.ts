import * as Arr from "effect/Array"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { BusyMap } from "../../../internal/BusyMap.ts"
import { pollInterval } from "../store/notices.ts"
import { type Progression, Store } from "../store/Store.ts"
import { Recovery } from "./Recovery.ts"
import { StoreTime } from "./StoreTime.ts"
import { Topics } from "./Topics.ts"
import { Wakeup } from "./Wakeup.ts"

/** What a fiber waits for. The end of the run wakes the fiber whatever its subject. */
export type Subject = "result" | "events" | "feed" | `entry ${string}`

/** One fiber's watch on a run. */
export interface Watcher {
  readonly key: string
  readonly subject: Subject
  /** Waits until the subject may have changed since the last wait. It is interrupted once the engine has closed. */
  readonly changed: Effect.Effect<void>
  readonly latch: Latch.Latch
  /** The run's outcome, if a write of this process has ended the run. That saves a read. */
  outcome: (() => string) | undefined
  /**
   * What the last sweep found. For "result" it is whether the run is parked, for "feed" the number of batches, and
   * otherwise the number of events.
   */
  seen: boolean | number
}

/** How many watchers a sweep checks in each `pollInterval`, and how many it checks with one read. */
const [sweepSize, pageSize] = [1000, 200]

/** This many of the newest watchers are on every page, so that a short wait does not queue behind many long waits. */
const mostRecent = 20

/**
 * Notices wake the watchers that they concern. In case a notice is lost, a sweep reads the progress of the watched
 * runs.
 */
class RunWatchers {
  readonly #byKey = new BusyMap<string, Map<Subject, Set<Watcher>>>()
  readonly #all = new BusyMap<Watcher, true>()
  readonly #recent = new BusyMap<Watcher, true>()
  readonly #time: StoreTime["Service"]
  readonly #isUsed: Latch.Latch
  readonly #sweep: Wakeup
  #unswept: Array<Watcher> = []
  #sweepsAll = false
  #isClosed = false

  /** `isUsed` is opened by the first watch. */
  constructor(time: StoreTime["Service"], isUsed: Latch.Latch) {
    this.#time = time
    this.#isUsed = isUsed
    this.#sweep = new Wakeup(time.clock)
  }

  /** Watches a run while `use` runs. */
  watch<A, E, R>(
    key: string,
    subject: Subject,
    use: (watcher: Watcher) => Effect.Effect<A, E, R>
  ): Effect.Effect<A, E, R> {
    return Effect.acquireUseRelease(this.#add(key, subject), use, (watcher) => this.#remove(watcher))
  }

  /** Watches a run until the Scope closes. */
  watchScoped(key: string, subject: Subject): Effect.Effect<Watcher, never, Scope.Scope> {
    return Effect.acquireRelease(this.#add(key, subject), (watcher) => this.#remove(watcher))
  }

  wake(key: string, subject: Subject): void {
    for (const { latch } of this.#byKey.get(key)?.get(subject) ?? []) latch.openUnsafe()
  }

  /** Wakes all watchers of a run that has ended or is parked. */
  settle(key: string, outcome: Watcher["outcome"]): void {
    for (const watchers of this.#byKey.get(key)?.values() ?? []) {
      for (const watcher of watchers) {
        watcher.outcome ??= outcome
        watcher.latch.openUnsafe()
      }
    }
  }

  /** Makes the next sweep run now and check every watcher. */
  sweepAll(): void {
    this.#sweepsAll = true
    this.#sweep.now()
  }

  /**
   * Waits for the next sweep, and runs it. It rests for a millisecond per ten watchers, which bounds the store's load.
   */
  sweep(read: (keys: ReadonlyArray<string>) => Effect.Effect<ReadonlyMap<string, Progression>>): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      yield* this.#sweep.wait
      if (this.#sweepsAll || this.#unswept.length === 0) this.#unswept = [...this.#all.keys()]
      const swept = this.#unswept.splice(0, this.#sweepsAll ? Infinity : sweepSize)
      this.#sweepsAll = false
      if (this.#all.size > 0) this.#sweepLater()
      for (const page of Arr.chunksOf(swept, pageSize)) {
        const watchers = [...new Set([...page, ...this.#recent.keys()])].filter((watcher) => this.#all.has(watcher))
        if (watchers.length === 0) continue
        const running = yield* read([...new Set(watchers.map(({ key }) => key))])
        for (const watcher of watchers) compare(watcher, running.get(watcher.key))
        if (page.length >= 10) yield* Effect.sleep(Math.floor(page.length / 10))
      }
    })
  }

  close(): void {
    this.#isClosed = true
    for (const { latch } of this.#all.keys()) latch.openUnsafe()
  }

  #add(key: string, subject: Subject): Effect.Effect<Watcher> {
    return Effect.sync(() => {
      const latch = Latch.makeUnsafe(this.#isClosed)
      const changed = Effect.flatMap(latch.await, () => (this.#isClosed ? Effect.interrupt : latch.close))
      const watcher: Watcher = { key, subject, changed, latch, outcome: undefined, seen: false }
      const bySubject = this.#byKey.get(key) ?? this.#byKey.set(key, new Map()).get(key)!
      bySubject.set(subject, (bySubject.get(subject) ?? new Set()).add(watcher))
      this.#isUsed.openUnsafe()
      if (this.#all.set(watcher, true).size === 1) this.#sweepLater()
      if (this.#recent.set(watcher, true).size > mostRecent) this.#recent.delete(this.#recent.keys().next().value!)
      return watcher
    })
  }

  #remove(watcher: Watcher): Effect.Effect<void> {
    return Effect.sync(() => {
      const bySubject = this.#byKey.get(watcher.key)!
      const watchers = bySubject.get(watcher.subject)!
      for (const set of [watchers, this.#all, this.#recent]) set.delete(watcher)
      if (watchers.size === 0) bySubject.delete(watcher.subject)
      if (bySubject.size === 0) this.#byKey.delete(watcher.key)
    })
  }

  #sweepLater(): void {
    this.#sweep.at(this.#time.now() + pollInterval)
  }
}

/**
 * Wakes a watcher if its run has ended, is gone or has advanced since the last sweep. A new entry always comes with an
 * event.
 */
const compare = (watcher: Watcher, run: Progression | undefined): void => {
  const { subject } = watcher
  const found = subject === "result" ? run?.isParked : subject === "feed" ? run && (run.feedBatches ?? 0) : run?.events
  if (found !== watcher.seen) watcher.latch.openUnsafe()
  watcher.seen = found ?? false
}

/** The fibers in this process that wait for something to happen to a run. */
export class Watchers extends Context.Service<Watchers, RunWatchers>()("effect-pulse/Watchers") {
  static readonly layer: Layer.Layer<Watchers, never, Store | StoreTime | Recovery | Topics> = Layer.effect(
    Watchers,
    Effect.gen(function* () {
      const [store, recovery] = [yield* Store, yield* Recovery]
      const watchers = new RunWatchers(yield* StoreTime, (yield* Topics).runs)
      yield* Effect.addFinalizer(() => Effect.sync(() => watchers.close()))
      const sweep = watchers.sweep((keys) => recovery.retryForever(store.progressions(keys)))
      if (store.shared) yield* Effect.forkScoped(Effect.forever(sweep))
      return watchers
    })
  )
}
