// The SDK sends its heartbeats one after another, but confirms none. So a heartbeat that is under way could overwrite a
// later checkpoint that the client has sent. A flush that follows such a heartbeat goes through the SDK too, and is
// confirmed by reading it back.
import type { Info } from "@temporalio/activity"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { Progress } from "../../runtime/model/messages.ts"
import { reveal } from "../connection/codec.ts"
import type { Link } from "../connection/link.ts"
import { decoded } from "../history/nativeEvents.ts"
import type { Beat } from "../protocol/protocol.ts"

/** Waits until Temporal has an attempt's progress, and returns whether the attempt still holds its task. */
export const awaitStored = (
  link: Link,
  { activityId, workflowExecution: execution }: Info,
  { beats }: Progress
): Effect.Effect<boolean> => {
  const { options, workflowService } = link.client
  const storedBeats = link.call(async () => {
    const reply = await workflowService.describeWorkflowExecution({
      namespace: options.namespace,
      execution: execution!
    })
    const own = reply.pendingActivities.find((pending) => pending.activityId === activityId)
    if (own === undefined || reply.workflowExecutionInfo?.closeTime) return undefined
    return decoded<[Beat]>(reveal(link.keyring, own.heartbeatDetails))[0]?.progress?.beats ?? -1
  })
  return storedBeats.pipe(
    Effect.repeat({
      while: (stored) => stored !== undefined && stored < beats,
      schedule: Schedule.spaced("50 millis")
    }),
    Effect.match({ onSuccess: (stored) => stored !== undefined, onFailure: () => false })
  )
}
