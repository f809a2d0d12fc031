// Queries a run. A worker answers by a replay, which takes long if the history is long or the worker is busy.
import { QueryNotRegisteredError } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { formatMillis } from "../../internal/duration.ts"
import { chainOf } from "../../internal/errors.ts"
import { messageOf } from "../../internal/text.ts"
import { decoding } from "../../runtime/model/messages.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { readable } from "../connection/codec.ts"
import type { Link } from "../connection/link.ts"
import { hasWorkflowPollers } from "../reading/taskLists.ts"

/**
 * In milliseconds: the time between two checks that a worker polls, the time until a second query in case a dead worker
 * has taken the first, and the longest wait.
 */
const [lookEvery, repeatAfter, longestWait] = [3000, 10_000, 50_000]

/** One of Temporal's runs, or with no `runId` the latest. */
interface Asked {
  readonly workflowId: string
  readonly runId?: string
  readonly taskQueue: string
}

/** Waits for the answer while a worker polls the run's task queue. `purpose`, such as "a resume", goes into the error. */
export const askWorker = <A>(
  link: Link,
  { runId, taskQueue, workflowId: id }: Asked,
  purpose: string,
  query: string,
  ...args: Array<unknown>
): Effect.Effect<A, WorkflowError> => {
  const needsWorker = (why: string): WorkflowError => {
    const message = `on Temporal ${purpose} needs a worker whose code matches the run's whole history. ${why}`
    return new WorkflowError({ id, reason: { _tag: "Unsupported", message } })
  }
  const answer = link
    .call(() => link.client.workflow.getHandle(id, runId).query<A | undefined, Array<unknown>>(query, ...args))
    .pipe(
      // A query that only wakes a worker gets an empty answer. See `awaitFirstJob`.
      Effect.repeat({ while: (given) => given === undefined }),
      Effect.mapError(({ cause, message }) =>
        chainOf(cause).some((error) => error instanceof QueryNotRegisteredError)
          ? needsWorker(`The one that was asked has answered: ${messageOf(cause)}`)
          : new WorkflowError({ id, reason: { _tag: "StoreFailed", message } })
      ),
      Effect.flatMap((given) => decoding(id, () => readable(given as A)))
    )
  const unserved = hasWorkflowPollers(link, taskQueue).pipe(
    Effect.orElseSucceed(() => true),
    Effect.delay(lookEvery),
    Effect.repeat({ while: (isServed) => isServed }),
    Effect.andThen(needsWorker("None serves its task list."))
  )
  const tooLate = Effect.delay(needsWorker(`None has answered within ${formatMillis(longestWait)}.`), longestWait)
  return Effect.raceAllFirst([answer, Effect.delay(answer, repeatAfter), unserved, tooLate])
}
