// Wakes the workers and watchers in this process that a commit concerns, whichever process made the commit.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Notice } from "../store/notices.ts"
import { Store } from "../store/Store.ts"
import { type LocalWorker, LocalWorkers } from "./LocalWorkers.ts"
import { StoreTime } from "./StoreTime.ts"
import { Topics } from "./Topics.ts"
import { Watchers } from "./Watchers.ts"

/**
 * Another process's commit wakes a rescuer after this delay. That process may have a rescuer, and many commits share a
 * pass.
 */
const rescueDelay = 100

/** A message wakes its run's owner at once. Other workers poll after this delay, in case the owner is gone. */
const ownerMayBeGone = 100

/**
 * The earliest times at which a worker acts in place of another: to rescue overdue work, and to claim a run with a new
 * message.
 */
interface StepIn {
  readonly rescueFrom: number
  readonly pollAt: number
}

const wakeWorker = (id: string, worker: LocalWorker, notice: Notice, { pollAt, rescueFrom }: StepIn): void => {
  if ("taskList" in notice && (notice.taskList ?? worker.taskList) !== worker.taskList) return
  switch (notice._tag) {
    case "RunQueued":
      return worker.poll.at(notice.at)
    case "TaskQueued":
      return worker.expectTask(notice.at, notice.rank)
    case "Posted":
      return notice.owner === id ? worker.collect(notice.key) : worker.poll.at(pollAt)
    case "Disowned":
      return notice.owner === id ? worker.unload(notice.key) : undefined
    case "Overdue":
      return worker.rescue.at(Math.max(notice.at, rescueFrom))
    case "Kept":
      return worker.purge.at(notice.at)
    case "Unknown":
      worker.pauses.now()
      worker.poll.now()
      return worker.rescue.at(rescueFrom)
  }
}

/** Passes each of the store's notices to the workers and watchers that it concerns. */
export const layerWaking: Layer.Layer<never, never, Store | StoreTime | Topics | Watchers | LocalWorkers> =
  Layer.effectDiscard(
    Effect.gen(function* () {
      const [store, time, topics] = [yield* Store, yield* StoreTime, yield* Topics]
      const [watchers, workers] = [yield* Watchers, yield* LocalWorkers]
      const wake = (notice: Notice, isOwn: boolean): void => {
        if (notice._tag === "Settled") return watchers.settle(notice.key, notice.outcome)
        if (notice._tag === "Published") return watchers.wake(notice.key, `entry ${notice.name}`)
        if (notice._tag === "Advanced") return watchers.wake(notice.key, "events")
        if (notice._tag === "Fed") return watchers.wake(notice.key, "feed")
        if (notice._tag === "Unknown") watchers.sweepAll()
        const now = time.now()
        // On a store that is not shared, an owner that is not in this process is gone.
        const isOwnerGone = notice._tag === "Posted" && !store.shared && !workers.has(notice.owner)
        const stepIn = { rescueFrom: isOwn ? now : now + rescueDelay, pollAt: isOwnerGone ? now : now + ownerMayBeGone }
        for (const [id, worker] of workers) wakeWorker(id, worker, notice, stepIn)
      }
      yield* store.watch(
        (notices, isOwn = false) => notices.forEach((notice) => wake(notice, isOwn)),
        (topic) => topics[topic].await
      )
    })
  )
