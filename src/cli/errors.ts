// How a command reports that it has failed.
import * as CliError from "effect/cli/CliError"
import * as CliOutput from "effect/cli/CliOutput"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { camelToSnake, snakeToKebab } from "effect/String"
import { oneLine } from "../internal/text.ts"
import { type Reason, StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import { exitCodes, Invocation } from "./root.ts"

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
  KeyReused: exitCodes.no,
  AlreadyEnded: exitCodes.no,
  NotResumable: exitCodes.no,
  Unsupported: exitCodes.no
}

const exitCodeOf = (error: Error): number => {
  if (error instanceof WorkflowError) return byReason[error.reason._tag]
  if (error instanceof CliError.ShowHelp && error.errors.length === 0) return exitCodes.ok
  return error instanceof StoreError ? exitCodes.store : exitCodes.usage
}

/** Whether `--json` is given. The raw arguments are read, because the error may be that they cannot be parsed. */
const wantsJson = Invocation.useSync(({ argv }) => argv.some((argument) => /^--json(=true)?$/.test(argument)))

const detailsOf = (error: Error): object => {
  if (error instanceof WorkflowError) return { _tag: error._tag, id: error.id, reason: error.reason._tag }
  return { _tag: error instanceof StoreError ? error._tag : "UsageError" }
}

const printJson = (details: object, message: string): Effect.Effect<void> =>
  Console.error(JSON.stringify({ error: { ...details, message } }))

/** Prints the help with the errors in the arguments, or with `--json` those errors alone. */
export const presenter: CliOutput.Presenter = {
  present: (event) =>
    Effect.flatMap(wantsJson, (json) =>
      json && event._tag === "InvalidInvocation"
        ? printJson({ _tag: "UsageError" }, event.errors.map(({ message }) => message).join(" "))
        : CliOutput.defaultPresenter.present(event)
    )
}

/** An error's message. If the error asks for an option of a resume, the message names the flag too. */
export const inCommandWords = (error: Error): string => {
  const needs = error instanceof WorkflowError && error.reason._tag === "NotResumable" && error.reason.needs
  return needs ? `${error.message} Its flag is --${snakeToKebab(camelToSnake(needs))}.` : error.message
}

/** Sets the exit code and prints the error, unless it is a `CliError`, which the presenter has printed. */
export const fail = Effect.fnUntraced(function* (error: Error): Effect.fn.Return<void> {
  const invocation = yield* Invocation
  invocation.exitCode = exitCodeOf(error)
  if (CliError.isCliError(error)) return
  const message = inCommandWords(error)
  yield* (yield* wantsJson) ? printJson(detailsOf(error), message) : Console.error(oneLine(message, 4000))
})
