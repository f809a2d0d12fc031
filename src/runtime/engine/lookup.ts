import * as Effect from "effect/Effect"
import { nameProblem } from "../definition/definition.ts"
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
