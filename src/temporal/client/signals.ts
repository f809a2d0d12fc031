// Sends signals. Temporal accepts any signal and the run ignores a repeat, so only history can tell a sender that its
// key was used before.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Hex from "effect/encoding/Hex"
import { digestOf } from "../../internal/ids.ts"
import { cannotStartOrSignal } from "../../runtime/contract/debounces.ts"
import { signalClashOf } from "../../runtime/contract/requests.ts"
import { toStoredStart } from "../../runtime/contract/storedStart.ts"
import type { Trace } from "../../runtime/model/history.ts"
import { SignalKeys } from "../../runtime/model/SignalKeys.ts"
import { isKeyless, type SignalRequest, type StartRequest } from "../../runtime/model/Starter.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { unlessTaken } from "../connection/failures.ts"
import { isDebounced } from "../reading/debounces.ts"
import { noRoomInHistory } from "./headroom.ts"
import { joinAsAsked } from "./lines.ts"
import { whileClaimed } from "../reading/claims.ts"
import { findRun, translate } from "../reading/inspect.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { keyHoldersIn, keyHoldersKey, passedOnKey, withKeyHolder } from "../protocol/memo.ts"
import { namesProblem } from "../protocol/names.ts"
import { keysThatFit, type SignalInput, type SignalMarks, tooLarge } from "../protocol/protocol.ts"
import type { SignalReceipt } from "../protocol/Receipts.ts"
import { checkKey, hasHad, holderOf } from "./signalKeys.ts"
import { toOptions } from "./starting.ts"
import { checkTakesPlace } from "../reading/lines.ts"
import { summary } from "../reading/summary.ts"

/** A signal, with the fields that only a request or a forwarded signal has. */
export interface Outgoing extends SignalRequest, Pick<SignalMarks, "request" | "turn"> {}

const receiptOf = ({ key, keyless, receipt }: SignalRequest): SignalReceipt | undefined =>
  receipt && { sender: receipt.sender, number: receipt.number, ...(keyless && key !== undefined && { id: key }) }

/** The arguments of a signal. gRPC repeats a call whose answer is lost, so every signal gets a key. */
export const toArguments = (
  given: Outgoing,
  start: SignalInput[3] = null
): Effect.Effect<SignalInput, WorkflowError> => {
  const { key = crypto.randomUUID(), request, signal, to, turn, value } = given
  const message = namesProblem([signal])
  const reason = message
    ? ({ _tag: "Invalid", message } as const)
    : tooLarge(request ? "payload" : "signal", start ? [value, start] : value)
  if (reason) return new WorkflowError({ id: to, reason })
  const receipt = receiptOf(given)
  const marks = {
    keyless: isKeyless(given),
    ...(receipt && { receipt }),
    ...(request && { request }),
    ...(turn && { turn })
  }
  return Effect.succeed([value, key, Date.now(), start, marks])
}

/** The symbol under which a handle takes the id of its request. The SDK does not export it, so a test pins it. */
const signalOptions = Symbol.for("__temporal_internal_client_workflow_signal_options")

/**
 * Temporal records only one signal for each request id, so the repeats of a receipt do not count against a run's limit.
 */
const handleFor = (link: Link, id: string, runId: string | undefined, receipt: SignalReceipt | undefined) =>
  Object.assign(
    link.client.workflow.getHandle(id, runId),
    receipt && { [signalOptions]: { requestId: Hex.encode(digestOf(`${receipt.sender} ${receipt.number}`)) } }
  )

/**
 * Sends a signal to one of Temporal's runs, or else to the latest, and returns whether that run was open. A run whose
 * history is full refuses the signal.
 */
export const trySignal = Effect.fnUntraced(function* (
  link: Link,
  { signal, to: id }: SignalRequest,
  runId: string | undefined,
  args: SignalInput
): Effect.fn.Return<boolean, WorkflowError> {
  const [value, , , start, marks] = args
  const execution = { workflowId: id, ...(runId && { runId }) }
  const reason = marks?.turn ? undefined : yield* noRoomInHistory(link, execution, "signal", [value, start])
  if (reason) return yield* new WorkflowError({ id, reason })
  const sent = callFor(link, id, () => handleFor(link, id, runId, marks?.receipt).signal(signal, ...args))
  return (yield* unlessMissing(Effect.as(sent, true))) ?? false
})

/**
 * Sends a signal to the run that was found, unless an earlier run has its key. It returns whether either run has the
 * signal now.
 */
const deliver = Effect.fnUntraced(function* (
  link: Link,
  found: WorkflowExecutionDescription,
  request: Outgoing,
  args: SignalInput
): Effect.fn.Return<boolean, WorkflowError> {
  if (isKeyless(request)) return yield* trySignal(link, request, found.runId, args)
  const message = { signal: request.signal, value: request.value, key: request.key! }
  if (yield* holderOf(link, found, message)) return true
  const isSent = yield* trySignal(link, request, found.runId, args)
  if (isSent) yield* checkKey(link, request.to, found.runId, message)
  return isSent
})

/** Whether an ended run has had a signal, together with that run's history. */
const lookBack = Effect.fnUntraced(function* (link: Link, found: WorkflowExecutionDescription, request: Outgoing) {
  const [{ key, signal, to: id, value }, receipt] = [request, receiptOf(request)]
  const history = yield* translate(link, id, found.runId)
  const message = key === undefined ? undefined : { signal, value, key }
  const hasKey = message && ((yield* hasHad(link, id, history, message)) || (yield* holderOf(link, found, message)))
  return { history, isKnown: Boolean(hasKey || (receipt && history.receipts.has(receipt))) }
})

/** Sends a signal to a run that has not ended. */
export const sendSignal = Effect.fnUntraced(function* (
  link: Link,
  request: Outgoing
): Effect.fn.Return<void, WorkflowError> {
  const [id, args] = [request.to, yield* toArguments(request)]
  if (isKeyless(request) && (yield* trySignal(link, request, undefined, args))) return
  let found = yield* findRun(link, id)
  for (; summary(found).endedAt === undefined; found = yield* findRun(link, id))
    if (yield* deliver(link, found, request, args)) return
  if (request.key === undefined || !(yield* lookBack(link, found, request)).isKnown)
    return yield* new WorkflowError({ id, reason: { _tag: "AlreadyEnded" } })
})

/**
 * Signals the run that has the id, or starts a run with the signal, and returns that run's key. Temporal cannot make a
 * start conditional on which run is the latest. So the ended run is claimed first. Otherwise a run that came and went
 * meanwhile could have had the signal's key.
 */
export const startOrSignal = Effect.fnUntraced(function* (
  link: Link,
  start: StartRequest,
  given: Outgoing,
  trace: Trace | undefined
): Effect.fn.Return<string, WorkflowError> {
  const request = { ...given, key: given.key ?? crypto.randomUUID(), keyless: isKeyless(given) }
  const { key, signal, to: id, value } = request
  const found = yield* unlessMissing(findRun(link, id))
  const clash = found && signalClashOf(summary(found), start)
  if (clash) return yield* clash
  // A forwarded signal has been acknowledged, so it goes to whichever run has the id.
  if (found && isDebounced(found) && summary(found).endedAt === undefined && !given.turn)
    return yield* cannotStartOrSignal(id)
  const salt = crypto.randomUUID()
  const signalArgs = yield* toArguments(request, { start: toStoredStart(start), salt })
  // A run that ends meanwhile must be read again, so that the next run gets its keys.
  if (found && summary(found).endedAt === undefined)
    return (yield* deliver(link, found, request, signalArgs))
      ? found.runId
      : yield* startOrSignal(link, start, request, trace)
  const ended = found && { ...found, ...(yield* lookBack(link, found, request)) }
  if (ended?.isKnown) return ended.runId
  yield* checkTakesPlace(link, found, start)
  const [all, count] = [ended ? SignalKeys.of(ended.history.events).repeatable : [], ended?.memo?.[passedOnKey]]
  const receipts = ended?.history.receipts.carried
  const keys = keysThatFit(all, [start, signalArgs, receipts])
  const options = yield* toOptions(link, id, start, {
    trace,
    salt,
    ...receipts,
    ...(ended && { follows: { runId: ended.runId, keys } }),
    ...(ended && typeof count === "number" && { owed: { from: ended.runId, count } })
  })
  const holders = keyHoldersIn(ended?.memo)
  const known = { ...options.memo, ...(holders.length > 0 && { [keyHoldersKey]: holders }) }
  const memo = ended && keys.length < all.length ? withKeyHolder(known, { runId: ended.runId, at: Date.now() }) : known
  const workflowIdReusePolicy = found ? "ALLOW_DUPLICATE" : "REJECT_DUPLICATE"
  const both = { ...options, memo, workflowIdReusePolicy, signal, signalArgs } as const
  const hasMovedOn = Effect.map(unlessMissing(findRun(link, id)), (latest) => latest?.runId !== found?.runId)
  // The request is never sent twice, so after a lost reply the next run's history shows whether the request has
  // arrived.
  const send = (via: Link) =>
    callFor(via, id, () => link.client.workflow.signalWithStart(start.workflow, both).catch(unlessTaken)).pipe(
      Effect.catch((error) => Effect.flatMap(hasMovedOn, (has) => (has ? Effect.undefined : error)))
    )
  const sent = yield* found ? whileClaimed(link, found, "restart", send) : send(link)
  if (sent === undefined) return yield* startOrSignal(link, start, request, trace)
  const { signaledRunId } = sent
  yield* joinAsAsked(link, start, { id, runId: signaledRunId })
  if (!isKeyless(request)) yield* checkKey(link, id, signaledRunId, { signal, value, key })
  return signaledRunId
})
