// Sends signals, for clients and for bodies alike.
import * as Effect from "effect/Effect"
import { signalClashOf } from "../../contract/requests.ts"
import { hasHadSignal, type SignalMessage, type Trace } from "../../model/history.ts"
import type { Message } from "../../model/messages.ts"
import type { SignalRequest, StartRequest } from "../../model/Starter.ts"
import { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import type { Backend } from "./Backend.ts"
import { findRun, outlineOf, summary } from "./inspect.ts"
import { toCreateRun } from "./starting.ts"

type Keyed = SignalRequest & SignalMessage

const toMessage = ({ key, signal, value }: Keyed, at: number): string =>
  JSON.stringify({ _tag: "Signal", at, signal, value, key } satisfies Message)

/** A sealed inbox opens or closes for good within moments. After five seconds its owner is taken for dead. */
const [sealedPause, sealedTries] = [50, 100]

/** Posts a signal, and says whether the run has it. A run that has ended may have had it before. */
export const deliver = Effect.fnUntraced(function* (
  backend: Backend,
  run: RunRow,
  request: Keyed
): Effect.fn.Return<boolean, WorkflowError> {
  const { clock, recovery, store, submit } = backend
  const { id, key } = run
  for (let tries = 0; ; tries++) {
    const at = clock.currentTimeMillisUnsafe()
    const kind = tries < sealedTries ? "signal" : undefined
    if (yield* recovery.retryBrieflyFor(id, submit({ _tag: "Post", kind, key, at, message: toMessage(request, at) })))
      return true
    const [current] = yield* recovery.retryBrieflyFor(id, store.runsByKey([key]))
    if (current?.endedAt !== null) return hasHadSignal(yield* outlineOf(backend, run), request.key)
    yield* Effect.sleep(sealedPause)
  }
})

/** Stores a signal for a run. Its key makes a repeated write harmless. */
export const sendSignal = Effect.fnUntraced(function* (
  backend: Backend,
  request: Keyed
): Effect.fn.Return<void, WorkflowError> {
  if (yield* deliver(backend, yield* findRun(backend, request.to), request)) return
  return yield* new WorkflowError({ id: request.to, reason: { _tag: "AlreadyEnded" } })
})

/** Signals the run that has the id. If there is none, or it has ended, a new one starts with the signal in its inbox. */
export const startOrSignal = Effect.fnUntraced(function* (
  backend: Backend,
  start: StartRequest,
  request: Keyed,
  trace: Trace | undefined
): Effect.fn.Return<RunRow, WorkflowError> {
  const { clock, recovery, store, submit } = backend
  while (true) {
    const run = yield* recovery.retryBrieflyFor(request.to, store.runById(request.to))
    const clash = run && signalClashOf(summary(run), start)
    if (clash) return yield* clash
    if (run !== undefined && (yield* deliver(backend, run, request))) return run
    const message = toMessage(request, clock.currentTimeMillisUnsafe())
    const write = toCreateRun(backend, start, { key: backend.nextKey(), trace, message }, run ?? null)
    if (yield* recovery.retryBrieflyFor(request.to, submit(write))) return write.run
  }
})
