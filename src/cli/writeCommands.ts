// The commands that start, end and repair runs.
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { brief } from "../diagnosis/narrate.ts"
import { counted, oneLine } from "../internal/text.ts"
import * as RetryPolicy from "../policy/RetryPolicy.ts"
import { toStartRequest } from "../runtime/contract/requests.ts"
import { Engine } from "../runtime/contract/service.ts"
import { problemOf } from "../runtime/decider/outcome.ts"
import { makeCodec } from "../runtime/model/codec.ts"
import * as Runs from "../runtime/Runs.ts"
import * as Signal from "../runtime/Signal.ts"
import { duration, filter, json, maybeRunId, name, runId } from "./inputs.ts"
import { answer, type Root, text, toggle, UsageError, withEngine } from "./root.ts"

const optional = <A>(flag: Flag.Flag<A>): Flag.Flag<A | undefined> =>
  Flag.map(Flag.optional(flag), Option.getOrUndefined)

const start = Command.make(
  "start",
  {
    workflow: name("workflow"),
    payload: json("payload"),
    id: text("id", "The run's id; starting it twice is harmless"),
    taskList: text("task-list", "Needed unless it is default: the workflow's definition is not known here"),
    timeout: optional(duration("timeout", "Bounds the run")),
    delay: optional(duration("delay", "Begin this much later")),
    wait: toggle("wait", "Wait for its end; exit with 1 unless it succeeds")
  },
  Effect.fnUntraced(function* ({ payload, wait, workflow, ...options }) {
    const definition = {
      name: workflow,
      payload: makeCodec("The payload", Schema.Json),
      taskList: undefined,
      timeout: Infinity
    }
    const { id, outcome } = yield* (yield* Engine).start(yield* toStartRequest(definition, payload, options))
    if (!wait) return yield* answer({ id }, [id])
    const ended = yield* outcome
    const words = ended._tag === "Succeeded" ? brief(ended.value, Infinity) : oneLine(problemOf(id, ended)!, 4000)
    yield* answer({ id, outcome: ended }, [words], ended._tag === "Succeeded")
  }, withEngine)
).pipe(Command.withDescription("Start a run, and print its id"))

const signal = Command.make(
  "signal",
  {
    id: runId,
    signal: name("signal"),
    value: json("value"),
    key: text("key", "A run takes only the first signal with this key")
  },
  Effect.fnUntraced(function* ({ id, key, signal, value }) {
    yield* Signal.make(signal, Schema.Json).send(id, value, { key })
    yield* answer({ id, signal }, ["Sent."])
  }, withEngine)
).pipe(Command.withDescription("Send a signal to a run"))

const ending = (verb: string, end: typeof Runs.cancel, description: string, done: string) =>
  Command.make(
    verb,
    { id: runId, note: text("note", "Why; kept in its history") },
    Effect.fnUntraced(function* ({ id, note }) {
      const accepted = yield* end(id, { note })
      const isParked = (yield* Runs.describe(id)).status === "parked"
      const words = isParked ? "It is parked, so this waits until its code matches again. terminate ends it now." : done
      yield* answer({ id, accepted }, [accepted ? words : "It had ended already."], accepted)
    }, withEngine)
  ).pipe(Command.withDescription(description))

const selection = { id: maybeRunId, ...filter, all: toggle("all", "Every run that the other filters leave") }

/** One run, or with a filter many. Saying nothing does not mean all. */
const select = (id: string | undefined, all: boolean, given: Runs.Filter): Effect.Effect<void, UsageError> =>
  (id === undefined) === (all || Object.values(given).some((value) => value !== undefined))
    ? Effect.void
    : new UsageError({ message: "Give either a run's id, or filters such as --workflow, --since or --all." })

const report = (done: string, { ids, refused }: Runs.Repaired): Effect.Effect<void, never, Root> => {
  const reasons = refused.map(({ id, message }) => ({ id, message }))
  const lines = [`${done} ${counted(ids.length, "run")}.`, ...reasons.map(({ message }) => oneLine(message, 4000))]
  return answer({ ids, refused: reasons }, lines, ids.length > 0 && refused.length === 0)
}

const resume = Command.make(
  "resume",
  {
    ...selection,
    policy: text("policy", "A policy file for the steps that are taken up again"),
    repeatAtMostOnce: toggle("repeat-at-most-once", "An atMostOnce step has not taken effect, and may run again"),
    ignoreFinalizers: toggle("ignore-finalizers", "What finalizers have run since the failure undid nothing"),
    fromStep: optional(Flag.withDescription(Flag.Int("from-step"), "The number of the failed step to go on from"))
  },
  Effect.fnUntraced(function* ({ all, fromStep, id, ignoreFinalizers, policy, repeatAtMostOnce, ...given }) {
    yield* select(id, all, given)
    const options = {
      fromStep,
      ignoreFinalizers,
      repeatAtMostOnce,
      retry: policy === undefined ? undefined : yield* RetryPolicy.fromFile(policy)
    }
    yield* report(
      "Resumed",
      id === undefined
        ? yield* Runs.resumeAll(given, options)
        : yield* Effect.as(Runs.resume(id, options), { ids: [id], refused: [] })
    )
  }, withEngine)
).pipe(Command.withDescription("Take failed runs on from their failed step"))

const retryNow = Command.make(
  "retry-now",
  selection,
  Effect.fnUntraced(function* ({ all, id, ...given }) {
    yield* select(id, all, given)
    const repaired =
      id === undefined ? yield* Runs.retryNowAll(given) : { ids: (yield* Runs.retryNow(id)) ? [id] : [], refused: [] }
    yield* report("Found a backoff to skip in", repaired)
  }, withEngine)
).pipe(Command.withDescription("Skip the backoffs of runs"))

const purge = Command.make(
  "purge",
  { olderThan: duration("older-than", "Remove the runs that ended at least this long ago") },
  Effect.fnUntraced(function* (options) {
    const purged = yield* Runs.purge(options)
    yield* answer({ purged }, [`Purged ${counted(purged, "run")}.`])
  }, withEngine)
).pipe(Command.withDescription("Remove old runs that have ended"))

/** The commands that change runs. */
export const acting = [
  start,
  signal,
  ending("cancel", Runs.cancel, "Interrupt a run; its finalizers and compensation run", "It is being cancelled."),
  ending("terminate", Runs.terminate, "End a run at once, with no finalizer", "Terminated."),
  resume,
  retryNow,
  purge
] as const
