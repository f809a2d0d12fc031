// An `onEnd` that no worker has tells nobody of a failure, and has no run or backlog that would show it.
import * as Effect from "effect/Effect"
import { counted } from "../internal/text.ts"
import type { Engine } from "../runtime/contract/service.ts"
import type { Finding } from "../runtime/findings/Finding.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"

/** A finding for each hook that no worker has. */
export const ofHooks: Effect.Effect<ReadonlyArray<Finding>, StoreError, Engine> = Effect.map(Runs.hooks, (hooks) =>
  hooks
    .filter(({ served }) => !served)
    .map(({ name, waiting }) => ({
      cause: "MISSING_HANDLER",
      evidence: `No worker has onEnd "${name}", which has ${counted(waiting, "waiting ending")}.`,
      fix: "Start a worker that has it. If it is gone for good, drop it and its endings with pulse hooks remove."
    }))
)
