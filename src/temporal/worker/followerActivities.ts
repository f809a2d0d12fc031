// What a worker reads from Temporal for the workflows in `follower.ts`.
import * as Effect from "effect/Effect"
import { aborted } from "../../runtime/decider/outcome.ts"
import { attachChild } from "../client/attaching.ts"
import { parentEnded, requestCancel, terminate } from "../client/cancel.ts"
import { findRun, firstRunIdOf } from "../reading/inspect.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { millisOf, resumeIn } from "../history/nativeEvents.ts"
import { startNextRun } from "../client/followUps.ts"
import { followUpType } from "../protocol/debounce.ts"
import { outcomeOf } from "../client/outcome.ts"
import {
  type ArrivalsInput,
  arrivalsReaderType,
  attacherType,
  type FollowerActivities,
  type FollowerInput,
  followerType,
  resetReaderType
} from "../protocol/resumeOrder.ts"
import { summary } from "../reading/summary.ts"

const readReset = Effect.fnUntraced(function* (link: Link, id: string, runId: string) {
  const { events } = yield* callFor(link, id, () => link.client.workflow.getHandle(id, runId).fetchHistory())
  const reset = events!.findLast((event) => event.workflowTaskFailedEventAttributes?.newRunId === runId)
  return { runId, order: reset && resumeIn(reset)?.order }
})

const readArrivals = Effect.fnUntraced(function* (link: Link, { places, runId, workflowId: id }: ArrivalsInput) {
  const { events } = yield* callFor(link, id, () => link.client.workflow.getHandle(id, runId).fetchHistory())
  const byName = Map.groupBy(events!, (event) => event.workflowExecutionSignaledEventAttributes?.signalName)
  return places.map(([signal, index]) => millisOf(byName.get(signal)?.[index]?.eventTime))
})

const checkChild = Effect.fnUntraced(function* (link: Link, { id, key, parentId, runId, stop }: FollowerInput) {
  const latest = yield* unlessMissing(findRun(link, id))
  const child = latest && firstRunIdOf(latest) === key ? latest : undefined
  if (child === undefined || summary(child).endedAt !== undefined) {
    const outcome = yield* unlessMissing(outcomeOf(link, id, child?.runId ?? runId))
    return { outcome: outcome ?? aborted({ _tag: "NotFound" }) }
  }
  if (stop !== undefined) {
    const parent = yield* unlessMissing(findRun(link, parentId))
    if (parent === undefined || summary(parent).endedAt !== undefined) yield* terminate(link, child, parentEnded)
    else if (stop === "asked") yield* unlessMissing(callFor(link, id, () => requestCancel(link, child, "")))
  }
  return { runId: child.runId }
})

/** The activities of the helper workflows, which a worker serves on the queue of its jobs. */
export const followerActivities = (link: Link): FollowerActivities => ({
  [attacherType]: (requested) => Effect.runPromise(attachChild(link, requested)),
  [arrivalsReaderType]: (input) => Effect.runPromise(readArrivals(link, input)),
  [followUpType]: (after) => Effect.runPromise(startNextRun(link, after)),
  [resetReaderType]: ({ runId, workflowId }) => Effect.runPromise(readReset(link, workflowId, runId)),
  [followerType]: (input) => Effect.runPromise(checkChild(link, input))
})
