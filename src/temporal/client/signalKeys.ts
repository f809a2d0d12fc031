// Finds the keys of signals and requests in a run's history, and in the histories of the runs before it.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { digestOfSignal } from "../../internal/digest.ts"
import { setRecent } from "../../internal/recent.ts"
import type { Event, SignalMessage } from "../../runtime/model/history.ts"
import { keyReused, signalId, SignalKeys } from "../../runtime/model/SignalKeys.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import type { Translation } from "../history/history.ts"
import { findRun, translate } from "../reading/inspect.ts"
import { type Link, unlessMissing } from "../connection/link.ts"
import { keyHoldersIn } from "../protocol/memo.ts"
import type { KeyAnswer, KeyQuestion, Sought } from "../sandbox/NativeKeys.ts"

const digestIn = (sought: Sought): string => ("digest" in sought ? sought.digest : digestOfSignal(sought.value))

/**
 * The signals that an event gives a run: a signal that has arrived, or the signals that an earlier run has left unread.
 */
const signalsIn = (event: Event): ReadonlyArray<SignalMessage> =>
  event._tag === "SignalReceived" ? [event] : event._tag === "ContinuedAsNew" ? event.signals : []

/** The first signal in a history that has the name and key of `message`. */
export const firstLike = ({ events }: Translation, message: Sought): SignalMessage | undefined =>
  events.flatMap(signalsIn).find((each) => signalId(each) === signalId(message))

/**
 * Whether a run has had a signal with this name and key. This fails if the first such signal had another value. To find
 * that signal, it goes back through the runs that have carried the key over.
 */
export const hasHad = Effect.fnUntraced(function* (
  link: Link,
  id: string,
  history: Translation,
  message: Sought
): Effect.fn.Return<boolean, WorkflowError> {
  if (!SignalKeys.of(history.events).has(message)) return false
  const first = firstLike(history, message)
  if (first) return digestOfSignal(first.value) === digestIn(message) || (yield* keyReused(id, message))
  const earlier = history.previous && (yield* unlessMissing(translate(link, id, history.previous)))
  if (earlier) yield* hasHad(link, id, earlier, message)
  return true
})

/** Checks the key of a signal that a run has taken. History lacks the signal for as long as a workflow task is under way. */
export const checkKey = (
  link: Link,
  id: string,
  runId: string,
  message: Sought
): Effect.Effect<unknown, WorkflowError> =>
  Effect.repeat(
    Effect.flatMap(translate(link, id, runId), (history) =>
      Effect.map(hasHad(link, id, history, message), (isKnown) => isKnown || history.next !== undefined)
    ),
    { until: (isSettled) => isSettled, schedule: Schedule.spaced("50 millis"), times: 600 }
  )

/** How many runs' sets of keys a link caches. Each set may take some megabytes. */
const holdersCached = 20

/**
 * The history of an earlier run that has had this signal, and had no room to carry its key over. This checks the value
 * too.
 */
export const holderOf = Effect.fnUntraced(function* (
  link: Link,
  { memo, workflowId: id }: WorkflowExecutionDescription,
  message: Sought
): Effect.fn.Return<Translation | undefined, WorkflowError> {
  for (const { runId } of keyHoldersIn(memo)) {
    if (link.heldKeys.get(runId)?.has(message) === false) continue
    const history = yield* unlessMissing(translate(link, id, runId))
    setRecent(link.heldKeys, runId, SignalKeys.of(history?.events ?? []), holdersCached)
    if (history && (yield* hasHad(link, id, history, message))) return history
  }
  return undefined
})

/**
 * Answers a body's question about the key of its signal. Only an outage makes this fail, and Temporal then asks again.
 */
export const answerAboutKey = Effect.fnUntraced(
  function* (link: Link, { isSent, sought, to }: KeyQuestion): Effect.fn.Return<KeyAnswer, WorkflowError> {
    const found = yield* findRun(link, to)
    if (isSent) return yield* Effect.as(checkKey(link, to, found.runId, sought), null)
    const history = yield* translate(link, to, found.runId)
    if ((yield* hasHad(link, to, history, sought)) || (yield* holderOf(link, found, sought))) return "known"
    return found.closeTime === undefined ? null : { _tag: "AlreadyEnded" }
  },
  Effect.catch((error) =>
    error.reason._tag === "StoreFailed"
      ? error
      : Effect.succeed(error.reason._tag === "KeyReused" ? error.reason : null)
  )
)
