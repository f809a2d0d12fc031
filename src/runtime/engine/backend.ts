import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { uniqueId } from "../definition/ids.ts"
import type { Hold, RunRow, Store } from "../store/Store.ts"
import type { CreateRun, Write } from "../store/writes.ts"
import { Alarm } from "./Alarm.ts"
import { makeJournal, type Submit } from "./journal.ts"
import { Recovery } from "./Recovery.ts"
import type { Tally, WorkerInfo } from "./views.ts"
import { Waiters } from "./Waiters.ts"

/** A worker in this process, which is woken directly and not through the store. */
export interface LocalWorker {
  readonly taskList: string
  /** Makes it claim. */
  readonly work: Alarm
  /** Makes it look for what is overdue or cancelled. */
  readonly sweep: Alarm
  readonly info: () => WorkerInfo
  readonly tallies: () => ReadonlyArray<Tally>
  /** What keeps it from taking work, if anything does. */
  readonly problem: () => string | undefined
  /** Its terms for holding a new run from the start, if it can. */
  readonly offer: (workflow: string) => { readonly hold: Hold; readonly dueAgainAt: number } | undefined
  readonly adopt: (created: CreateRun, token: string) => void
  /** Someone other than its owner has ended this run. */
  readonly forget: (key: string) => void
}

/** One process's way to a store, shared by its clients and workers. */
export interface Backend {
  readonly store: Store
  readonly clock: Clock.Clock
  readonly recovery: Recovery
  readonly submit: Submit
  readonly waiters: Waiters
  /** By worker id. */
  readonly workers: Map<string, LocalWorker>
  /** Each key sorts after the one before. */
  readonly nextKey: () => string
  /** Tells waiters what a row says. */
  readonly notice: (run: RunRow) => void
}

/** How often a shared store is read when nothing signals a change. A lease, for one, ends without a write. */
export const pollInterval = 1000

/** The least time between two sweeps that other processes' writes set off. */
const sweepDelay = 100

/** Wakes whoever an accepted write concerns. */
const announce = (workers: Backend["workers"], waiters: Waiters, write: Write): void => {
  for (const [id, worker] of workers) {
    const { sweep, taskList, work } = worker
    switch (write._tag) {
      case "CreateRun":
        sweep.ring(write.run.deadline)
        if (write.run.taskList === taskList) work.ring(write.message === null ? write.wakeAt : -Infinity)
        if (write.hold?.worker === id) worker.adopt(write, write.hold.token)
        break
      case "AdvanceRun":
        work.ring(write.release || write.letters.length + write.hastenTasks.length > 0 ? write.at : write.wakeAt)
        if (write.cancelTasks.length > 0 || (write.ending?.status ?? "succeeded") !== "succeeded") sweep.ring()
        for (const task of write.hastenTasks) sweep.ring(task.deadline)
        for (const task of write.addTasks) {
          if (task.hold !== null) continue
          sweep.ring(task.pin === null ? task.deadline : write.at)
          if (task.taskList === taskList) work.ring(task.dueAt)
        }
        break
      case "EndRun":
        sweep.ring()
        work.ring()
        worker.forget(write.key)
        break
      case "ReopenRun":
        for (const { deadline } of [write, ...write.descendants]) sweep.ring(deadline)
        work.ring()
        break
      case "PurgeRun":
        if (write.parent !== null) work.ring()
        break
      case "SaveWorker":
        if (write.lease === 0) for (const alarm of [work, sweep]) alarm.ring()
        break
      case "Post":
      case "EndTask":
      case "WakeParked":
        work.ring()
    }
  }
  if ("ending" in write && write.ending !== null) waiters.ended(write.key, write.ending.outcome)
  if ("parked" in write && write.parked !== null) waiters.parked(write.key, write.parked)
}

/** Connects this process to a store for the life of the Scope. */
export const makeBackend = Effect.fnUntraced(function* (store: Store): Effect.fn.Return<Backend, never, Scope.Scope> {
  const context = yield* Effect.context<never>()
  const clock = Context.get(context, Clock.Clock)
  const recovery = new Recovery()
  const waiters = new Waiters()
  const workers: Backend["workers"] = new Map()
  const submit = yield* makeJournal(store, (write) => announce(workers, waiters, write))
  let rank = 0

  const notice = ({ detail, endedAt, key }: RunRow): void => {
    if (detail === null) return
    if (endedAt === null) waiters.parked(key, detail)
    else waiters.ended(key, detail)
  }

  if (store.shared) {
    const changed = new Alarm(clock)
    yield* store.watch(() => {
      changed.ring()
      for (const { sweep, work } of workers.values()) {
        work.ring()
        sweep.ring(clock.currentTimeMillisUnsafe() + sweepDelay)
      }
    })
    const checkWaiters = Effect.gen(function* () {
      yield* changed.wait
      const { keys } = waiters
      if (keys.length > 0) for (const run of yield* recovery.insist(store.runsByKey(keys))) notice(run)
      changed.ring(clock.currentTimeMillisUnsafe() + pollInterval)
    })
    yield* Effect.forkScoped(Effect.forever(checkWaiters))
  }

  return { store, clock, recovery, submit, waiters, workers, notice, nextKey: () => uniqueId(context, rank++) }
})
