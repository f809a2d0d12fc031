// Corrects the filters that an operator types.
import * as Effect from "effect/Effect"
import type { Engine } from "../runtime/contract/service.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"

/** The value of a filter after a correction, such as `HTTP_503` for `503`. A value that some run has as it was typed stays. */
export const corrected = (
  filter: string,
  typed: string,
  correct: (text: string) => string
): Effect.Effect<string, StoreError, Engine> =>
  correct(typed) === typed
    ? Effect.succeed(typed)
    : Effect.map(Runs.list({ [filter]: typed, limit: 1 }), (runs) => (runs.length > 0 ? typed : correct(typed)))
