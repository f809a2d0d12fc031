import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { formatMillis, monotonicMillis } from "../../../internal/duration.ts"
import type { WorkerInfo } from "../../contract/views.ts"
import { ownNames } from "../../model/builtIn.ts"
import { servedOn } from "../../model/hook.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { Journal } from "../client/Journal.ts"
import { Recovery } from "../client/Recovery.ts"
import type { Unreported } from "../../supervisor/LiveAttempt.ts"
import type { Services } from "../client/services.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { pollInterval } from "../store/notices.ts"
import { Store } from "../store/Store.ts"
import { Pauses } from "./Pauses.ts"
import { Self } from "./Self.ts"
import { Statistics } from "./Statistics.ts"
import { Trials } from "./Trials.ts"
import { Wakeups } from "./Wakeups.ts"

/** A worker trusts its lease for this share of its length, so that it stops before other workers may take over. */
const trustedShare = 0.9

const needs = Effect.all({
  pauses: Pauses.Service,
  self: Self.Service,
  statistics: Statistics.Service,
  time: StoreTime,
  trials: Trials.Service,
  wakeups: Wakeups
})

/** The single lease under which a worker holds all its runs and tasks. It is timed on the monotonic clock. */
export class Lease {
  static readonly Service = Context.Service<Lease>("effect-pulse/worker/Lease")
  static readonly layer = Layer.effect(
    Lease.Service,
    Effect.map(needs, (parts) => new Lease(parts))
  )
  /** Goes up each time that the lease is gained. Work that was claimed in an earlier term may have been taken over. */
  term = 0
  /** The last time that a blocked event loop held up a renewal. */
  #stall: WorkerInfo["stall"]
  /** Whether the worker runs a call that has lost a worker before. */
  runsLostCall = false
  readonly unreported: Unreported = new Set()
  isStopping = false
  /** Is called when the lease is lost. */
  onLost: () => void = constVoid
  readonly #parts: Effect.Success<typeof needs>
  readonly #length: number
  readonly #gained = Latch.makeUnsafe()
  #trustedUntil = -Infinity
  #gainedAt = -Infinity
  #watched = false

  constructor(parts: Effect.Success<typeof needs>) {
    this.#parts = parts
    this.#length = parts.self.settings.lease
  }

  /** Whether the worker takes new work: it has its lease, and is not shutting down. */
  get isOpen(): boolean {
    return !this.isStopping && this.holds()
  }

  /** The worker's record, which is stored with each renewal. */
  info(): WorkerInfo {
    const { pauses, self, statistics, time, trials } = this.#parts
    const [{ identity, registry, settings }, now] = [self, time.now()]
    return {
      identity,
      workflows: ownNames(registry.workflows),
      activities: ownNames(registry.activities),
      ...(registry.hooks.size > 0 && { hooks: servedOn(settings.taskList, registry.hooks).map(({ name }) => name) }),
      pollers: settings.pollers,
      slots: settings.concurrency,
      slotsInUse: statistics.running,
      ...(settings.ratePerSecond < Infinity && { ratePerSecond: settings.ratePerSecond }),
      ...(this.#stall && { stall: this.#stall }),
      ...(trials.current !== undefined && { onTrial: trials.current }),
      ...(this.runsLostCall && { runsLostCall: true }),
      ...(this.unreported.size > 0 && { unreported: [...new Set(Array.from(this.unreported, ({ run }) => run))] }),
      ...(pauses.ids.length > 0 && { pauses: pauses.ids }),
      arrivals: statistics.arrivals.total(now),
      completions: statistics.completions.total(now)
    }
  }

  /** Whether the lease holds, and has held without a break since `term`. */
  holds(term = this.term): boolean {
    return term === this.term && this.#now() < this.#trustedUntil
  }

  /**
   * Whether this worker may end other workers' tasks. After an outage of the store or a step of a clock, the other
   * workers first get half a lease to renew their leases.
   */
  get mayRescueOthers(): boolean {
    const upsetAt = Math.max(this.term === 1 ? -Infinity : this.#gainedAt, this.#parts.time.steppedAt)
    return this.holds() && this.#now() - upsetAt >= this.#length / 2
  }

  /**
   * Takes the lease, and renews it and the store's time until the Scope closes. On an unshared store it never expires.
   */
  keep(): Effect.Effect<void, never, Services | Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      const [{ time }, length, recovery] = [this.#parts, this.#length, yield* Recovery]
      if (!(yield* Store).shared) return yield* recovery.retryForever(this.#renew(null))
      const renew = recovery.retryForever(this.#renew(length))
      const syncClock = Effect.suspend(() => (time.isStale ? recovery.retryForever(time.measure) : Effect.void))
      yield* syncClock
      yield* renew
      yield* Effect.forkScoped(Effect.forever(Effect.delay(syncClock, pollInterval)))
      yield* Effect.forkScoped(Effect.forever(Effect.andThen(this.#rest(), renew)))
      yield* Effect.forkScoped(Effect.forever(this.#watch()))
    })
  }

  /** Stores the worker's record now, without waiting for the next renewal. */
  announce(): Effect.Effect<void, never, Services> {
    return Store.use(({ shared }) => this.#savePersistently(shared ? this.#length : null))
  }

  /** Ends the lease, so that other workers need not wait for it to expire. */
  giveUp(): Effect.Effect<void, never, Services> {
    return this.#savePersistently(0)
  }

  #savePersistently(lease: number | null): Effect.Effect<void, never, Services> {
    return Recovery.use((recovery) => recovery.retryForever(this.#save(lease)))
  }

  #now(): number {
    return monotonicMillis(this.#parts.time.clock)
  }

  #rest(): Effect.Effect<void> {
    const rest = this.#length / 3
    return Effect.map(Effect.timed(Effect.sleep(rest)), ([took]) => {
      const millis = Math.round(Duration.toMillis(took) - rest)
      if (millis >= rest) this.#stall = { millis, endedAt: this.#parts.time.now() }
    })
  }

  #save(lease: number | null): Effect.Effect<void, StoreError, Journal> {
    const { self, statistics } = this.#parts
    return Journal.use(({ submit }) =>
      submit({
        _tag: "SaveWorker",
        id: self.id,
        taskList: self.settings.taskList,
        lease,
        info: JSON.stringify(this.info()),
        tallies: statistics.takeUnsaved()
      })
    )
  }

  #renew(length: number | null): Effect.Effect<void, StoreError, Journal> {
    return Effect.gen({ self: this }, function* () {
      const sentAt = this.#now()
      yield* this.#save(length)
      yield* this.#noticeLoss()
      // `TaskList.pause` does not wait for a worker without a lease, so such a worker reads the pauses before it starts
      // work. A worker with a lease reads them in the background, in case it has missed a notice.
      if (this.#watched) this.#parts.wakeups.pauses.now()
      else yield* this.#parts.pauses.read
      this.#trustedUntil = sentAt + (length ?? Infinity) * trustedShare
      if (this.#watched || !this.holds()) return
      this.#watched = true
      this.#gainedAt = this.#now()
      this.term++
      this.#gained.openUnsafe()
      this.#parts.wakeups.poll.now()
    })
  }

  #watch(): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      yield* this.#gained.await
      yield* Effect.sleep(Math.ceil(this.#trustedUntil - this.#now()))
      yield* this.#noticeLoss()
    })
  }

  #noticeLoss(): Effect.Effect<void> {
    if (!this.#watched || this.holds()) return Effect.void
    this.#watched = false
    this.#gained.closeUnsafe()
    this.onLost()
    return Effect.logWarning(
      `Worker "${this.#parts.self.identity}" could not renew its lease of ${formatMillis(this.#length)}, ` +
        "so it hands its attempts back. It carries on once it reaches the store."
    )
  }
}
