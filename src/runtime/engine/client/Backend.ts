import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { uniqueId } from "../../../internal/ids.ts"
import type { Tally, WorkerInfo } from "../../contract/views.ts"
import type { Claim, Store } from "../store/Store.ts"
import type { CreateRun, Write } from "../store/writes.ts"
import { makeJournal, type Submit } from "./journal.ts"
import { Recovery } from "./Recovery.ts"
import { StoreTime } from "./StoreTime.ts"
import { Waiters } from "./Waiters.ts"
import { Wakeup } from "./Wakeup.ts"

/** A worker in this process, which is woken directly and not through the store. */
export interface LocalWorker {
  readonly taskList: string
  /** Wakes its pollers. */
  readonly poll: Wakeup
  /** Wakes its rescuer, which looks for what is overdue or cancelled. */
  readonly rescue: Wakeup
  readonly info: () => WorkerInfo
  readonly tallies: () => ReadonlyArray<Tally>
  /** What keeps it from taking work, if anything does. */
  readonly problem: () => string | undefined
  /** A claim for a new run of this workflow, if the worker can run it. */
  readonly offer: (workflow: string) => { readonly claim: Claim; readonly dueAgainAt: number } | undefined
  readonly adopt: (created: CreateRun, token: string) => void
  /** Unloads a run that was terminated or has timed out. */
  readonly unload: (key: string) => void
}

/** One process's connection to a store, shared by its clients and workers. */
export interface Backend {
  readonly store: Store
  readonly time: StoreTime
  /** Tells the store's time. Every time that is stored, or compared with a stored one, comes from it. */
  readonly clock: Clock.Clock
  readonly recovery: Recovery
  readonly submit: Submit
  readonly waiters: Waiters
  /** By worker id. */
  readonly workers: Map<string, LocalWorker>
  /** Makes the key of a run or a worker. Each sorts after the one before. */
  readonly nextKey: () => string
  /** Waits until the engine's Layer closes. */
  readonly closed: Effect.Effect<void>
}

/** How often a shared store is read when nothing signals a change. A lease, for one, ends without a write. */
export const pollInterval = 1000

/** The least time between two passes of the rescuer that other processes' writes set off. */
const rescueDelay = 100

/** Wakes the workers and waiters in this process that an accepted write concerns. */
const wakeAffected = (workers: Backend["workers"], waiters: Waiters, write: Write): void => {
  for (const [id, worker] of workers) {
    const { rescue, taskList, poll } = worker
    switch (write._tag) {
      case "CreateRun":
        rescue.at(write.run.deadline)
        if (write.run.taskList === taskList) poll.at(write.message === null ? write.wakeAt : -Infinity)
        if (write.claim?.worker === id) worker.adopt(write, write.claim.token)
        break
      case "AdvanceRun":
        poll.at(write.release || write.outbox.length + write.hastenTasks.length > 0 ? write.at : write.wakeAt)
        if (write.cancelTasks.length > 0 || (write.ending?.status ?? "succeeded") !== "succeeded") rescue.now()
        for (const task of write.hastenTasks) rescue.at(task.deadline)
        for (const task of write.addTasks) {
          if (task.claim !== null) continue
          rescue.at(task.pin === null ? task.deadline : write.at)
          if (task.taskList === taskList) poll.at(task.dueAt)
        }
        break
      case "EndRun":
        rescue.now()
        poll.now()
        worker.unload(write.key)
        break
      case "ReopenRun":
        for (const { deadline } of [write, ...write.descendants]) rescue.at(deadline)
        poll.now()
        break
      case "PurgeRun":
        if (write.parent !== null) poll.now()
        break
      case "SaveWorker":
        if (write.lease === 0) for (const wakeup of [poll, rescue]) wakeup.now()
        break
      case "Post":
      case "EndTask":
      case "WakeParked":
        poll.now()
    }
  }
  if ("ending" in write && write.ending !== null) waiters.ended(write.key, write.ending.outcome)
  if ("parked" in write && write.parked !== null) waiters.parked(write.key, write.parked)
}

/** Connects this process to a store for the life of the Scope. */
export const makeBackend = Effect.fnUntraced(function* (store: Store): Effect.fn.Return<Backend, never, Scope.Scope> {
  const time = new StoreTime(store, yield* Clock.Clock)
  const { clock } = time
  const context = Context.add(yield* Effect.context<never>(), Clock.Clock, clock)
  const recovery = new Recovery(store)
  const waiters = new Waiters()
  const workers: Backend["workers"] = new Map()
  const closed = Latch.makeUnsafe()
  const submit = yield* makeJournal(store, (write, accepted) => {
    recovery.answered()
    if (accepted) wakeAffected(workers, waiters, write)
  })
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      recovery.close()
      waiters.close()
      closed.openUnsafe()
    })
  )
  let rank = 0

  if (store.shared) {
    const changed = new Wakeup(clock)
    yield* store.watch(() => {
      changed.now()
      for (const { rescue, poll } of workers.values()) {
        poll.now()
        rescue.at(clock.currentTimeMillisUnsafe() + rescueDelay)
      }
    })
    const checkWaiters = Effect.gen(function* () {
      yield* changed.wait
      yield* waiters.check((keys) => recovery.retryForever(store.runsByKey(keys)))
      changed.at(clock.currentTimeMillisUnsafe() + pollInterval)
    })
    yield* Effect.forkScoped(Effect.forever(checkWaiters))
  }

  const nextKey = (): string => uniqueId(context, rank++)
  return { store, time, clock, recovery, submit, waiters, workers, closed: closed.await, nextKey }
})
