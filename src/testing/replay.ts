import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { checkEffect } from "../internal/checkEffect.ts"
import { oneLine } from "../internal/text.ts"
import { ExportedRun } from "../runtime/contract/views.ts"
import { replay as replayEntries } from "../runtime/decider/Replay.ts"
import { inEffect } from "../runtime/decider/resume.ts"
import { withAddresses } from "../runtime/model/formats/format2Requests.ts"
import { buildRegistry, type ErrorOf, type Handlers, type ServicesOf } from "../runtime/model/handler.ts"
import { builtInTicker } from "../runtime/schedules/ticker.ts"
import { TestEngineError } from "./TestEngineError.ts"

const decode = (exported: ExportedRun | string): Effect.Effect<ExportedRun, TestEngineError> =>
  Effect.mapError(
    typeof exported === "string"
      ? Schema.decodeUnknownEffect(Schema.fromJsonString(ExportedRun))(exported.trim())
      : Schema.decodeUnknownEffect(ExportedRun)(exported),
    ({ message }) =>
      new TestEngineError({ message: `This is not what pulse export or Runs.exportHistory gives: ${oneLine(message)}` })
  )

/**
 * Checks that a workflow's code still matches an exported run, or its JSON text. No activity runs. It fails with the
 * reason for which the run would be parked.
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
    const { events, id: runId, key: seed, taskList, workflow } = yield* decode(exported)
    const code = (yield* buildRegistry<H>([...handlers, ...builtInTicker.handlers] as Handlers as H)).workflows.get(
      workflow
    )
    const isJob = events[0]?._tag === "RunStarted" && events[0].job !== undefined
    if (code === undefined && !isJob)
      return yield* new TestEngineError({ message: `Workflow "${workflow}" is not among the handlers.` })
    const { entries } = inEffect(events.filter(({ _tag }) => _tag !== "RunEnded").map(withAddresses))
    const options = { code, runId, seed, taskList, telemetry: Context.empty(), isEncrypted: true, onHalt() {} }
    const { problem } = replayEntries(options, entries).decider.sandbox
    if (problem !== undefined)
      return yield* new TestEngineError({ message: `Run "${runId}" would be parked. ${problem}` })
  }).pipe(Effect.scoped)
