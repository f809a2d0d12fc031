// Sends signals, for clients and for bodies alike.
import * as Effect from "effect/Effect"
import type { Event, SignalMessage, Trace } from "../decider/history.ts"
import type { Message } from "../decider/messages.ts"
import { WorkflowError } from "../errors/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import type { Backend } from "./backend.ts"
import { eventsOf, findRun } from "./lookup.ts"
import type { SignalRequest, StartRequest } from "./Starter.ts"
import { creation, ofAnotherWorkflow } from "./starting.ts"

type Keyed = SignalRequest & SignalMessage

const toMessage = ({ key, signal, value }: Keyed, at: number): string =>
  JSON.stringify({ _tag: "Signal", at, signal, value, key } satisfies Message)

/** Whether a history has a signal with this key. */
export const hasHadSignal = (events: ReadonlyArray<Event>, key: string): boolean =>
  events.some((event) =>
    event._tag === "ContinuedAsNew" ? event.keys.includes(key) : event._tag === "SignalReceived" && event.key === key
  )

/** Says whether the run has the signal now. One that has ended may have had it before. */
const deliver = Effect.fnUntraced(function* (
  backend: Backend,
  run: RunRow,
  request: Keyed
): Effect.fn.Return<boolean, WorkflowError> {
  const at = backend.clock.currentTimeMillisUnsafe()
  const write = backend.submit({ _tag: "Post", key: run.key, at, message: toMessage(request, at) })
  if (yield* backend.recovery.requestFor(run.id, write)) return true
  return hasHadSignal(yield* eventsOf(backend, run), request.key)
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
    const run = yield* recovery.requestFor(request.to, store.runById(request.to))
    if (run !== undefined && run.workflow !== start.workflow) return yield* ofAnotherWorkflow(run)
    if (run !== undefined && (yield* deliver(backend, run, request))) return run
    const message = toMessage(request, clock.currentTimeMillisUnsafe())
    const write = creation(backend, start, { key: backend.nextKey(), trace, message }, run ?? null)
    if (yield* recovery.requestFor(request.to, submit(write))) return write.run
  }
})
