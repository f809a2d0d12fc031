// A lobby is a task queue that no worker polls, so Temporal keeps its waiters in the order of their priority and fairness,
// and drops the waiters whose runs have ended. A waiter is called by taking its task and completing it.
import { range } from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { isMissing } from "../connection/failures.ts"
import type { Call, Called } from "../protocol/gateProtocol.ts"
import type { Link } from "../connection/link.ts"
import { millisOf } from "../history/nativeEvents.ts"

/**
 * The deadline of a poll in milliseconds. Temporal refuses a poll with under two seconds, and gives an empty answer a
 * second before the deadline.
 */
const pollDeadline = 2500

/** Milliseconds after which a call begins no further poll. */
const longestCall = 2000

const pollsAtOnce = 10

/** Temporal's number for a task queue of activities. */
const ofActivities = 2

/** Milliseconds after which a call that is still under way makes Temporal load the whole lobby. */
const loadAfter = 300

/** Carries out a gate's call. */
export const callLobby = Effect.fnUntraced(function* (
  link: Link,
  identity: string,
  { firstIn, lobby, most, spacing }: Call
): Effect.fn.Return<Called, StoreError> {
  const { options, workflowService } = link.client
  const from = { namespace: options.namespace, identity }
  const [began, tickets] = [yield* Clock.currentTimeMillis, new Array<readonly [string, number]>()]
  let isEmpty = false

  const callOne = Effect.fnUntraced(function* (place: number) {
    const elapsed = (yield* Clock.currentTimeMillis) - began
    if (isEmpty || elapsed > longestCall) return
    yield* Effect.sleep(firstIn + place * spacing - elapsed)
    if (isEmpty) return
    const { activityId, startToCloseTimeout, taskToken } = yield* link.call(() =>
      link.client.withDeadline(Date.now() + pollDeadline, () =>
        workflowService.pollActivityTaskQueue({ ...from, taskQueue: { name: lobby } })
      )
    )
    if (taskToken.length === 0) return void (isEmpty = true)
    yield* link
      .call(() => workflowService.respondActivityTaskCompleted({ ...from, taskToken }))
      .pipe(
        Effect.map(() => tickets.push([activityId, millisOf(startToCloseTimeout)])),
        Effect.catchIf(
          ({ cause }) => isMissing(cause),
          () => Effect.void
        )
      )
  })
  // Temporal unloads each partition of a task queue that is idle for five minutes, and a poll then misses its waiters.
  // Describing the queue loads all its partitions.
  const described = { namespace: options.namespace, taskQueue: { name: lobby }, taskQueueType: ofActivities }
  const load = link.call(() => workflowService.describeTaskQueue({ ...described, reportStats: true }))
  yield* Effect.forkChild(Effect.ignore(Effect.delay(load, firstIn + loadAfter)))
  yield* Effect.forEach(range(0, most - 1), callOne, { concurrency: pollsAtOnce, discard: true })
  return { tickets, isEmpty }
})
