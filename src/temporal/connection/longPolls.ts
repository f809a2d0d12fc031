// A namespace has a limit on open long polls of histories, 1,200 on each frontend by default. A waiter for which
// there is no room reads the history from time to time instead. Otherwise the waiters of slow runs would starve all
// other waiters.
import type { WorkflowService } from "@temporalio/client"
import * as Effect from "effect/Effect"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { hasNoRoomToWait } from "./failures.ts"
import { callFor, type Link } from "./link.ts"

type GetHistory = WorkflowService["getWorkflowExecutionHistory"]

/** A page of a history, which may wait for new events. It is `undefined` if the namespace has no room for another long poll. */
export const longPoll = (
  link: Link,
  id: string,
  request: Parameters<GetHistory>[0]
): Effect.Effect<Awaited<ReturnType<GetHistory>> | undefined, WorkflowError> =>
  callFor(link, id, () =>
    link.client.workflowService
      .getWorkflowExecutionHistory({ ...request, waitNewEvent: true })
      .catch((error) => (hasNoRoomToWait(error) ? undefined : Promise.reject(error)))
  )

/** The waiters in this process that are between two reads. */
let pausing = 0

/**
 * The pause before a waiter's next read. It grows with the number of waiters, so that together they read about 100
 * times a second.
 */
export const pauseBetweenReads: Effect.Effect<void> = Effect.acquireUseRelease(
  Effect.sync(() => ++pausing),
  (waiters) => Effect.sleep(250 + 10 * waiters),
  () => Effect.sync(() => pausing--)
)
