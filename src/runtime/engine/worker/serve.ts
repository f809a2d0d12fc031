import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { formatMillis, monotonicMillis } from "../../../internal/duration.ts"
import { interruptGrace } from "../../../policy/timeouts.ts"
import { catalogOf } from "../../contract/definitions.ts"
import type { WorkerSettings } from "../../contract/workerOptions.ts"
import { Executor } from "../../model/activity.ts"
import type { Registry } from "../../model/handler.ts"
import { localExecutor, withoutCallers } from "../../supervisor/localExecutor.ts"
import { Journal } from "../client/Journal.ts"
import { type LocalWorker, LocalWorkers } from "../client/LocalWorkers.ts"
import { Recovery } from "../client/Recovery.ts"
import type { Services } from "../client/services.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { Topics } from "../client/Topics.ts"
import { pollInterval } from "../store/notices.ts"
import { rankOf } from "../store/queues.ts"
import { Store } from "../store/Store.ts"
import { Attempts } from "./Attempts.ts"
import { Fibers } from "./Fibers.ts"
import { serveHooks } from "./hooks.ts"
import { Horizon } from "./Horizon.ts"
import { Intake } from "./Intake.ts"
import { Jobs } from "./Jobs.ts"
import { Lease } from "./Lease.ts"
import { makeOffers } from "./offers.ts"
import { Pauses } from "./Pauses.ts"
import { collect, poll } from "./poller.ts"
import { keepPurging } from "./retention.ts"
import { rescue } from "./rescuer.ts"
import { RunCache } from "./RunCache.ts"
import { Self } from "./Self.ts"
import { Slots } from "./Slots.ts"
import { keepGauges, Statistics } from "./Statistics.ts"
import { Trials } from "./Trials.ts"
import { Wakeups } from "./Wakeups.ts"

/** How long a stopping worker waits for a store that does not answer. */
const lastWrites = 3000

const layerParts = Jobs.layer.pipe(
  Layer.provideMerge(RunCache.layer),
  Layer.provideMerge(Layer.merge(Attempts.layer, Intake.layer)),
  Layer.provideMerge(Layer.merge(Lease.layer, Slots.layer)),
  Layer.provideMerge(Layer.mergeAll(Horizon.layer, Statistics.layer, Trials.layer))
)

/** Puts a worker together, and runs it until the Scope closes. */
export const serve = Effect.fnUntraced(function* (
  settings: WorkerSettings,
  registry: Registry,
  sweepIfDue: () => void
): Effect.fn.Return<void, never, Services | Scope.Scope> {
  const time = yield* StoreTime
  const services = withoutCallers(yield* Effect.context<Services>())
  // A worker's id holds the store's time at which it started.
  if (time.isStale) yield* (yield* Recovery).retryForever(time.measure)
  const fibers = Pauses.Service.use(({ inner }) =>
    Fibers.make(Context.add(services, Executor, localExecutor(registry, services, inner)))
  )
  const given = Layer.effect(Fibers.Service, fibers).pipe(
    Layer.provideMerge(Pauses.layer),
    Layer.provideMerge(Wakeups.layer),
    Layer.provideMerge(Layer.succeed(Self.Service, new Self(settings, registry, time)))
  )
  yield* Effect.provideContext(run(sweepIfDue), yield* Layer.build(Layer.fresh(Layer.provideMerge(layerParts, given))))
})

/**
 * Reads the pauses whenever they may have changed, and stores the worker's record, for which `TaskList.pause` waits.
 */
const followPauses = Effect.gen(function* () {
  const [lease, pauses, recovery, wakeups] = [
    yield* Lease.Service,
    yield* Pauses.Service,
    yield* Recovery,
    yield* Wakeups
  ]
  let announced: ReadonlyArray<string> = []
  while (true) {
    yield* wakeups.pauses.wait
    yield* recovery.retryForever(pauses.read)
    if (pauses.ids.every((id) => announced.includes(id))) continue
    announced = pauses.ids
    yield* lease.announce()
  }
})

/**
 * Returns an Effect that publishes the worker's definitions once per term. After a lapse of the lease, another process
 * may have removed them.
 */
const makePublisher = Effect.gen(function* () {
  const { lease, recovery, self, store, time } = yield* needs
  if (!store.shared || !store.saveCatalog) return Effect.void
  const { id: worker, registry, settings } = self
  const row = { worker, taskList: settings.taskList, publishedAt: time.now(), catalog: catalogOf(registry) }
  let publishedIn: number | undefined
  return Effect.suspend(() => {
    if (publishedIn === lease.term) return Effect.void
    publishedIn = lease.term
    return recovery.retryForever(Effect.suspend(() => store.saveCatalog!(row)))
  })
})

const needs = Effect.all({
  attempts: Attempts.Service,
  fibers: Fibers.Service,
  jobs: Jobs.Service,
  lease: Lease.Service,
  offer: makeOffers,
  pauses: Pauses.Service,
  recovery: Recovery,
  runs: RunCache.Service,
  self: Self.Service,
  slots: Slots.Service,
  statistics: Statistics.Service,
  store: Store,
  time: StoreTime,
  wakeups: Wakeups,
  workers: LocalWorkers
})

/** Takes the worker's lease, starts its loops, and stops them in order when the Scope closes. */
const run = Effect.fnUntraced(function* (sweepIfDue: () => void) {
  const parts = yield* needs
  const { attempts, fibers, jobs, lease, recovery, runs, self, slots, statistics, store, time, wakeups, workers } =
    parts
  const [{ id, settings }, { clock }] = [self, time]
  const { pollers, taskList } = settings
  let polledAt = monotonicMillis(clock)

  const local: LocalWorker = {
    ...wakeups,
    taskList,
    info: () => lease.info(),
    tallies: () => statistics.tallies,
    problem() {
      const silence = monotonicMillis(clock) - polledAt
      if (lease.isStopping) return "is shutting down"
      if (!lease.holds()) return "has lost its lease"
      return store.shared && silence > 3 * pollInterval
        ? `has not polled the store for ${formatMillis(silence)}`
        : undefined
    },
    expectTask: (dueAt, rank = rankOf({})) => (dueAt > time.now() ? wakeups.poll.at(dueAt) : slots.onQueued(rank)),
    collect: (key) => jobs.whenOrdinary(key, () => (runs.announce(key) ? wakeups.collect : wakeups.poll).now()),
    offer: parts.offer,
    readPauses: parts.pauses.read,
    unload: (key) => jobs.whenOrdinary(key, () => runs.unload(key))
  }

  yield* Effect.addFinalizer(() =>
    Effect.andThen(
      Effect.sync(() => workers.delete(id)),
      Effect.timeoutOption(Effect.interruptible(lease.giveUp()), lastWrites)
    )
  )
  yield* (yield* Topics).work.open
  yield* lease.keep()
  const publish = yield* makePublisher
  yield* publish
  yield* serveHooks
  workers.set(id, local)
  yield* recovery.retryForever((yield* Journal).submit({ _tag: "WakeParked", taskList, at: time.now() }))

  const pollWhenDue = Effect.gen(function* () {
    yield* wakeups.poll.wait
    yield* publish
    if (!lease.isOpen) return
    yield* Fiber.join(fibers.forkWith(poll, yield* Effect.context<Effect.Services<typeof poll>>()))
    polledAt = monotonicMillis(clock)
    wakeups.gauges.now()
    sweepIfDue()
  })
  for (let i = 0; i < pollers; i++) yield* Effect.forkScoped(Effect.forever(pollWhenDue))
  const collectIfOpen = () => (lease.isOpen ? Effect.map(collect, sweepIfDue) : Effect.void)
  yield* Effect.forkScoped(Effect.forever(Effect.flatMap(wakeups.collect.wait, collectIfOpen)))
  yield* Effect.forkScoped(Effect.forever(Effect.andThen(wakeups.rescue.wait, rescue)))
  yield* Effect.forkScoped(Effect.forever(Effect.map(wakeups.jobs.wait, () => jobs.sweep())))
  yield* Effect.forkScoped(followPauses)
  yield* Effect.forkScoped(keepGauges)
  yield* Effect.forkScoped(keepPurging)

  const awaitIdle = (millis: number): Effect.Effect<unknown> =>
    Effect.timeoutOption(Effect.interruptible(fibers.awaitEmpty), millis)
  yield* Effect.addFinalizer(
    Effect.fnUntraced(function* () {
      lease.isStopping = true
      yield* awaitIdle(settings.shutdownGrace)
      attempts.interruptAll()
      yield* awaitIdle(interruptGrace + lastWrites)
    })
  )
})
