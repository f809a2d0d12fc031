// What a run's owner does to other runs for it. Each errand is harmless to repeat.
import * as Effect from "effect/Effect"
import { isSameData } from "../../../internal/roundTrip.ts"
import { alreadyExists } from "../../contract/requests.ts"
import type { OpenChild, OpenSignal, OutboundRequest } from "../../decider/Steps.ts"
import type { Trace } from "../../model/history.ts"
import { decoding, read, type RunInput } from "../../model/messages.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import type { Backend } from "../client/Backend.ts"
import { sendSignal } from "../client/signals.ts"
import { createOrFind, isChildOf } from "../client/starting.ts"
import type { RunRow } from "../store/Store.ts"

/** The run on whose behalf an errand is done. */
export interface Sender {
  readonly row: RunRow
  readonly token: string
  readonly trace: Trace | undefined
}

const startChild = Effect.fnUntraced(function* (
  backend: Backend,
  { row, token, trace }: Sender,
  { requested, task, wasStarted }: OpenChild
): Effect.fn.Return<RunInput, WorkflowError> {
  const { delay = 0, detached = false, id, timeout = Infinity } = requested
  const matches = (stored: unknown): boolean => isSameData(stored, requested.payload)
  const link = { key: row.key, task, attached: !detached }
  const origin = { key: backend.nextKey(), trace, wasStarted, parent: { id: row.id, token, link } }
  const child = yield* createOrFind(backend, { ...requested, delay, detached, timeout, matches }, origin)
  const news = { at: backend.clock.currentTimeMillisUnsafe(), task, key: child.key }
  if (child.endedAt !== null)
    return { _tag: "ChildEnded", ...news, outcome: yield* decoding(id, () => read.outcome(child.detail!)) }
  if (isChildOf(child, link)) return { _tag: "ChildStarted", ...news }
  return yield* alreadyExists(id, "It is still running, and a workflow cannot adopt a run that it has not started.")
})

const signal = (
  backend: Backend,
  { row }: Sender,
  { requested, task }: OpenSignal
): Effect.Effect<RunInput, WorkflowError> =>
  Effect.map(sendSignal(backend, { ...requested, key: requested.key ?? `${row.key}-${task}` }), () => ({
    _tag: "SignalSent",
    at: backend.clock.currentTimeMillisUnsafe(),
    task
  }))

/** Gives an errand's answer, or `undefined` if another worker has taken the run over. */
export const sendOutbound = (
  backend: Backend,
  sender: Sender,
  errand: OutboundRequest
): Effect.Effect<RunInput | undefined> =>
  Effect.catch(
    "key" in errand ? startChild(backend, sender, errand) : signal(backend, sender, errand),
    ({ reason }) => {
      if (reason._tag === "StoreFailed") return sendOutbound(backend, sender, errand)
      if (reason._tag === "NotFound" && "key" in errand) return Effect.undefined
      return Effect.succeed<RunInput>({
        _tag: "Refused",
        at: backend.clock.currentTimeMillisUnsafe(),
        task: errand.task,
        reason
      })
    }
  )
