// Sends signals. Temporal takes any signal and the run ignores a repeat, so only history can tell a sender about its key.
import * as Effect from "effect/Effect"
import * as Hex from "effect/encoding/Hex"
import * as Schedule from "effect/Schedule"
import * as Struct from "effect/Struct"
import { digestOfJson } from "../internal/digest.ts"
import { digestOf } from "../internal/ids.ts"
import { signalClashOf } from "../runtime/contract/requests.ts"
import { toStoredStart } from "../runtime/contract/storedStart.ts"
import type { Event, SignalMessage, Trace } from "../runtime/model/history.ts"
import { keyReused, signalId, SignalKeys } from "../runtime/model/SignalKeys.ts"
import { isKeyless, type SignalRequest, type StartRequest } from "../runtime/model/Starter.ts"
import { WorkflowError } from "../runtime/model/WorkflowError.ts"
import { isInvalid, isMissing } from "./failures.ts"
import type { Translation } from "./history.ts"
import { findRun, translate } from "./inspect.ts"
import { callFor, type Link, unlessMissing } from "./link.ts"
import { summary } from "./list.ts"
import { keysThatFit, type SignalInput, tooLarge } from "./protocol.ts"
import type { SignalReceipt } from "./Receipts.ts"
import { toOptions } from "./starting.ts"

/**
 * Whether a run has had a signal with this name and key. It fails if the first such signal had another value, which it
 * looks for back through the runs that have handed the key on.
 */
export const hasHad = Effect.fnUntraced(function* (
  link: Link,
  id: string,
  history: Translation,
  message: SignalMessage
): Effect.fn.Return<boolean, WorkflowError> {
  if (!SignalKeys.of(history.events).has(message)) return false
  const isFirst = (event: Event): boolean => event._tag === "SignalReceived" && signalId(event) === signalId(message)
  const first = history.events.find(isFirst)
  if (first?._tag === "SignalReceived")
    return digestOfJson(first.value) === digestOfJson(message.value) || (yield* keyReused(id, message))
  const earlier = history.previous && (yield* unlessMissing(translate(link, id, history.previous)))
  if (earlier) yield* hasHad(link, id, earlier, message)
  return true
})

/** `hasHad` for the run that has the id now. */
export const latestHasHad = (link: Link, id: string, message: SignalMessage): Effect.Effect<boolean, WorkflowError> =>
  findRun(link, id).pipe(
    Effect.flatMap(({ runId }) => translate(link, id, runId)),
    Effect.flatMap((history) => hasHad(link, id, history, message))
  )

/** Checks the key of a signal that has been sent. History lacks the signal for as long as a workflow task is under way. */
const checkKey = (link: Link, id: string, message: SignalMessage): Effect.Effect<unknown, WorkflowError> =>
  Effect.repeat(latestHasHad(link, id, message), {
    until: (isKnown) => isKnown,
    schedule: Schedule.spaced("50 millis"),
    times: 600
  })

/** gRPC repeats a call whose answer is lost, so every signal has a key. */
const toArguments = (
  request: SignalRequest,
  start: SignalInput[3] = null
): Effect.Effect<SignalInput, WorkflowError> => {
  const { key = crypto.randomUUID(), receipt, to, value } = request
  const reason = tooLarge("signal", start ? [value, start] : value)
  if (reason) return new WorkflowError({ id: to, reason })
  const marks = {
    keyless: isKeyless(request),
    ...(receipt && { receipt: Struct.pick(receipt, ["sender", "number"]) })
  }
  return Effect.succeed([value, key, Date.now(), start, marks])
}

/** Where a handle takes the id of its request. The SDK does not export the symbol, so a test pins it. */
const signalOptions = Symbol.for("__temporal_internal_client_workflow_signal_options")

/** Temporal records the signals with one request id once, so the repeats of a receipt do not count against a run's limit. */
const handleFor = (link: Link, id: string, receipt: SignalReceipt | undefined) =>
  Object.assign(
    link.client.workflow.getHandle(id),
    receipt && { [signalOptions]: { requestId: Hex.encode(digestOf(`${receipt.sender} ${receipt.number}`)) } }
  )

/** Sends a signal, and says whether an open run has taken it. A run that has had too many signals refuses more. */
const trySignal = (link: Link, id: string, signal: string, args: SignalInput): Effect.Effect<boolean, WorkflowError> =>
  link
    .call(() => handleFor(link, id, args[4]?.receipt).signal(signal, ...args))
    .pipe(
      Effect.as(true),
      Effect.catch(({ cause, message }) =>
        isMissing(cause)
          ? Effect.succeed(false)
          : new WorkflowError({ id, reason: { _tag: isInvalid(cause) ? "Invalid" : "StoreFailed", message } })
      )
    )

/** Sends a signal to a run that has not ended. */
export const sendSignal = Effect.fnUntraced(function* (
  link: Link,
  request: SignalRequest
): Effect.fn.Return<void, WorkflowError> {
  const { key, receipt, signal, to: id, value } = request
  const isSent = yield* trySignal(link, id, signal, yield* toArguments(request))
  if (isSent) return void (!isKeyless(request) && (yield* checkKey(link, id, { signal, value, key: key! })))
  const { runId } = yield* findRun(link, id)
  const ended = key === undefined ? undefined : yield* translate(link, id, runId)
  const isKnown =
    ended &&
    ((yield* hasHad(link, id, ended, { signal, value, key: key! })) || (receipt && ended.receipts.has(receipt)))
  if (!isKnown) return yield* new WorkflowError({ id, reason: { _tag: "AlreadyEnded" } })
})

/** Signals the run that has the id, or starts one with the signal, and gives that run's key. */
export const startOrSignal = Effect.fnUntraced(function* (
  link: Link,
  start: StartRequest,
  request: SignalRequest,
  trace: Trace | undefined
): Effect.fn.Return<string, WorkflowError> {
  const { key, signal, to: id, value } = request
  const message = key === undefined ? undefined : { signal, value, key }
  const run = yield* unlessMissing(Effect.map(findRun(link, id), summary))
  const clash = run && signalClashOf(run, start)
  if (clash) return yield* clash
  const salt = crypto.randomUUID()
  const signalArgs = yield* toArguments(request, { start: toStoredStart(start), salt })
  const checked = (runId: string): Effect.Effect<string, WorkflowError> =>
    isKeyless(request) ? Effect.succeed(runId) : Effect.as(checkKey(link, id, message!), runId)
  // A run that ends meanwhile has to be read, so that the next one gets its keys.
  if (run !== undefined && run.endedAt === undefined)
    return yield* (yield* trySignal(link, id, signal, signalArgs))
      ? checked(run.key)
      : startOrSignal(link, start, request, trace)
  const ended = run && (yield* translate(link, id, run.key))
  if (ended && message && (yield* hasHad(link, id, ended, message))) return run.key
  const follows = ended && {
    runId: run.key,
    keys: keysThatFit(SignalKeys.of(ended.events).repeatable, [start, signalArgs])
  }
  const options = yield* toOptions(id, start, { trace, salt, follows, ...ended?.receipts.carried })
  const both = { ...options, workflowIdReusePolicy: "ALLOW_DUPLICATE", signal, signalArgs } as const
  const { signaledRunId } = yield* callFor(link, id, () => link.client.workflow.signalWithStart(start.workflow, both))
  return yield* checked(signaledRunId)
})
