import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { formatMillis, monotonicMillis } from "../../../internal/duration.ts"
import { interruptGrace } from "../../../policy/timeouts.ts"
import type { WorkerInfo } from "../../contract/views.ts"
import type { WorkerSettings } from "../../contract/workerOptions.ts"
import { Executor } from "../../model/activity.ts"
import type { Registry } from "../../model/handler.ts"
import { localExecutor, withoutCallers } from "../../supervisor/localExecutor.ts"
import { type Backend, type LocalWorker, pollInterval } from "../client/Backend.ts"
import { Wakeup } from "../client/Wakeup.ts"
import { Attempts } from "./Attempts.ts"
import { Lease } from "./Lease.ts"
import { poll } from "./poller.ts"
import { rescue } from "./rescuer.ts"
import { RunCache } from "./RunCache.ts"
import { Slots } from "./Slots.ts"
import { keepGauges, Tallies } from "./statistics.ts"
import type { WorkerContext } from "./WorkerContext.ts"

/** How long a stopping worker waits for a store that does not answer. */
const lastWrites = 3000

/** Puts a worker together, and runs it until the Scope closes. */
export const serve = Effect.fnUntraced(function* (
  backend: Backend,
  settings: WorkerSettings,
  registry: Registry
): Effect.fn.Return<void, never, Scope.Scope> {
  const { clock, retry, submit } = backend
  const { concurrency, pollers, ratePerSecond, taskList } = settings
  const services = withoutCallers(yield* Effect.context<never>())
  const id = backend.nextKey()
  const identity = settings.identity ?? `worker-${id.slice(-6)}`
  const wakeups = { work: new Wakeup(clock), rescue: new Wakeup(clock), gauges: new Wakeup(clock) }
  const tallies = new Tallies()
  /** Claims, attempts and writes that are under way. A shutdown waits for these. */
  const busy = yield* FiberSet.make<void, never>()
  let stopping = false
  let tokens = 0
  let polledAt = monotonicMillis(clock)

  const info = (): WorkerInfo => ({
    identity,
    workflows: [...registry.workflows.keys()],
    activities: [...registry.activities.keys()],
    pollers,
    slots: concurrency,
    slotsInUse: attempts.running,
    ...(ratePerSecond < Infinity && { ratePerSecond }),
    ...(lease.stall && { stall: lease.stall }),
    arrivals: attempts.arrivals.total(clock.currentTimeMillisUnsafe()),
    completions: attempts.completions.total(clock.currentTimeMillisUnsafe())
  })
  const lease: Lease = new Lease(backend, {
    worker: id,
    taskList,
    length: settings.lease,
    info,
    tallies,
    onLapse: () => attempts.interruptAll(),
    onGain: () => wakeups.work.now()
  })
  const host: WorkerContext = {
    id,
    identity,
    backend,
    settings,
    registry,
    context: Context.add(services, Executor, localExecutor(registry, services)),
    lease,
    slots: new Slots(settings, clock, wakeups.work),
    tallies,
    newClaim: () => ({ worker: id, token: `${id.slice(-12)}.${++tokens}` }),
    isOpen: () => !stopping && lease.holds()
  }
  const attempts: Attempts = new Attempts(host, busy, (run, report) => runs.tell(run, report))
  const runs = new RunCache(host, busy, attempts)
  const local: LocalWorker = {
    ...wakeups,
    taskList,
    info,
    tallies: () => tallies.all,
    problem() {
      const silence = monotonicMillis(clock) - polledAt
      if (stopping) return "is shutting down"
      if (!lease.holds()) return "has lost its lease"
      return backend.store.shared && silence > 3 * pollInterval
        ? `has not polled the store for ${formatMillis(silence)}`
        : undefined
    },
    offer: (workflow) =>
      host.isOpen() && registry.workflows.has(workflow)
        ? { claim: host.newClaim(), dueAgainAt: clock.currentTimeMillisUnsafe() + settings.lease }
        : undefined,
    adopt: ({ event, message, run }, token) =>
      runs.has(run.key) ||
      runs.deliver({ run, token, events: 1, read: 0, messages: message === null ? [] : [message] }, event),
    forget: (key) => runs.forget(key)
  }

  yield* Effect.addFinalizer(() =>
    Effect.andThen(
      Effect.sync(() => backend.workers.delete(id)),
      Effect.timeoutOption(Effect.interruptible(lease.giveUp()), lastWrites)
    )
  )
  yield* lease.keep()
  backend.workers.set(id, local)
  yield* retry.retryForever(submit({ _tag: "WakeParked", taskList, at: clock.currentTimeMillisUnsafe() }))

  const pollWhenDue = Effect.gen(function* () {
    yield* wakeups.work.wait
    if (!host.isOpen()) return
    yield* Fiber.join(yield* FiberSet.run(busy, poll(host, wakeups.work, runs, attempts)))
    polledAt = monotonicMillis(clock)
    wakeups.gauges.now()
  })
  for (let i = 0; i < pollers; i++) yield* Effect.forkScoped(Effect.forever(pollWhenDue))
  yield* Effect.forkScoped(Effect.forever(Effect.andThen(wakeups.rescue.wait, rescue(host, wakeups.rescue, attempts))))
  yield* Effect.forkScoped(keepGauges(host, wakeups.gauges, attempts))

  const settle = (millis: number): Effect.Effect<unknown> =>
    Effect.timeoutOption(Effect.interruptible(FiberSet.awaitEmpty(busy)), millis)
  yield* Effect.addFinalizer(
    Effect.fnUntraced(function* () {
      stopping = true
      yield* settle(settings.shutdownGrace)
      attempts.interruptAll()
      yield* settle(interruptGrace + lastWrites)
    })
  )
})
