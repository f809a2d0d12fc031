// A run that starts in a worker's own process is created as claimed, if a claim would have taken it.
import * as Effect from "effect/Effect"
import type { Offer } from "../client/LocalWorkers.ts"
import type { CreateRun } from "../store/writes.ts"
import { Intake } from "./Intake.ts"
import { Jobs } from "./Jobs.ts"
import { Lease } from "./Lease.ts"
import { Pauses } from "./Pauses.ts"
import { RunCache } from "./RunCache.ts"
import { Self } from "./Self.ts"

const needs = Effect.all({
  intake: Intake.Service,
  jobs: Jobs.Service,
  lease: Lease.Service,
  pauses: Pauses.Service,
  runs: RunCache.Service,
  self: Self.Service
})

const offerFor = (parts: Effect.Success<typeof needs>, created: CreateRun): Offer | undefined => {
  const { intake, jobs, lease, pauses, runs, self } = parts
  const { registry, settings } = self
  const { event, message, needsSlot, run } = created
  const handlers = run.job ? registry.activities : registry.workflows
  if (!lease.isOpen || run.taskList !== settings.taskList || !handlers.has(run.workflow)) return undefined
  // Only the store knows whether a run is first in its line.
  if (run.inLine !== undefined || (run.job && pauses.covers(run.workflow))) return undefined
  const terms = needsSlot ? intake.promise(run) : "withoutSlot"
  if (terms === undefined) return undefined
  const [claim, hasSlot, { term }] = [self.newClaim(), terms === "withSlot", lease]
  const wasPaused = pauses.sinceNow()
  let isSettled = false
  const withdraw = (): void => {
    if (hasSlot && !isSettled) intake.settle()
    isSettled = true
  }
  const take = (): void => {
    withdraw()
    const firstAttempt = run.job && hasSlot ? { worker: self.id, startedAt: run.startedAt } : null
    const messages =
      message === null
        ? []
        : [{ number: 1, bytes: message.message.length, signal: message.signal ?? null, message: message.message }]
    const inbox = { read: 0, posted: messages.length, messages }
    const claimed = { run, token: claim.token, events: 1, ...inbox, history: [event], hasSlot, firstAttempt }
    if (firstAttempt !== null) jobs.deliver(claimed, term, wasPaused(run.workflow))
    else if (!runs.has(run.key)) runs.deliver(claimed, event)
  }
  return { write: { ...created, claim, wakeAt: run.startedAt + settings.lease }, take, withdraw }
}

/** Builds the function with which the worker offers to take a new run. It makes no offer for a run that must queue. */
export const makeOffers = Effect.map(needs, (parts) => (created: CreateRun) => offerFor(parts, created))
