// The commands that start, message and remove runs.
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { brief, signalsAwaited } from "../diagnosis/narrate.ts"
import { millisOrZero } from "../internal/duration.ts"
import { hideSecrets } from "../internal/secrets.ts"
import { oneLine } from "../internal/text.ts"
import { describePurge } from "../runtime/contract/purges.ts"
import { Engine } from "../runtime/contract/service.ts"
import { sendUntyped, untypedRequest } from "../runtime/contract/untyped.ts"
import { problemOf } from "../runtime/decider/outcome.ts"
import { IfExists } from "../runtime/model/history.ts"
import * as Runs from "../runtime/Runs.ts"
import { definitionFlags, publishedRequest } from "./definitions.ts"
import { duration, json, name, optional, runId, runOptions, text, toggle } from "./inputs.ts"
import { printResult, pulse, type Root, UsageError, withEngine } from "./root.ts"

const printOutcome = (id: string, stored: Runs.Outcome): Effect.Effect<void, never, Root> => {
  const outcome = hideSecrets(stored)
  // A declared error may have no message.
  const error = outcome._tag === "Failed" ? brief(outcome.error, 4000) : ""
  const words = outcome._tag === "Succeeded" ? brief(outcome.value, Infinity) : oneLine(problemOf(id, outcome)!, 4000)
  return printResult({ id, outcome }, [words || error], outcome._tag === "Succeeded")
}

const start = Command.make(
  "start",
  {
    workflow: name("workflow"),
    payload: json("payload"),
    id: text("id", "The run's id; starting it twice is harmless"),
    ifExists: optional(
      Flag.Literals("if-exists", IfExists.literals).pipe(
        Flag.withDescription(
          "What to do if a run has that id; restartIfFailed replaces one that has not succeeded, and restartIfEnded any that has ended"
        )
      )
    ),
    ...runOptions,
    delay: optional(duration("delay", "Begin this much later")),
    quiet: optional(
      duration("debounce", "Share a run with other starts of this id, which begins once they pause this long")
    ),
    atMost: optional(
      duration("debounce-at-most", "Begin this long after the first of those starts, although more keep coming")
    ),
    inOrder: text("in-order", "Run it after the runs that were started with this key before"),
    ...definitionFlags,
    wait: toggle("wait", "Wait for its end; exit with 1 unless it succeeds")
  },
  Effect.fnUntraced(function* ({ atMost, job, limitKey, payload, quiet, unchecked, wait, workflow, ...given }) {
    if (atMost !== undefined && quiet === undefined)
      return yield* new UsageError({ message: "--debounce-at-most needs --debounce, which says how long a pause is." })
    const options = { ...given, ...(quiet !== undefined && { debounce: { quiet, atMost } }) }
    const request = yield* publishedRequest({ workflow, payload, job, limitKey, unchecked }, options)
    const engine = yield* Engine
    const attachedTo = request.ifExists === "attach" && !request.debounce ? options.id : undefined
    const earlier =
      attachedTo &&
      (yield* Effect.catchReason(engine.summary(attachedTo), "WorkflowError", "NotFound", () => Effect.undefined))
    const { id, outcome } = yield* engine.start(request)
    if (earlier && earlier.endedAt !== undefined && earlier.status !== "succeeded" && !(yield* pulse).json)
      yield* Console.error(
        oneLine(
          `Nothing was started: run "${id}" exists, and its status is ${earlier.status}. To replace it, add --if-exists restartIfFailed.`,
          4000
        )
      )
    if (!wait) return yield* printResult({ id }, [id])
    yield* printOutcome(id, yield* outcome)
  }, withEngine)
).pipe(Command.withDescription("Start a run or a job as its workers define it, and print its id"))

/** A warning for a signal that an open run does not wait for, which is likely a slip. */
const ifUnawaited = (run: Runs.RunDescription, signal: string): Array<string> => {
  if (run.endedAt !== undefined || run.awaitedSignals.includes(signal)) return []
  const advice = run.awaitedUpdates?.includes(signal)
    ? ` "${signal}" is an update, which only pulse update reaches.`
    : ""
  return [
    oneLine(`It stays unread until the run asks for "${signal}". ${signalsAwaited(run.awaitedSignals)}${advice}`, 4000)
  ]
}

const signal = Command.make(
  "signal",
  {
    id: runId,
    signal: name("signal"),
    value: json("value"),
    key: text("key", "Makes a repeat harmless; another value under the same key is refused")
  },
  Effect.fnUntraced(function* ({ id, key, signal, value }) {
    const run = yield* Effect.orElseSucceed(Runs.describe(id), () => undefined)
    yield* sendUntyped(id, signal, value, { key })
    yield* printResult({ id, signal }, ["Sent.", ...(run ? ifUnawaited(run, signal) : [])])
  }, withEngine)
).pipe(Command.withDescription("Send a signal to a run"))

const update = Command.make(
  "update",
  {
    id: runId,
    update: name("update"),
    request: json("request"),
    key: text("key", "The same key gives the same answer")
  },
  Effect.fnUntraced(function* ({ id, key, request, update }) {
    yield* printOutcome(id, yield* (yield* Engine).request(yield* untypedRequest(id, update, request, { key })))
  }, withEngine)
).pipe(Command.withDescription("Send a request to a run, and print its answer; exit with 1 if it is refused"))

const discardSignal = Command.make(
  "discard-signal",
  { id: runId, reference: name("reference") },
  Effect.fnUntraced(function* ({ id, reference }) {
    const accepted = yield* Runs.discardSignal(id, reference)
    const words = accepted
      ? "A worker drops the signal of that reference. pulse show then says so."
      : "It is not parked by a signal with that reference. pulse diagnose gives the reference, if there is one."
    yield* printResult({ id, accepted }, [words], accepted)
  }, withEngine)
).pipe(
  Command.withDescription("Drop the signal or request that has parked a run, by the reference that pulse show gives")
)

const purge = Command.make(
  "purge",
  { olderThan: duration("older-than", "Remove the runs that ended at least this long ago") },
  Effect.fnUntraced(function* (options) {
    const done = yield* (yield* Engine).purge(millisOrZero("olderThan", options.olderThan))
    yield* printResult(done, [describePurge(done)])
  }, withEngine)
).pipe(Command.withDescription("Remove old runs that have ended"))

/** The commands that start, message and remove runs. */
export const writeCommands = [start, signal, update, discardSignal, purge] as const
