import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { checkEffect } from "../internal/checkEffect.ts"
import { hideSecrets } from "../internal/secrets.ts"
import { messageOf, oneLine } from "../internal/text.ts"
import { missingHandler, problemIn, type RehearsalOptions, rehearsalOptions } from "../runtime/contract/check.ts"
import { isUserDefined } from "../runtime/contract/definitions.ts"
import { ExportedRun } from "../runtime/contract/views.ts"
import { Execution } from "../runtime/decider/Execution.ts"
import { rehearse } from "../runtime/decider/rehearsal.ts"
import { withAddresses } from "../runtime/model/formats/format2Requests.ts"
import { buildRegistry, type ErrorOf, type Handlers, type Registry, type ServicesOf } from "../runtime/model/handler.ts"
import { handlerOf } from "../runtime/model/job.ts"
import { scheduleOf } from "../runtime/model/ownRuns.ts"
import { workOfSchedule } from "../runtime/schedules/check.ts"
import { stateIn } from "../runtime/schedules/stored.ts"
import { builtInHandlers } from "../runtime/serving/builtIn.ts"
import { TestEngineError } from "./TestEngineError.ts"

const decode = (exported: ExportedRun | string): Effect.Effect<ExportedRun, TestEngineError> =>
  Effect.mapError(
    typeof exported === "string"
      ? Schema.decodeUnknownEffect(Schema.fromJsonString(ExportedRun))(exported.trim())
      : Schema.decodeUnknownEffect(ExportedRun)(exported),
    ({ message }) =>
      new TestEngineError({ message: `This is not what pulse export or Runs.exportHistory gives: ${oneLine(message)}` })
  )

/** What a worker would make of a run. A run that has ended is only replayed. */
const problemOf = (registry: Registry, shared: RehearsalOptions, run: ExportedRun): string | undefined => {
  const { checkpoints = [], id: runId, inbox = [], key: seed, taskList, workflow } = run
  const events = run.events.filter(({ _tag }) => _tag !== "RunEnded").map(withAddresses)
  const [first, isLive] = [events[0]!, events.length === run.events.length]
  const job = first._tag === "RunStarted" && first.job !== undefined
  const missing = job && !isLive ? undefined : missingHandler(registry, handlerOf({ workflow, job }))
  if (missing !== undefined) return missing
  const options = { ...shared, code: registry.workflows.get(workflow), runId, seed, taskList }
  const execution = new Execution(options, events)
  if (!isLive) return execution.problem

  // The time is that of the export, so a test gives the same answer on any day.
  const now = Math.max(events.at(-1)!.at, inbox.at(-1)?.at ?? 0)
  const rehearsal = rehearse(execution, inbox, now, () => new Execution(options, events))
  const signals = inbox.filter((message) => message._tag === "Signal")
  const schedule = scheduleOf({ id: runId, workflow }) === undefined ? undefined : stateIn(events, signals, now)
  const hasActivities = [...registry.activities.keys()].some(isUserDefined)
  const work = [
    ...rehearsal.work.filter(
      ({ kind, name }) => hasActivities || (registry.workflows.has(name) && kind === "workflow")
    ),
    ...(schedule ? workOfSchedule(schedule) : [])
  ]
  return problemIn(
    { registry, taskList },
    { ...rehearsal, work },
    (attempt) => checkpoints.find(({ task }) => task === attempt.task)?.checkpoint
  )
}

/**
 * `Worker.check` for one exported run, or its JSON text. It fails with the reason for which the run would not go on. If
 * there is no activity among the handlers, a workflow's waiting attempts are left out.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Runs, Workflow } from "effect-pulse"
 * import { TestEngine } from "effect-pulse/testing"
 *
 * const handlers = [Workflow.make("Trial").implement(() => Effect.sleep("30 days"))]
 * const check = Effect.flatMap(Runs.exportHistory("trial:ada"), (run) => TestEngine.replay(handlers, run))
 * ```
 */
export const replay = <const H extends Handlers>(
  handlers: H,
  exported: ExportedRun | string
): Effect.Effect<void, TestEngineError | ErrorOf<H>, Exclude<ServicesOf<H>, Scope.Scope>> =>
  Effect.gen(function* () {
    yield* checkEffect
    const run = yield* decode(exported)
    const registry = yield* buildRegistry<H>([...handlers, ...builtInHandlers] as Handlers as H)
    const options = { ...(yield* rehearsalOptions(true)), hasSecrets: hideSecrets(run) !== run }
    const problem = Result.getOrElse(
      Result.try(() => problemOf(registry, options, run)),
      messageOf
    )
    if (problem !== undefined)
      return yield* new TestEngineError({
        message: `Run "${run.id}" would be parked, or wait for a handler. ${problem}`
      })
  }).pipe(Effect.scoped)
