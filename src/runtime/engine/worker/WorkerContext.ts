import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import { heapLimit } from "../../../internal/heap.ts"
import type { WorkerInfo } from "../../contract/views.ts"
import type { WorkerSettings } from "../../contract/workerOptions.ts"
import { Executor } from "../../model/activity.ts"
import type { Registry } from "../../model/handler.ts"
import { localExecutor } from "../../supervisor/localExecutor.ts"
import { Journal } from "../client/Journal.ts"
import { Recovery } from "../client/Recovery.ts"
import type { Services } from "../client/services.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { Wakeup } from "../client/Wakeup.ts"
import { type Claim, Store } from "../store/Store.ts"
import { Horizon } from "./Horizon.ts"
import { Intake } from "./Intake.ts"
import { Lease } from "./Lease.ts"
import { LostCalls } from "./LostCalls.ts"
import { Slots } from "./Slots.ts"
import { Statistics } from "./Statistics.ts"
import { Trials } from "./Trials.ts"
import { ownNames } from "../../model/builtIn.ts"

/**
 * One worker's identity, lease, slots and fibers, which its attempts and runs share. They call one another at each step with
 * no fiber in between, so they find the engine's services here too.
 */
export class WorkerContext {
  readonly id: string
  readonly identity: string
  readonly store: Store
  readonly time: StoreTime["Service"]
  readonly journal: Journal["Service"]
  readonly recovery: Recovery["Service"]
  readonly settings: WorkerSettings
  readonly registry: Registry
  readonly startedAt: number
  /** The names of what it can claim. It claims the jobs of its activities too. */
  readonly handles: { readonly workflows: ReadonlyArray<string>; readonly activities: ReadonlyArray<string> }
  /** The services of its handlers, and the engine's. */
  readonly context: Context.Context<Services>
  readonly wakeups: Readonly<Record<"poll" | "collect" | "rescue" | "jobs" | "gauges", Wakeup>>
  readonly lease: Lease
  readonly slots: Slots
  readonly intake: Intake
  readonly statistics = new Statistics()
  readonly horizon = new Horizon()
  readonly trials = new Trials()
  readonly lostCalls = new LostCalls(() => this.lease.announce())
  /** How many bytes of stored JSON its loaded runs and its attempts may stand for. In memory they take several times that. */
  readonly budget = { runs: heapLimit() / 8, attempts: heapLimit() / 16 }
  /** The claims, attempts and writes that are under way. A shutdown waits for these. */
  readonly busy: FiberSet.FiberSet<void, never>
  isStopping = false
  #tokens = 0

  constructor(
    parts: Pick<WorkerContext, "settings" | "registry" | "busy">,
    services: Context.Context<Services>,
    onLeaseLost: () => void
  ) {
    const { busy, registry, settings } = parts
    this.store = Context.get(services, Store)
    this.time = Context.get(services, StoreTime)
    this.journal = Context.get(services, Journal)
    this.recovery = Context.get(services, Recovery)
    const { clock } = this.time
    this.settings = settings
    this.registry = registry
    this.handles = { workflows: [...registry.workflows.keys()], activities: [...registry.activities.keys()] }
    this.busy = busy
    this.startedAt = clock.currentTimeMillisUnsafe()
    this.id = this.time.nextKey()
    this.identity = settings.identity ?? `worker-${this.id.slice(-6)}`
    this.context = Context.add(services, Executor, localExecutor(registry, services))
    this.wakeups = {
      poll: new Wakeup(clock),
      collect: new Wakeup(clock),
      rescue: new Wakeup(clock),
      jobs: new Wakeup(clock),
      gauges: new Wakeup(clock)
    }
    this.slots = new Slots(settings, clock, this.wakeups.poll)
    this.intake = new Intake(this.handles.workflows, this.slots, () => this.wakeups.poll.now())
    this.lease = new Lease({
      time: this.time,
      worker: this.id,
      taskList: settings.taskList,
      length: settings.lease,
      info: () => this.info(),
      statistics: this.statistics,
      onLost: onLeaseLost,
      onGained: () => this.wakeups.poll.now()
    })
  }

  /** Whether it takes on new work: it has its lease, and is not shutting down. */
  get isOpen(): boolean {
    return !this.isStopping && this.lease.holds()
  }

  /** A claim with a fencing token that has never been used. */
  newClaim(): Claim {
    return { worker: this.id, token: `${this.id.slice(-12)}.${++this.#tokens}` }
  }

  /** Runs work that a shutdown waits for. */
  fork(effect: Effect.Effect<void, never, Services>): void {
    this.forkWith(effect, this.context)
  }

  forkWith<R>(effect: Effect.Effect<void, never, R>, context: Context.Context<R>): void {
    const fiber = Effect.runForkWith(context)(effect)
    if (fiber.pollUnsafe() === undefined) FiberSet.addUnsafe(this.busy, fiber)
  }

  info(): WorkerInfo {
    const { identity, lease, registry, settings, statistics, time } = this
    const now = time.now()
    return {
      identity,
      workflows: ownNames(registry.workflows),
      activities: ownNames(registry.activities),
      pollers: settings.pollers,
      slots: settings.concurrency,
      slotsInUse: statistics.running,
      ...(settings.ratePerSecond < Infinity && { ratePerSecond: settings.ratePerSecond }),
      ...(lease.stall && { stall: lease.stall }),
      ...(this.trials.current !== undefined && { onTrial: this.trials.current }),
      ...(this.lostCalls.count > 0 && { runsLostCall: true }),
      arrivals: statistics.arrivals.total(now),
      completions: statistics.completions.total(now)
    }
  }
}
