import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as NodeServices from "@effect/platform-node/NodeServices"
import * as CliError from "effect/cli/CliError"
import * as Command from "effect/cli/Command"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import { createRequire } from "node:module"
import { oneLine } from "../internal/text.ts"
import { type Reason, StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import { policy } from "./policy.ts"
import { readCommands } from "./readCommands.ts"
import { exitCodes, pulse } from "./root.ts"
import { writeCommands } from "./writeCommands.ts"
import { schedules } from "./schedules.ts"

const { version } = createRequire(import.meta.url)("../../package.json") as { readonly version: string }

const byReason: Record<Reason["_tag"], number> = {
  NotFound: exitCodes.notFound,
  StoreFailed: exitCodes.store,
  Invalid: exitCodes.usage,
  PayloadTooLarge: exitCodes.usage,
  TimedOut: exitCodes.no,
  Cancelled: exitCodes.no,
  Terminated: exitCodes.no,
  Failed: exitCodes.no,
  CompensationFailed: exitCodes.no,
  HistoryTooLong: exitCodes.no,
  AlreadyExists: exitCodes.no,
  AlreadyEnded: exitCodes.no,
  NotResumable: exitCodes.no,
  Unsupported: exitCodes.no
}

const exitCodeOf = (error: Error): number => {
  if (error instanceof WorkflowError) return byReason[error.reason._tag]
  if (error instanceof CliError.ShowHelp && error.errors.length === 0) return exitCodes.ok
  return error instanceof StoreError ? exitCodes.store : exitCodes.usage
}

/** Sets the exit code and prints the error, unless it is a `CliError`, which has been printed with the help already. */
const fail = (error: Error): Effect.Effect<void> => {
  process.exitCode = exitCodeOf(error)
  return CliError.isCliError(error) ? Effect.void : Console.error(oneLine(error.message, 4000))
}

pulse.pipe(
  Command.withSubcommands([...readCommands, ...writeCommands, schedules, policy]),
  Command.run({ version }),
  Effect.catch(fail),
  // The library throws these for an option that is out of its bounds.
  Effect.catchDefect((defect) => (defect instanceof RangeError ? fail(defect) : Effect.die(defect))),
  Effect.provideService(Logger.LogToStderr, true),
  Effect.provide(NodeServices.layer),
  NodeRuntime.runMain
)
