import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as NodeServices from "@effect/platform-node/NodeServices"
import * as CliOutput from "effect/cli/CliOutput"
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import { createRequire } from "node:module"
import { bulkCommands } from "./bulk.ts"
import { check } from "./check.ts"
import { dashboard } from "./dashboard.ts"
import { fail, presenter } from "./errors.ts"
import { hooks } from "./hooks.ts"
import { keys } from "./keys.ts"
import { migrate } from "./migrate.ts"
import { policy } from "./policy.ts"
import { readCommands } from "./readCommands.ts"
import { pulse } from "./root.ts"
import { schedules } from "./schedules.ts"
import { taskLists } from "./taskLists.ts"
import { writeCommands } from "./writeCommands.ts"

const { version } = createRequire(import.meta.url)("../../package.json") as { readonly version: string }

pulse.pipe(
  Command.withSubcommands([
    ...readCommands,
    dashboard,
    ...writeCommands,
    ...bulkCommands,
    taskLists,
    schedules,
    hooks,
    check,
    migrate,
    keys,
    policy
  ]),
  Command.run({ version }),
  Effect.catch(fail),
  // The library throws these for an option that is out of its bounds.
  Effect.catchDefect((defect) => (defect instanceof RangeError ? fail(defect) : Effect.die(defect))),
  Effect.provideService(Logger.LogToStderr, true),
  Effect.provideService(CliOutput.Presenter, presenter),
  Effect.provide(NodeServices.layer),
  NodeRuntime.runMain
)
