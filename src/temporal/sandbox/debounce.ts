// The two workflows that collect debounced starts: a run that has not begun, and the follow-up of one that has.
import * as Temporal from "@temporalio/workflow"
import type * as Schema from "effect/Schema"
import {
  type Begun,
  begunKey,
  type DebouncedStart,
  dueKey,
  type FollowUpInput,
  followUpType,
  fullness,
  LatestStart,
  overtakenSignal,
  startSignal
} from "../protocol/debounce.ts"
import { labelsKey, toAttributes } from "../protocol/labels.ts"
import type { WorkflowInput } from "../protocol/protocol.ts"
import type { FollowerActivities } from "../protocol/resumeOrder.ts"
import { pauseAfter, persistentActivities } from "./follower.ts"
import type { EarlySignal } from "./NativeSignals.ts"

/** From this `fullness` on, a workflow continues as new. One largest payload alone must stay below it. */
const long = 0.2

/** From this `fullness` on, a client may have found a run full and turned to its follow-up. No later start must reach the run. */
const nearlyFull = 0.9

const collect = (first: DebouncedStart): LatestStart => {
  const latest = new LatestStart(first, Temporal.workflowInfo().startTime.getTime())
  Temporal.setHandler(Temporal.defineSignal<DebouncedStart>(startSignal), (...start) => latest.add(start, Date.now()))
  return latest
}

/**
 * Waits until a debounced run is due. It gives the arguments that the run begins with, and the other signals that have come.
 * A run that is cancelled or checked stops waiting here, and gets the rest of its wait as a delay.
 */
export const awaitDue = async (
  first: DebouncedStart,
  cancelled: Promise<never>,
  isRehearsal: () => boolean
): Promise<[Schema.Json, WorkflowInput, ReadonlyArray<EarlySignal>]> => {
  const [latest, early] = [collect(first), new Array<EarlySignal>()]
  let [isCancelled, wakeAt] = [false, Infinity]
  Temporal.setDefaultSignalHandler((...signal) => void early.push(signal))
  cancelled.catch(() => (isCancelled = true))
  const isStopped = (): boolean => isCancelled || isRehearsal()
  const shouldContinue = (): boolean => {
    const size = fullness(Temporal.workflowInfo())
    return early.length === 0 && size >= long && size < nearlyFull
  }
  // Yields once, so that a cancellation in this workflow task is seen.
  await Temporal.condition(() => true)
  while (!isStopped() && latest.dueAt > Date.now()) {
    if (shouldContinue())
      return Temporal.makeContinueAsNewFunc({ memo: Temporal.workflowInfo().memo! })(...latest.carried)
    // Most starts move the due time on. A timer that fires early costs fewer events than one that is replaced each time.
    wakeAt = latest.dueAt
    await Temporal.condition(() => isStopped() || latest.dueAt < wakeAt || shouldContinue(), wakeAt - Date.now())
  }
  if (isStopped()) return [...latest.toRun(undefined), early]

  // A client that finds no such mark after its signal is sure that the run begins with it. That signal may have come during
  // this workflow task, so the run waits for the next one.
  const { dueAt } = latest
  Temporal.upsertMemo({ [dueKey]: true })
  await Temporal.sleep(1)
  const begun: Begun = { key: latest.key, dueAt, at: Date.now() }
  const [payload, input] = latest.toRun(begun)
  Temporal.upsertMemo({ [begunKey]: begun })
  // The run's labels are those of the first start, which may have come before a `continueAsNew`.
  if (input.labels ?? Temporal.workflowInfo().typedSearchAttributes.get(labelsKey))
    Temporal.upsertSearchAttributes(toAttributes(input.labels ?? {}))
  return [payload, input, early]
}

/** Polls a run until it has ended and the next one has started, and gives the key of that one. */
export const followUp = async (given: FollowUpInput): Promise<string> => {
  const [latest, activities] = [collect(given.start), persistentActivities<FollowerActivities>()]
  let next: string | undefined
  Temporal.setHandler(Temporal.defineSignal<[string]>(overtakenSignal), (key) => void (next = key))
  const isLong = (): boolean => fullness(Temporal.workflowInfo()) >= long
  do {
    const { key } = latest
    const taker = await activities[followUpType](given.after)
    // An ended run that has had the latest start may have been resumed since, and another start may have come.
    if (taker !== given.after.key || key === latest.key) next ??= taker
    await Temporal.condition(() => next !== undefined || isLong(), pauseAfter(Date.now() - latest.since))
  } while (next === undefined && !isLong())
  return next ?? Temporal.continueAsNew({ ...given, start: latest.carried } satisfies FollowUpInput)
}
