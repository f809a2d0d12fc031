import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { formatMillis } from "../../policy/internal/duration.ts"
import { interruptGrace } from "../../policy/internal/timeouts.ts"
import type { Registry } from "../definition/handler.ts"
import { Alarm } from "../engine/Alarm.ts"
import { type Backend, type LocalWorker, pollInterval } from "../engine/backend.ts"
import type { WorkerSettings } from "../engine/service.ts"
import type { WorkerInfo } from "../engine/views.ts"
import { monotonicMillis } from "../supervisor/attempt.ts"
import { Executor, localExecutor, withoutCallers } from "../supervisor/executor.ts"
import { Attempts } from "./Attempts.ts"
import { keepGauges } from "./gauges.ts"
import type { Host } from "./Host.ts"
import { Lease } from "./Lease.ts"
import { poll } from "./poller.ts"
import { RunCache } from "./RunCache.ts"
import { Slots } from "./Slots.ts"
import { sweep } from "./sweeper.ts"
import { Tallies } from "./Tallies.ts"

/** How long a stopping worker waits for a store that does not answer. */
const lastWrites = 3000

/** Puts a worker together, and runs it until the Scope closes. */
export const serve = Effect.fnUntraced(function* (
  backend: Backend,
  settings: WorkerSettings,
  registry: Registry
): Effect.fn.Return<void, never, Scope.Scope> {
  const { clock, recovery, submit } = backend
  const { concurrency, pollers, ratePerSecond, taskList } = settings
  const services = withoutCallers(yield* Effect.context<never>())
  const id = backend.nextKey()
  const identity = settings.identity ?? `worker-${id.slice(-6)}`
  const alarms = { work: new Alarm(clock), sweep: new Alarm(clock), gauges: new Alarm(clock) }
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
    onGain: () => alarms.work.ring()
  })
  const host: Host = {
    id,
    identity,
    backend,
    settings,
    registry,
    context: Context.add(services, Executor, localExecutor(registry, services)),
    lease,
    slots: new Slots(settings, clock, alarms.work),
    tallies,
    newHold: () => ({ worker: id, token: `${id.slice(-12)}.${++tokens}` }),
    isOpen: () => !stopping && lease.holds()
  }
  const attempts: Attempts = new Attempts(host, busy, (run, report) => runs.tell(run, report))
  const runs = new RunCache(host, busy, attempts)
  const local: LocalWorker = {
    ...alarms,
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
        ? { hold: host.newHold(), dueAgainAt: clock.currentTimeMillisUnsafe() + settings.lease }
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
  yield* recovery.insist(submit({ _tag: "WakeParked", taskList, at: clock.currentTimeMillisUnsafe() }))

  const pollWhenDue = Effect.gen(function* () {
    yield* alarms.work.wait
    if (!host.isOpen()) return
    yield* Fiber.join(yield* FiberSet.run(busy, poll(host, alarms.work, runs, attempts)))
    polledAt = monotonicMillis(clock)
    alarms.gauges.ring()
  })
  for (let i = 0; i < pollers; i++) yield* Effect.forkScoped(Effect.forever(pollWhenDue))
  yield* Effect.forkScoped(Effect.forever(Effect.andThen(alarms.sweep.wait, sweep(host, alarms.sweep, attempts))))
  yield* Effect.forkScoped(keepGauges(host, alarms.gauges, attempts))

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
