// A job, like a schedule that is created at run time, is one of Temporal's workflows on a queue beside its task list. A
// worker serves that queue only once such a workflow has come, because serving it needs a bundle and a sandbox.
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { Link } from "../connection/link.ts"

/** Temporal's number for a workflow task that has failed through no fault of its workflow. */
const resetStickyQueue = 13

/** An answer to a query that holds no value. The 1 is Temporal's number for "answered". */
const emptyAnswer = { completedType: 1, queryResult: { payloads: [] } }

/**
 * Waits until a queue has a workflow task, and gives the task back for a real worker to take. A query cannot be given
 * back, so it gets an empty answer, and `askWorker` repeats it.
 */
export const awaitFirstJob = (link: Link, queue: string, identity: string): Effect.Effect<void> => {
  const { options, workflowService } = link.client
  const from = { namespace: options.namespace, identity }
  const poll = link.call(() => workflowService.pollWorkflowTaskQueue({ ...from, taskQueue: { name: queue } }))
  return Effect.retry(poll, Schedule.spaced("5 seconds")).pipe(
    Effect.repeat({ until: ({ taskToken }) => taskToken.length > 0 }),
    Effect.flatMap(({ query, taskToken }) =>
      link.call<unknown>(() =>
        query
          ? workflowService.respondQueryTaskCompleted({ ...from, ...emptyAnswer, taskToken })
          : workflowService.respondWorkflowTaskFailed({ ...from, taskToken, cause: resetStickyQueue })
      )
    ),
    // A task that cannot be given back times out, and is then handed out again.
    Effect.ignore
  )
}
