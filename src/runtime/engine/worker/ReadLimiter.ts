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

/** With so many runs in the queue, further ones are better left in the store, where another worker may take them. */
const longQueue = 100

/** A run that takes longer than this to leave is not waited for. */
const evictionTimeout = "1 second"

/** Keeps runs from reading into memory faster than evicted runs give memory back, which takes each of them a write. */
export class ReadLimiter {
  /** So many runs load at once, and so many that are loaded read their messages. As many may be on their way out. */
  readonly #atOnce: number
  /** A loaded run holds memory while it waits, so it does not queue behind those that are yet to load. */
  readonly #permits: Record<Kind, Semaphore.Semaphore>
  readonly #leaving = new Set<Run>()
  /** These cannot leave before their turn, so no turn waits for them. */
  readonly #queued = new Set<Run>()
  readonly #leaverQueued = Latch.makeUnsafe()
  readonly #onCaughtUp: () => void

  /** `budget` is the bytes that loaded runs may stand for. A turn may hold two pages. */
  constructor(budget: number, onCaughtUp: () => void) {
    this.#atOnce = Num.clamp(Math.floor(budget / (2 * pageBytes)), { minimum: 2, maximum: 16 })
    this.#permits = { load: Semaphore.makeUnsafe(this.#atOnce), messages: Semaphore.makeUnsafe(this.#atOnce) }
    this.#onCaughtUp = onCaughtUp
  }

  get isBehind(): boolean {
    return this.#queued.size >= longQueue
  }

  /** A run has been evicted to make room. */
  onEvicted(run: Run): void {
    this.#leaving.add(run)
  }

  onUnloaded(run: Run): void {
    this.#leaving.delete(run)
  }

  /** One turn covers all pages of a load, or every run in the queue would hold its first page. */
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
