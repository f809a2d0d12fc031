// The `pulse` command with all its subcommands.
import * as NodeServices from "@effect/platform-node/NodeServices"
import * as CliOutput from "effect/cli/CliOutput"
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import { createRequire } from "node:module"
import { appRepairs } from "./appRepairs.ts"
import { bulkCommands } from "./bulk.ts"
import { check } from "./check.ts"
import { dashboard } from "./dashboard.ts"
import { fail, presenter } from "./errors.ts"
import { hooks } from "./hooks.ts"
import { keys } from "./keys.ts"
import { migrate } from "./migrate.ts"
import { policy } from "./policy.ts"
import { readCommands } from "./readCommands.ts"
import { Invocation, pulse } from "./root.ts"
import { schedules } from "./schedules.ts"
import { taskLists } from "./taskLists.ts"
import { watches } from "./watches.ts"
import { writeCommands } from "./writeCommands.ts"

const { version } = createRequire(import.meta.url)("../../package.json") as { readonly version: string }

const whole = pulse.pipe(
  Command.withSubcommands([
    ...readCommands,
    dashboard,
    ...writeCommands,
    ...bulkCommands,
    taskLists,
    schedules,
    watches,
    hooks,
    ...appRepairs,
    check,
    migrate,
    keys,
    policy
  ])
)

/** Does what the `Invocation` asks for, and sets its exit code. */
export const runCommand: Effect.Effect<void> = Invocation.use(({ argv }) =>
  Command.runWith(whole, { version })(argv.slice(2))
).pipe(
  Effect.catch(fail),
  // The library throws a `RangeError` for an option that is out of its bounds.
  Effect.catchDefect((defect) => (defect instanceof RangeError ? fail(defect) : Effect.die(defect))),
  Effect.provideService(Logger.LogToStderr, true),
  Effect.provideService(CliOutput.Presenter, presenter),
  Effect.provide(NodeServices.layer)
)
