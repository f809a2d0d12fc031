// Starts a run's children and sends its signals. Each such request is harmless to repeat.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { isSameData } from "../../../internal/roundTrip.ts"
import { cannotAdopt } from "../../contract/requests.ts"
import { type OpenChild, type OpenSignal, type OutboundRequest } from "../../decider/Steps.ts"
import type { Trace } from "../../model/history.ts"
import { decoding, read, type RunInput } from "../../model/messages.ts"
import { EncryptionError } from "../../model/sealed.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import { briefly, storeNow } from "../client/calls.ts"
import type { Services } from "../client/services.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { sendSignal, standingOfSender } from "../client/signals.ts"
import { createOrFind, isChildOf } from "../client/starting.ts"
import { endIfWaiting } from "../client/waitingRuns.ts"
import { ofSentSignal } from "../store/entries.ts"
import type { RunRow } from "../store/Store.ts"

/** The run that makes a request, with its owner's token. */
export interface Sender {
  readonly row: RunRow
  readonly token: string
  readonly trace: Trace | undefined
}

const startChild = Effect.fnUntraced(function* (
  { row, token, trace }: Sender,
  { requested, task, wasStarted }: OpenChild
): Effect.fn.Return<RunInput, WorkflowError, Services> {
  const { delay = 0, detached = false, id, timeout = Infinity } = requested
  const matches = (stored: unknown): boolean => isSameData(stored, requested.payload)
  const link = { key: row.key, task, attached: !detached }
  const origin = { key: (yield* StoreTime).nextKey(), trace, wasStarted, parent: { id: row.id, token, link } }
  const child = yield* createOrFind({ ...requested, delay, detached, timeout, matches }, origin)
  const input = { at: yield* storeNow, task, key: child.key }
  if (child.endedAt !== null)
    return { _tag: "ChildEnded", ...input, outcome: yield* decoding(id, () => read.outcome(child.detail!)) }
  if (isChildOf(child, link)) return { _tag: "ChildStarted", ...input }
  return yield* cannotAdopt(id)
})

const signal = Effect.fnUntraced(function* (
  { row, token }: Sender,
  { requested, task }: OpenSignal
): Effect.fn.Return<RunInput | undefined, WorkflowError, Services> {
  const sender = { key: row.key, token, entry: ofSentSignal(task) }
  const madeUp = requested.key === undefined && { key: `${row.key}-${task}`, keyless: true }
  const sent = yield* Effect.result(sendSignal({ ...requested, ...madeUp, sender }))
  if (Result.isFailure(sent)) {
    const standing = yield* standingOfSender(requested.to, sender)
    if (standing === "takenOver") return undefined
    if (standing === "open") return yield* sent.failure
  }
  return { _tag: "SignalSent", at: yield* storeNow, task }
})

/** A request that has no answer yet, because this worker cannot decrypt what the other run has stored. */
export interface Undecrypted {
  readonly _tag: "Undecrypted"
  readonly reason: string
  readonly missingKey: string | undefined
}

/** Sends a request and gives its answer, or `undefined` if another worker has taken the run over. */
export const sendOutbound = (
  sender: Sender,
  request: OutboundRequest
): Effect.Effect<RunInput | Undecrypted | undefined, never, Services> =>
  Effect.catch(
    request.kind === "child" ? startChild(sender, request) : signal(sender, request),
    ({ cause, message, reason }): ReturnType<typeof sendOutbound> => {
      if (cause instanceof EncryptionError)
        return Effect.succeed({ _tag: "Undecrypted", reason: message, missingKey: cause.missingKey })
      if (reason._tag === "StoreFailed") return Effect.delay(sendOutbound(sender, request), "100 millis")
      if (reason._tag === "NotFound" && request.kind === "child") return Effect.undefined
      return Effect.map(storeNow, (at): RunInput => ({ _tag: "Refused", at, task: request.task, reason }))
    }
  )

/** Ends the cancelled children that are only waiting, because their task lists may have no worker to do so. */
export const endWaitingChildren = (children: ReadonlyArray<OpenChild>): Effect.Effect<void, never, Services> =>
  Effect.forEach(
    children,
    ({ key }) =>
      Effect.ignore(
        Effect.flatMap(
          briefly((store) => store.runsByKey([key!])),
          (found) => Effect.forEach(found, endIfWaiting)
        )
      ),
    { concurrency: outboundAtOnce, discard: true }
  )

/** Children are started this many at a time, so that the first can end while the last still wait. */
export const outboundAtOnce = 100
