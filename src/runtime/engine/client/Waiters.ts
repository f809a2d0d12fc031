import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"

/** Called when a run that someone waits for is parked. `TestEngine` fails its test through this. */
export const OnParked = Context.Reference<(id: string, reason: string) => Effect.Effect<void>>(
  "effect-pulse/OnParked",
  {
    defaultValue: () => (id, reason) => Effect.logWarning(`Run "${id}" is parked, so waiting for it goes on. ${reason}`)
  }
)

/** Gives the stored outcome of a run. Run it only once the run is stored: from then on, a missing run is a purged one. */
export type AwaitOutcome = Effect.Effect<string, WorkflowError>

interface Waiter {
  readonly id: string
  readonly outcome: Deferred.Deferred<string, WorkflowError>
  readonly onParked: (reason: string) => void
  parked: string | undefined
  isStored: boolean
}

const failAsPurged = ({ id, outcome }: Waiter): void =>
  void Deferred.doneUnsafe(outcome, Effect.fail(new WorkflowError({ id, reason: { _tag: "NotFound" } })))

/** How many runs are read at a time. */
const pageSize = 200

/** So many of the latest runs are on every page, so that a short wait does not queue behind many long ones. */
const mostRecent = 20

/** The fibers in this process that wait for a run to end, by the run's key. */
export class Waiters {
  readonly #byKey = new Map<string, Set<Waiter>>()
  readonly #recent = new Set<string>()
  #isClosed = false

  /** Listens while `use` runs. */
  listen<A, E>(id: string, key: string, use: (stored: AwaitOutcome) => Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.withFiber((fiber) => {
      const onParked = (reason: string): void =>
        void Effect.runForkWith(fiber.context)(fiber.getRef(OnParked)(id, reason))
      const waiter: Waiter = { id, outcome: Deferred.makeUnsafe(), onParked, parked: undefined, isStored: false }
      const waiters = (this.#byKey.get(key) ?? this.#byKey.set(key, new Set()).get(key)!).add(waiter)
      if (this.#recent.add(key).size > mostRecent) this.#recent.delete(this.#recent.values().next().value!)
      const stored = Effect.suspend(() => {
        waiter.isStored = true
        if (this.#isClosed) Deferred.doneUnsafe(waiter.outcome, Effect.interrupt)
        return Deferred.await(waiter.outcome)
      })
      const leave = Effect.sync(() => waiters.delete(waiter) && waiters.size === 0 && this.#byKey.delete(key))
      return Effect.ensuring(use(stored), leave)
    })
  }

  ended(key: string, outcome: string): void {
    for (const waiter of this.#byKey.get(key) ?? []) Deferred.doneUnsafe(waiter.outcome, Effect.succeed(outcome))
  }

  parked(key: string, reason: string): void {
    for (const waiter of this.#byKey.get(key) ?? []) {
      if (waiter.parked !== reason) waiter.onParked((waiter.parked = reason))
    }
  }

  /** Tells a run's waiters if its row says that it has ended or is parked. */
  notify({ detail, endedAt, key }: RunRow): void {
    if (detail === null) return
    if (endedAt === null) this.parked(key, detail)
    else this.ended(key, detail)
  }

  /** Interrupts every wait, now and from now on. */
  close(): void {
    this.#isClosed = true
    for (const key of this.#byKey.keys())
      for (const { outcome } of this.#storedOf(key)) Deferred.doneUnsafe(outcome, Effect.interrupt)
  }

  /**
   * Reads each run that is waited for. It rests for a millisecond per ten runs, so however often it is called, and
   * however many wait, it puts no more than a fixed load on the store.
   */
  check(read: (keys: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<RunRow>>): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      const all = [...this.#byKey.keys()]
      for (let from = 0; from < all.length; from += pageSize) {
        const page = new Set([...all.slice(from, from + pageSize), ...this.#recent])
        const keys = [...page].filter((key) => this.#byKey.has(key))
        if (keys.length === 0) continue
        const expected = keys.map((key) => [key, this.#storedOf(key)] as const)
        for (const run of yield* read(keys)) if (page.delete(run.key)) this.notify(run)
        for (const [key, waiters] of expected) if (page.has(key)) waiters.forEach(failAsPurged)
        if (keys.length >= 10) yield* Effect.sleep(Math.floor(keys.length / 10))
      }
    })
  }

  #storedOf(key: string): Array<Waiter> {
    return [...(this.#byKey.get(key) ?? [])].filter((waiter) => waiter.isStored)
  }
}
