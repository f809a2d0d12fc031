// The code of a bad deploy, for `pulse check`: a payment's payload has changed, and the other handlers are gone.
import { Effect, Schema } from "effect"
import { Workflow } from "effect-pulse"

export const handlers = [Workflow.make("Pay", { payload: Schema.Int }).implement(() => Effect.void)]
