// `pulse migrate`, for a deploy whose workers may not change tables.
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { toggle } from "./inputs.ts"
import { appFlags, openAppTables } from "./outbox.ts"
import { engineLayer, printResult, pulse } from "./root.ts"

/** `pulse migrate`. */
export const migrate = Command.make(
  "migrate",
  { create: toggle("create", "Create the store if it does not exist"), ...appFlags },
  Effect.fnUntraced(function* ({ create, ...flags }) {
    // A wrong name should fail before anything has been changed.
    const tables = yield* openAppTables(flags)
    yield* Effect.provide(Effect.void, engineLayer({ migrate: true, create }))
    for (const { prepare } of tables) yield* Effect.mapError(prepare, ({ message }) => new StoreError({ message }))
    yield* printResult({ migrated: true }, [
      (yield* pulse).temporal ? "Temporal needs no migration." : "The store has the current format.",
      ...tables.map(({ title }) => `${title} has the current format.`)
    ])
  }, Effect.scoped)
).pipe(Command.withDescription("Bring a store to the format of this release, once its old workers have stopped"))
