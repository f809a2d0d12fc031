import type { WorkflowExecutionDescription } from "@temporalio/client"
import { millisOf } from "../history/nativeEvents.ts"

/** Milliseconds. An older server does not state an activity's options, so a worker's default lease stands in. */
const assumedLease = 10_000

/** The attempts that an ended run has left running, and when each will have learnt of that end from a heartbeat. */
export const attemptsLeftBy = ({
  closeTime,
  raw
}: WorkflowExecutionDescription): Array<{ readonly activityId: string; readonly stopsBy: number }> =>
  (raw.pendingActivities ?? []).flatMap(({ activityId, activityOptions, lastStartedTime }) => {
    const lease = activityOptions ? millisOf(activityOptions.heartbeatTimeout) : assumedLease
    return lastStartedTime && lease > 0 ? { activityId: activityId!, stopsBy: closeTime!.getTime() + lease } : []
  })
