import * as Effect from "effect/Effect"
import { persistently } from "../client/calls.ts"
import { Recovery } from "../client/Recovery.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { pageBytes, Store } from "../store/Store.ts"
import { Attempts } from "./Attempts.ts"
import { Horizon } from "./Horizon.ts"
import { Intake, starvedAfter } from "./Intake.ts"
import { Jobs } from "./Jobs.ts"
import { Lease } from "./Lease.ts"
import { Pauses } from "./Pauses.ts"
import { RunCache } from "./RunCache.ts"
import { Self } from "./Self.ts"
import { Slots } from "./Slots.ts"
import { Wakeups } from "./Wakeups.ts"

const maxRunsPerClaim = 100
const maxSlotsPerClaim = 500
const maxBytesPerClaim = 4 * pageBytes

const needs = Effect.all({
  attempts: Attempts.Service,
  horizon: Horizon.Service,
  intake: Intake.Service,
  jobs: Jobs.Service,
  lease: Lease.Service,
  pauses: Pauses.Service,
  recovery: Recovery,
  runs: RunCache.Service,
  self: Self.Service,
  slots: Slots.Service,
  store: Store,
  time: StoreTime,
  wakeups: Wakeups
})

/** Claims one batch of due runs, and tasks and new runs for its free slots. It then schedules the next poll. */
export const poll = Effect.gen(function* () {
  const parts = yield* needs
  const { attempts, intake, jobs, lease, recovery, runs, self, slots, store, time } = parts
  const [{ handles, settings }, { term }, { isFull }, { isBehind }] = [self, lease, attempts, runs]
  const wakeup = parts.wakeups.poll
  // A claim holds its slots while it is under way. Unless there is a backlog, it leaves some for steps that start here.
  const share = slots.backlog ? settings.concurrency : Math.ceil(settings.concurrency / settings.pollers)
  const wanted = {
    claim: self.newClaim(),
    taskList: settings.taskList,
    workflows: isBehind ? [] : handles.workflows,
    jobs: isBehind ? [] : handles.activities,
    activities: attempts.claimable,
    paused: parts.pauses.activities,
    slots: isFull ? 0 : slots.take(Math.min(maxSlotsPerClaim, share)),
    maxRuns: maxRunsPerClaim,
    slotless: intake.slotless,
    starved: intake.starved(time.now()),
    maxBytes: Math.min(maxBytesPerClaim, Math.ceil(attempts.bytesLeft / settings.pollers))
  }
  slots.beginClaim()
  // A claim that a pause overtakes starts nothing, because its work may have been cancelled during that pause.
  const wasPaused = parts.pauses.sinceNow()
  const ahead = parts.horizon.ahead(time.now())
  let [tries, horizon] = [0, undefined as number | undefined]
  const claimed = yield* recovery.retryForever(
    Effect.suspend(() => {
      const now = time.now()
      if (store.shared) horizon = now + ahead
      return store.claim({ ...wanted, now, horizon, runsDueAgainAt: now + settings.lease, repeated: tries++ > 0 })
    })
  )

  const now = time.now()
  const isSpent = claimed.tasks.length + claimed.runs.filter(({ hasSlot }) => hasSlot).length === wanted.slots
  slots.endClaim(isSpent || (claimed.nextDueAt !== null && claimed.nextDueAt <= now) ? claimed.backlog : null)
  // A new run takes its slot again as it makes its first call.
  slots.refund(wanted.slots - claimed.tasks.length)
  // Polling on release gets the next claim to the store ahead of the reports, which are then stored while its attempts
  // run.
  if (slots.backlog) slots.wakeOnRelease()
  for (const task of claimed.tasks) attempts.start(wasPaused(task.activity) ? { ...task, cancelled: true } : task, term)
  for (const run of claimed.runs) {
    if (run.events === 1) intake.onTaken(run.run, now)
    jobs.deliver(run, term, wasPaused(run.run.workflow))
  }

  if (slots.backlog && !isFull) slots.wakeWhenFree()
  if (claimed.backlog?.hasWorkflows) wakeup.at(now + starvedAfter)
  wakeup.at(claimed.nextDueAt)
  wakeup.at(horizon ?? null)
})

/** Fetches the messages that notices have announced. This worker already owns their runs, so it needs no claim. */
export const collect = Effect.gen(function* () {
  const [runs, wakeups] = [yield* RunCache.Service, yield* Wakeups]
  const keys = runs.takeAnnounced(maxRunsPerClaim)
  if (keys.length === 0) return
  if (keys.length === maxRunsPerClaim) wakeups.collect.now()
  for (const [key, unread] of yield* persistently((store) => store.unread(keys)))
    if (!runs.offer(key, unread)) wakeups.poll.now()
})
