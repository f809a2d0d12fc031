// Calls to gates and pauses. They are not encrypted, because the worker that serves those workflows may have other
// keys.
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { gateQueue } from "../protocol/gateProtocol.ts"
import type { Link } from "../connection/link.ts"

/**
 * The start options of each workflow on the gates' queue. Its tasks are short, so a task that a dead worker has taken
 * is soon tried again.
 */
export const onGateQueue = { taskQueue: gateQueue, workflowTaskTimeout: "5 seconds" } as const

/** Tries a call until it works. No attempt starts until then, so each failure is logged. */
export const persistently = <A>(call: Effect.Effect<A, StoreError>, what: string): Effect.Effect<A> =>
  call.pipe(
    Effect.tapError(({ message }) => Effect.logWarning(`Attempts wait, because ${what}. ${message}`)),
    Effect.retry(Schedule.min([Schedule.exponential("100 millis"), Schedule.spaced("5 seconds")])),
    Effect.orDie
  )

/**
 * Waits until a task on the gates' queue has found no worker, as happens after all workers that served the queue have
 * stopped.
 */
export const awaitUnservedGate = (link: Link): Effect.Effect<void> => {
  const { options, workflowService } = link.client
  const request = { namespace: options.namespace, taskQueue: { name: gateQueue }, taskQueueType: 1, reportStats: true }
  return link
    .call(() => workflowService.describeTaskQueue(request))
    .pipe(
      Effect.map(({ stats }) => Number(stats?.approximateBacklogAge?.seconds ?? 0) > 0),
      Effect.orElseSucceed(() => false),
      Effect.delay("10 seconds"),
      Effect.repeat({ until: (isUnserved) => isUnserved }),
      Effect.asVoid
    )
}
