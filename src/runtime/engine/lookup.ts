import * as Effect from "effect/Effect"
import type { Event, EventOf } from "../decider/history.ts"
import { read } from "../decider/messages.ts"
import { nameProblem } from "../definition/checks.ts"
import { messageOf } from "../errors/text.ts"
import { WorkflowError } from "../errors/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import type { Backend } from "./backend.ts"

/** The run that has this id now. */
export const findRun = Effect.fnUntraced(function* (
  { recovery, store }: Backend,
  id: string
): Effect.fn.Return<RunRow, WorkflowError> {
  const run = nameProblem(id.slice(0, 1000)) ? undefined : yield* recovery.requestFor(id, store.runById(id))
  return run ?? (yield* new WorkflowError({ id, reason: { _tag: "NotFound" } }))
})

/** Decodes what is stored about a run. */
export const decoding = <A>(id: string, decode: () => A): Effect.Effect<A, WorkflowError> =>
  Effect.try({
    try: decode,
    catch: (error) =>
      new WorkflowError({
        id,
        reason: { _tag: "Invalid", message: `what is stored cannot be read: ${messageOf(error)}` }
      })
  })

/** A run's stored events, from a position and before another. */
export const eventsOf = (
  { recovery, store }: Backend,
  { id, key }: RunRow,
  from = 0,
  before?: number
): Effect.Effect<Array<Event>, WorkflowError> =>
  Effect.flatMap(recovery.requestFor(id, store.history(key, from, before)), (stored) =>
    decoding(id, () => stored.map(read.event))
  )

/** A run's first event, unless it has been purged. */
export const startOf = (
  backend: Backend,
  run: RunRow
): Effect.Effect<EventOf<"RunStarted"> | undefined, WorkflowError> =>
  Effect.map(eventsOf(backend, run, 0, 1), ([first]) => (first?._tag === "RunStarted" ? first : undefined))
