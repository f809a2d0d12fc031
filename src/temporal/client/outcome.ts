// Waits for the end of a run.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { monotonicMillis } from "../../internal/duration.ts"
import type { Outcome } from "../../runtime/model/history.ts"
import { decoding } from "../../runtime/model/messages.ts"
import type { StoreError, WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { reveal } from "../connection/codec.ts"
import { isMissing, isRefused } from "../connection/failures.ts"
import { lastEventOf, resetOf, resumeOf, translate } from "../reading/inspect.ts"
import type { Link } from "../connection/link.ts"
import { type NativeEvent, plainOutcome } from "../history/nativeEvents.ts"

/** Milliseconds between a waiter's warnings. */
const warningInterval = 60_000

/** For how many milliseconds a waiter retries refused calls. A new API key may be on its way. */
const refusalGrace = 60_000

/** A link whose calls are retried through any outage, with a warning in the log. */
export const retryingThroughOutages = (link: Link, id: string): Link => ({
  ...link,
  call: (request) =>
    Clock.clockWith((clock) => {
      let [warnedAt, refusedAt] = [-Infinity, Infinity]
      const isWorthRetrying = Effect.fnUntraced(function* (error: StoreError) {
        const now = monotonicMillis(clock)
        refusedAt = isRefused(error) ? Math.min(refusedAt, now) : Infinity
        if (error.permanent || isMissing(error) || now - refusedAt >= refusalGrace) return false
        if (now - warnedAt >= warningInterval) {
          warnedAt = now
          yield* Effect.logWarning(`Still waiting for run ${JSON.stringify(id)}. ${error.message}`)
        }
        yield* Effect.sleep("1 second")
        return true
      })
      return Effect.retry(link.call(request), { while: isWorthRetrying })
    })
})

/** The next of Temporal's runs in a chain, given the last event of the previous run. */
const successorOf = (
  link: Link,
  id: string,
  runId: string,
  last: NativeEvent
): Effect.Effect<string | null | undefined, WorkflowError> => {
  if (last.workflowExecutionTerminatedEventAttributes) return resetOf(link, id, runId)
  if (last.workflowExecutionFailedEventAttributes || last.workflowExecutionCanceledEventAttributes)
    return resumeOf(link, id, runId)
  return Effect.succeed(last.workflowExecutionContinuedAsNewEventAttributes?.newExecutionRunId)
}

/** The outcome of one of Temporal's runs, given its last event. */
export const outcomeAfter: (
  link: Link,
  id: string,
  runId: string,
  last: NativeEvent
) => Effect.Effect<Outcome, WorkflowError> = Effect.fnUntraced(function* (link, id, runId, last) {
  return (
    (yield* decoding(id, () => plainOutcome(reveal(link.keyring, last)))) ??
    (yield* translate(link, id, runId)).events.findLast((event) => event._tag === "RunEnded")!.outcome
  )
})

/** Waits for a run's end, through each `continueAsNew`, each reset or resume, and any outage. */
export const outcomeOf = Effect.fnUntraced(function* (
  given: Link,
  id: string,
  runId: string
): Effect.fn.Return<Outcome, WorkflowError> {
  const link = retryingThroughOutages(given, id)
  while (true) {
    const last = yield* lastEventOf(link, id, runId)
    const next = last && (yield* successorOf(link, id, runId, last))
    if (next) runId = next
    else if (last) return yield* outcomeAfter(link, id, runId, last)
  }
})
