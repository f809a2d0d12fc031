import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Num from "effect/Number"
import * as Semaphore from "effect/Semaphore"
import { pageBytes } from "../store/Store.ts"

type Kind = "load" | "messages"

interface Run {
  readonly unloaded: Deferred.Deferred<void>
}

/** With this many runs waiting to read, the worker leaves further runs in the store for other workers. */
const longQueue = 100

/** A read waits no longer than this for an evicted run to be unloaded. */
const evictionTimeout = "1 second"

/** Keeps runs from reading into memory faster than evicted runs free memory, since each eviction needs a write. */
export class ReadLimiter {
  /** The number of permits of each kind. Reads also wait while this many evicted runs are still loaded. */
  readonly #atOnce: number
  /** A loaded run holds memory while it waits, so its reads do not queue behind runs that have yet to load. */
  readonly #permits: Record<Kind, Semaphore.Semaphore>
  readonly #leaving = new Set<Run>()
  /** The runs that wait to read. They cannot be unloaded before their read, so no other read waits for them. */
  readonly #queued = new Set<Run>()
  readonly #leaverQueued = Latch.makeUnsafe()
  readonly #onCaughtUp: () => void

  /** `budget` is the stored size that all loaded runs may have. A permit's holder may have two pages in memory. */
  constructor(budget: number, onCaughtUp: () => void) {
    this.#atOnce = Num.clamp(Math.floor(budget / (2 * pageBytes)), { minimum: 2, maximum: 16 })
    this.#permits = { load: Semaphore.makeUnsafe(this.#atOnce), messages: Semaphore.makeUnsafe(this.#atOnce) }
    this.#onCaughtUp = onCaughtUp
  }

  get isBehind(): boolean {
    return this.#queued.size >= longQueue
  }

  /** Records that a run has been evicted to free memory. */
  onEvicted(run: Run): void {
    this.#leaving.add(run)
  }

  onUnloaded(run: Run): void {
    this.#leaving.delete(run)
  }

  /** One permit covers all pages of a load. Otherwise every waiting run would hold its first page in memory. */
  withPermit<A>(run: Run, kind: Kind, reading: Effect.Effect<A>): Effect.Effect<A> {
    return Effect.suspend(() => {
      this.#queued.add(run)
      const whenMemoryIsFree = Effect.flatMap(this.#awaitMemory, () => {
        const wasBehind = this.isBehind
        this.#queued.delete(run)
        if (wasBehind && !this.isBehind) this.#onCaughtUp()
        return reading
      })
      const permitted = this.#permits[kind].withPermit(whenMemoryIsFree)
      return this.#leaving.has(run) ? Effect.andThen(this.#leaverQueued.release, permitted) : permitted
    })
  }

  readonly #awaitMemory: Effect.Effect<void> = Effect.suspend(() => {
    const leaving = [...this.#leaving].filter((run) => !this.#queued.has(run))
    if (leaving.length < this.#atOnce) return Effect.void
    const oldestGone = Effect.map(Effect.timeoutOption(Deferred.await(leaving[0]!.unloaded), evictionTimeout), () =>
      this.#leaving.delete(leaving[0]!)
    )
    return Effect.andThen(Effect.raceFirst(oldestGone, this.#leaverQueued.await), this.#awaitMemory)
  })
}
