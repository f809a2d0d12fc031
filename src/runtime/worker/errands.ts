// What a run's owner does to other runs for it. Each errand is harmless to repeat.
import * as Effect from "effect/Effect"
import type { Trace } from "../decider/history.ts"
import { type News, read } from "../decider/messages.ts"
import type { Errand, OpenChild, OpenSignal } from "../decider/Steps.ts"
import { isSameData } from "../definition/roundTrip.ts"
import type { Backend } from "../engine/backend.ts"
import { decoding } from "../engine/lookup.ts"
import { sendSignal } from "../engine/signals.ts"
import { alreadyExists, createOrFind, isChildOf } from "../engine/starting.ts"
import type { WorkflowError } from "../errors/WorkflowError.ts"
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
): Effect.fn.Return<News, WorkflowError> {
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
): Effect.Effect<News, WorkflowError> =>
  Effect.map(sendSignal(backend, { ...requested, key: requested.key ?? `${row.key}-${task}` }), () => ({
    _tag: "SignalSent",
    at: backend.clock.currentTimeMillisUnsafe(),
    task
  }))

/** Gives an errand's answer, or `undefined` if another worker has taken the run over. */
export const runErrand = (backend: Backend, sender: Sender, errand: Errand): Effect.Effect<News | undefined> =>
  Effect.catch(
    "key" in errand ? startChild(backend, sender, errand) : signal(backend, sender, errand),
    ({ reason }) => {
      if (reason._tag === "StoreFailed") return runErrand(backend, sender, errand)
      if (reason._tag === "NotFound" && "key" in errand) return Effect.undefined
      return Effect.succeed<News>({
        _tag: "Refused",
        at: backend.clock.currentTimeMillisUnsafe(),
        task: errand.task,
        reason
      })
    }
  )
