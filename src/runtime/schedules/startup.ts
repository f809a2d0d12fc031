import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { Engine } from "../contract/service.ts"
import type { Handler } from "../model/handler.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"

/** A handler that does something before its worker takes work, and waits for a store that is down. */
export const atStartup = (install: (taskList: string) => Effect.Effect<void, WorkflowError, Engine>): Handler => {
  const onStart = (taskList: string): Effect.Effect<void, never, Engine> =>
    Effect.orDie(
      Effect.retry(install(taskList), {
        while: ({ reason }) => reason._tag === "StoreFailed",
        schedule: Schedule.spaced("100 millis")
      })
    )
  return { build: Effect.succeed([{ onStart }]) }
}
