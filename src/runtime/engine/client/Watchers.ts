import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import type * as Clock from "effect/Clock"
import type * as Scope from "effect/Scope"
import { inPages } from "./Waiters.ts"
import { Wakeup } from "./Wakeup.ts"
import { pollInterval } from "../store/notices.ts"

interface Watcher {
  readonly changed: Latch.Latch
  /** Where its run's history stood at the last sweep. */
  position: number | undefined
}

/** How many runs are read in one interval although no notice has named them. */
const sweepSize = 200

/** The fibers in this process that wait for a run's entries to change, by the run's key. */
export class Watchers {
  readonly #byKey = new Map<string, Set<Watcher>>()
  readonly #isUsed: Latch.Latch
  readonly #onSweep: Wakeup
  readonly #clock: Clock.Clock
  #sweepsAll = false

  /** `isUsed` is opened by the first wait. */
  constructor(clock: Clock.Clock, isUsed: Latch.Latch) {
    this.#clock = clock
    this.#isUsed = isUsed
    this.#onSweep = new Wakeup(clock)
  }

  /** Looks now, and again whenever the run may have changed or ended, until that gives something. */
  until<A, E>(key: string, look: Effect.Effect<Option.Option<A>, E>): Effect.Effect<A, E> {
    return Effect.suspend(() => {
      this.#isUsed.openUnsafe()
      if (this.#byKey.size === 0) this.#sweepLater()
      const watcher: Watcher = { changed: Latch.makeUnsafe(), position: undefined }
      const watchers = (this.#byKey.get(key) ?? this.#byKey.set(key, new Set()).get(key)!).add(watcher)
      const loop = Effect.gen(function* () {
        for (; ; yield* watcher.changed.await) {
          watcher.changed.closeUnsafe()
          const found = yield* look
          if (Option.isSome(found)) return found.value
        }
      })
      return Effect.ensuring(
        loop,
        Effect.sync(() => watchers.delete(watcher) && watchers.size === 0 && this.#byKey.delete(key))
      )
    })
  }

  wake(key: string): void {
    for (const { changed } of this.#byKey.get(key) ?? []) changed.openUnsafe()
  }

  /** Has every run read that is watched. */
  checkAllSoon(): void {
    this.#sweepsAll = true
    this.#onSweep.now()
  }

  /** Reads a fixed number of runs in each `pollInterval`, in case a notice was lost. A new entry comes with a new event. */
  keepChecking(
    read: (keys: ReadonlyArray<string>) => Effect.Effect<ReadonlyMap<string, number>>
  ): Effect.Effect<unknown, never, Scope.Scope> {
    let unswept: Array<string> = []
    const check = (keys: ReadonlyArray<string>): Effect.Effect<void> =>
      Effect.map(read(keys), (positions) => {
        for (const key of keys) {
          for (const watcher of this.#byKey.get(key) ?? []) {
            if (!positions.has(key) || positions.get(key) !== watcher.position) watcher.changed.openUnsafe()
            watcher.position = positions.get(key)
          }
        }
      })
    const sweep = Effect.flatMap(this.#onSweep.wait, () => {
      if (this.#sweepsAll || unswept.length === 0) unswept = [...this.#byKey.keys()]
      const keys = unswept.splice(0, this.#sweepsAll ? Infinity : sweepSize)
      this.#sweepsAll = false
      if (this.#byKey.size > 0) this.#sweepLater()
      return inPages(keys, check)
    })
    return Effect.forkScoped(Effect.forever(sweep))
  }

  #sweepLater(): void {
    this.#onSweep.at(this.#clock.currentTimeMillisUnsafe() + pollInterval)
  }
}
