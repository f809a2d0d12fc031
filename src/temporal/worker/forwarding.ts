// The job that forwards the signals which a run has left unread, and which the next run's input cannot carry.
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { shortHash } from "../../internal/ids.ts"
import { fromStoredStart } from "../../runtime/contract/storedStart.ts"
import { checkActivity } from "../../runtime/model/activity.ts"
import { forwardSignals } from "../../runtime/model/builtIn.ts"
import type { ActivityCode } from "../../runtime/model/handler.ts"
import { signalId } from "../../runtime/model/SignalKeys.ts"
import type { StoredStart } from "../../runtime/model/StoredStart.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { translate } from "../reading/inspect.ts"
import { callFor, type Link } from "../connection/link.ts"
import { outcomeOf, retryingThroughOutages } from "../client/outcome.ts"
import type { ForwardInput } from "../protocol/protocol.ts"
import { firstLike } from "../client/signalKeys.ts"
import { type Outgoing, sendSignal, startOrSignal, toArguments, trySignal } from "../client/signals.ts"

const { definition } = checkActivity(forwardSignals, { payload: Schema.Json })

/**
 * Forwards one signal, through any outage. It starts over after a failure, because a retrying link would repeat a start
 * that has arrived.
 */
const passOn = (link: Link, start: StoredStart, request: Outgoing): Effect.Effect<string, WorkflowError> =>
  Effect.catchReason(
    startOrSignal(link, fromStoredStart(start, request.to), request, undefined),
    "WorkflowError",
    "StoreFailed",
    ({ message }) =>
      Effect.andThen(
        Effect.logWarning(`Unread signals wait to be passed on to run ${JSON.stringify(request.to)}. ${message}`),
        Effect.delay(passOn(link, start, request), "1 second")
      )
  )

const afterEnd = Effect.fnUntraced(function* (link: Link, { first, id, runId, signals }: ForwardInput) {
  yield* outcomeOf(link, id, runId)
  for (const [index, { start, ...message }] of signals.entries()) {
    // The next run inherits the ended run's keys, so the signal needs a new key. The new key is the same on every
    // attempt.
    const key = shortHash(`${runId}\t${signalId(message)}`)
    const request = { ...message, to: id, key, keyless: true, turn: [runId, first + index] as const }
    yield* passOn(link, start!, request)
  }
})

const afterContinuing = Effect.fnUntraced(function* (given: Link, { first, id, runId, signals }: ForwardInput) {
  const link = retryingThroughOutages(given, id)
  yield* Effect.repeat(
    callFor(link, id, () => link.client.workflow.getHandle(id, runId).describe()),
    { until: ({ closeTime }) => closeTime !== undefined, schedule: Schedule.spaced("200 millis") }
  )
  const { next } = yield* translate(link, id, runId)
  // The run has ended instead of continuing as new, and its ending has dealt with these signals.
  if (next === undefined) return
  const closed = yield* Effect.cached(translate(link, id, next))
  for (const [index, { start, ...message }] of signals.entries()) {
    const request = { ...message, to: id, turn: [runId, first + index] as const }
    const args = yield* toArguments(request, start && { start, salt: "" })
    if ((yield* trySignal(link, request, next, args)) || firstLike(yield* closed, message)) continue
    yield* start ? passOn(given, start, request) : sendSignal(link, request)
  }
})

/** The activity of the forwarding job. */
export const forwarder = (link: Link): ActivityCode => ({
  definition,
  run: (payload) => {
    const input = payload as ForwardInput
    return input.isContinued ? afterContinuing(link, input) : afterEnd(link, input)
  }
})
