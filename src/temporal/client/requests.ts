// Sends a request as a signal, and waits for its answer in the run's history.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { setRecent } from "../../internal/recent.ts"
import type { UpdateRequest } from "../../runtime/contract/requests.ts"
import type { Outcome, SignalMessage } from "../../runtime/model/history.ts"
import { decoding } from "../../runtime/model/messages.ts"
import { SignalKeys } from "../../runtime/model/SignalKeys.ts"
import { signalKeyOf } from "../../runtime/model/update.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { reveal } from "../connection/codec.ts"
import type { Translation } from "../history/history.ts"
import { findRun, resetOf, translate } from "../reading/inspect.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { longPoll, pauseBetweenReads } from "../connection/longPolls.ts"
import { answerKey, type StoredAnswer } from "../protocol/memo.ts"
import { decoded } from "../history/nativeEvents.ts"
import { retryingThroughOutages } from "./outcome.ts"
import { firstLike, hasHad, holderOf } from "./signalKeys.ts"
import { toArguments, trySignal } from "./signals.ts"

/**
 * The answer to a request that a run has had, from its history or from the histories of the earlier runs that carried
 * the key over.
 */
const earlierAnswer = Effect.fnUntraced(function* (
  link: Link,
  id: string,
  latest: Translation,
  request: SignalMessage
) {
  let history: Translation | undefined = latest
  while (history && SignalKeys.of(history.events).has(request)) {
    const answer = history.answers.get(request.key)
    if (answer) return answer
    if (firstLike(history, request)) return yield* new WorkflowError({ id, reason: { _tag: "AlreadyEnded" } })
    const previous: string | undefined = history.previous
    history = previous ? yield* unlessMissing(translate(link, id, previous)) : undefined
  }
  const message = "it has had a request with this key, and the namespace's retention has removed the answer."
  return yield* new WorkflowError({ id, reason: { _tag: "Invalid", message } })
})

/** Whether a request that may be a repeat is answered, is waiting or is new to a run. */
const lookUp = Effect.fnUntraced(function* (
  link: Link,
  found: WorkflowExecutionDescription,
  request: SignalMessage
): Effect.fn.Return<Outcome | "waiting" | "new", WorkflowError> {
  const id = found.workflowId
  const history = yield* translate(link, id, found.runId)
  if (!(yield* hasHad(link, id, history, request))) {
    const holder = yield* holderOf(link, found, request)
    return holder ? yield* earlierAnswer(link, id, holder, request) : "new"
  }
  if (firstLike(history, request)) return history.answers.get(request.key) ?? "waiting"
  return yield* earlierAnswer(link, id, history, request)
})

/**
 * Follows a run's history from a page on, until it has the answer with this key. The result is undefined if the run
 * closes first.
 */
const awaitAnswer = Effect.fnUntraced(function* (
  link: Link,
  { runId, workflowId: id }: WorkflowExecutionDescription,
  from: Uint8Array,
  key: string
): Effect.fn.Return<Outcome | undefined, WorkflowError> {
  const poll = { namespace: link.client.options.namespace, execution: { workflowId: id, runId } }
  let nextPageToken = from
  while (true) {
    const page = yield* longPoll(link, id, { ...poll, nextPageToken })
    if (page === undefined) {
      const { answers, events, next } = yield* translate(link, id, runId)
      if (answers.has(key) || next !== undefined || events.at(-1)!._tag === "RunEnded") return answers.get(key)
      yield* pauseBetweenReads
      continue
    }
    nextPageToken = page.nextPageToken
    if (nextPageToken.length > 0) setRecent(link.historyEnds, runId, nextPageToken)
    for (const event of page.history?.events ?? []) {
      const written = event.workflowPropertiesModifiedEventAttributes?.upsertedMemo?.fields?.[answerKey]
      const [answer] = written
        ? yield* decoding(id, () => decoded<[StoredAnswer]>(reveal(link.keyring, { payloads: [written] })))
        : []
      if (answer?.key === key) return answer.outcome
      // One of Temporal's updates had the key first.
      const updateId = event.workflowExecutionUpdateCompletedEventAttributes?.meta?.updateId
      const outcome = updateId && signalKeyOf(updateId) === key && (yield* translate(link, id, runId)).answers.get(key)
      if (outcome) return outcome
    }
    if (nextPageToken.length === 0) return undefined
  }
})

/** The run that continues a closed run, after `continueAsNew` or a reset. */
const successorOf = Effect.fnUntraced(function* (link: Link, { runId, workflowId: id }: WorkflowExecutionDescription) {
  const next = (yield* translate(link, id, runId)).next ?? (yield* resetOf(link, id, runId))
  return next === undefined
    ? undefined
    : yield* callFor(link, id, () => link.client.workflow.getHandle(id, next).describe())
})

/** Sends a request, and waits for its answer through each `continueAsNew`, each reset and any outage. */
export const request = Effect.fnUntraced(function* (
  given: Link,
  { id: requestId, keyless, to: id, update, value }: UpdateRequest
): Effect.fn.Return<Outcome, WorkflowError> {
  const link = retryingThroughOutages(given, id)
  const message = { signal: update, request: true, value, key: signalKeyOf(requestId) }
  const outgoing = { ...message, to: id, keyless }
  const args = yield* toArguments(outgoing)
  let [found, mayBeKnown]: [WorkflowExecutionDescription | undefined, boolean] = [yield* findRun(link, id), !keyless]
  for (; found !== undefined; [found, mayBeKnown] = [yield* successorOf(link, found), true]) {
    const { runId } = found
    const from = link.historyEnds.get(runId) ?? new Uint8Array()
    const known = mayBeKnown ? yield* lookUp(link, found, message) : "new"
    if (typeof known !== "string") return known
    // The signal first goes over the link that does not retry. The retrying link would repeat a refused signal for a
    // minute, and a full run's refusal is final.
    const send = (over: Link): Effect.Effect<boolean, WorkflowError> => trySignal(over, outgoing, runId, args)
    if (known === "new") yield* Effect.catchReason(send(given), "WorkflowError", "StoreFailed", () => send(link))
    const answer = yield* awaitAnswer(link, found, from, message.key)
    if (answer === undefined) continue
    // Another request with this key may have come between `lookUp` and the signal.
    if (!keyless && known === "new") yield* hasHad(link, id, yield* translate(link, id, runId), message)
    return answer
  }
  return yield* new WorkflowError({ id, reason: { _tag: "AlreadyEnded" } })
})
