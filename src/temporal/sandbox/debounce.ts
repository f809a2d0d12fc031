// The two workflows that collect debounced starts: a run that has not begun, and the follow-up of a run that has begun.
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

/**
 * From this `fullness` on, a workflow continues as new. A single payload of the largest size must stay below this
 * value.
 */
const long = 0.2

/**
 * From this `fullness` on, a client may have found the run full and gone to its follow-up. The run then must not
 * continue as new, or a later start could reach it.
 */
const nearlyFull = 0.9

const collect = (first: DebouncedStart): LatestStart => {
  const latest = new LatestStart(first, Temporal.workflowInfo().startTime.getTime())
  Temporal.setHandler(Temporal.defineSignal<DebouncedStart>(startSignal), (...start) => latest.add(start, Date.now()))
  return latest
}

/**
 * Waits until a debounced run is due. It returns the arguments that the run begins with, and the other signals that
 * have come. A run that is cancelled, or replayed for a check, stops waiting here and gets the rest of its wait as a
 * delay.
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
    // Most starts postpone the due time. A timer that fires early costs fewer events than a timer that is replaced each
    // time.
    wakeAt = latest.dueAt
    await Temporal.condition(() => isStopped() || latest.dueAt < wakeAt || shouldContinue(), wakeAt - Date.now())
  }
  if (isStopped()) return [...latest.toRun(undefined), early]

  // A client that does not find `dueKey` after sending its start relies on the run to begin with that start. The start
  // may have come during this workflow task, so the run waits for the next task.
  const { dueAt } = latest
  Temporal.upsertMemo({ [dueKey]: true })
  await Temporal.sleep(1)
  const begun: Begun = { key: latest.key, dueAt, at: Date.now() }
  const [payload, input] = latest.toRun(begun)
  Temporal.upsertMemo({ [begunKey]: begun })
  // The search attribute still has the labels of the first start, which may have come before a `continueAsNew`.
  if (input.labels ?? Temporal.workflowInfo().typedSearchAttributes.get(labelsKey))
    Temporal.upsertSearchAttributes(toAttributes(input.labels ?? {}))
  return [payload, input, early]
}

/**
 * The workflow of a follow-up. It polls a run until that run has ended and the next run has started, and returns the
 * next run's key.
 */
export const followUp = async (given: FollowUpInput): Promise<string> => {
  const [latest, activities] = [collect(given.start), persistentActivities<FollowerActivities>()]
  let next: string | undefined
  Temporal.setHandler(Temporal.defineSignal<[string]>(overtakenSignal), (key) => void (next = key))
  const isLong = (): boolean => fullness(Temporal.workflowInfo()) >= long
  do {
    const { key } = latest
    const taker = await activities[followUpType](given.after)
    // The ended run had the latest start. But it may have been resumed since, and another start may have come.
    if (taker !== given.after.key || key === latest.key) next ??= taker
    await Temporal.condition(() => next !== undefined || isLong(), pauseAfter(Date.now() - latest.since))
  } while (next === undefined && !isLong())
  return next ?? Temporal.continueAsNew({ ...given, start: latest.carried } satisfies FollowUpInput)
}
