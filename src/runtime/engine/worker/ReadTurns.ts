import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"

interface Run {
  readonly unloaded: Deferred.Deferred<void>
}

/** So many runs load at once, and so many that are loaded read their messages. As many may be on their way out. */
const atOnce = 4

/** A run that takes longer than this to leave is not waited for. */
const patience = "1 second"

/** Keeps runs from reading into memory faster than evicted runs give memory back, which takes each of them a write. */
export class ReadTurns {
  /** A loaded run holds memory while it waits, so it does not queue behind those that are yet to load. */
  readonly #turns = { load: Semaphore.makeUnsafe(atOnce), messages: Semaphore.makeUnsafe(atOnce) }
  readonly #leaving = new Set<Run>()
  /** These cannot leave before their turn, so no turn waits for them. */
  readonly #queued = new Set<Run>()

  /** A run has been evicted to make room. */
  onEvicted(run: Run): void {
    this.#leaving.add(run)
  }

  onUnloaded(run: Run): void {
    this.#leaving.delete(run)
  }

  /** One turn covers all pages of a load, or every run in the queue would hold its first page. */
  inTurn<A>(run: Run, kind: "load" | "messages", reading: Effect.Effect<A>): Effect.Effect<A> {
    return Effect.suspend(() => {
      this.#queued.add(run)
      const whenThereIsRoom = Effect.flatMap(this.#awaitRoom, () => (this.#queued.delete(run), reading))
      return this.#turns[kind].withPermit(whenThereIsRoom)
    })
  }

  readonly #awaitRoom: Effect.Effect<void> = Effect.suspend(() => {
    const leaving = [...this.#leaving].filter((run) => !this.#queued.has(run))
    if (leaving.length < atOnce) return Effect.void
    return Effect.flatMap(Effect.timeoutOption(Deferred.await(leaving[0]!.unloaded), patience), () => {
      this.#leaving.delete(leaving[0]!)
      return this.#awaitRoom
    })
  })
}
