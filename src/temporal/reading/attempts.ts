// The attempts that may still run after their run has ended.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { type Link, unlessMissing } from "../connection/link.ts"
import type { Translation } from "../history/history.ts"
import { millisOf } from "../history/nativeEvents.ts"
import { attemptName } from "../protocol/lineProtocol.ts"
import { findRun, firstRunIdOf, translate } from "./inspect.ts"

type Found = WorkflowExecutionDescription

/** An attempt, and when it will have learnt of its run's end from a heartbeat. */
export interface LeftAttempt {
  readonly name: string
  readonly stopsBy: number
}

/** Milliseconds. An older server does not state an activity's options, so a worker's default lease stands in. */
const assumedLease = 10_000

/** Temporal's `PARENT_CLOSE_POLICY_TERMINATE`. */
const terminatedWithParent = 1

/**
 * How long to wait for a child's termination. Temporal terminates a child some time after its parent, and not at all if
 * a reset has taken the child over.
 */
const untilTerminated = Schedule.upTo(Schedule.spaced("200 millis"), { duration: "10 seconds" })

/**
 * The open children that a resume has taken up with a run. Temporal does not count them as its children. A process that
 * cannot read the history finds none, because it must still be able to terminate the run.
 */
export const resumedChildrenOf = (link: Link, found: Found): Effect.Effect<Translation["resumedChildren"]> =>
  firstRunIdOf(found) === found.runId
    ? Effect.succeed([])
    : Effect.match(translate(link, found.workflowId, found.runId), {
        onSuccess: ({ resumedChildren }) => resumedChildren,
        onFailure: () => []
      })

const ownAttempts = ({ closeTime, raw, runId }: Found): Array<LeftAttempt> =>
  (raw.pendingActivities ?? []).flatMap(({ activityId, activityOptions, lastStartedTime }) => {
    const lease = activityOptions ? millisOf(activityOptions.heartbeatTimeout) : assumedLease
    const stopsBy = (closeTime?.getTime() ?? Date.now()) + lease
    return lastStartedTime && lease > 0 ? { name: attemptName(runId, activityId!), stopsBy } : []
  })

/** The attempts that an ended run has left running, with the attempts of the descendants that its end terminates. */
export const attemptsLeftBy = Effect.fnUntraced(function* (
  link: Link,
  found: Found
): Effect.fn.Return<Array<LeftAttempt>, WorkflowError> {
  const { pendingChildren, workflowExtendedInfo } = found.raw
  if (workflowExtendedInfo?.resetRunId) return ownAttempts(found)
  const started = (pendingChildren ?? [])
    .filter(({ parentClosePolicy }) => parentClosePolicy === terminatedWithParent)
    .map(({ runId, workflowId }) => ({ id: workflowId!, key: runId }))
  const resumed = found.status.name === "TERMINATED" ? yield* resumedChildrenOf(link, found) : []
  const ofChildren = yield* Effect.forEach(
    [...started, ...resumed],
    ({ id, key }) =>
      unlessMissing(findRun(link, id)).pipe(
        // A child whose start is under way has no key yet.
        Effect.map((child) => (child && firstRunIdOf(child) === key ? child : undefined)),
        Effect.repeat({ schedule: untilTerminated, while: (child) => child?.status.name === "RUNNING" }),
        Effect.flatMap((child) => (child ? attemptsLeftBy(link, child) : Effect.succeed([])))
      ),
    { concurrency: 10 }
  )
  return [...ownAttempts(found), ...ofChildren.flat()]
})
