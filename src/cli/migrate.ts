// `pulse migrate`, for a deploy whose workers may not change tables.
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import { prepareTables } from "../outbox/schema.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { toggle } from "./inputs.ts"
import { openOutbox, outboxFlags } from "./outbox.ts"
import { engineLayer, printResult, pulse } from "./root.ts"

/** `pulse migrate`. */
export const migrate = Command.make(
  "migrate",
  { create: toggle("create", "Create the store if it does not exist"), ...outboxFlags },
  Effect.fnUntraced(function* ({ create, ...flags }) {
    // A wrong name should fail before anything has been changed.
    const outbox = yield* openOutbox(flags)
    yield* Effect.provide(Effect.void, engineLayer({ migrate: true, create }))
    if (outbox)
      yield* Effect.mapError(prepareTables(outbox.sql, outbox.table), ({ message }) => new StoreError({ message }))
    yield* printResult({ migrated: true }, [
      (yield* pulse).temporal ? "Temporal needs no migration." : "The store has the current format.",
      ...(outbox ? [`The outbox ${outbox.table} has the current format.`] : [])
    ])
  }, Effect.scoped)
).pipe(Command.withDescription("Bring a store to the format of this release, once its old workers have stopped"))
