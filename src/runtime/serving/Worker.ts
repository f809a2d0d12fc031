/** A worker serves one task list: it runs the workflows and activities that it has handlers for. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { checkEffect } from "../../internal/checkEffect.ts"
import { checkOptionNames, type OptionNames } from "../../internal/options.ts"
import { NamedPolicies } from "../../policy/resources.ts"
import type { CheckedRun } from "../contract/check.ts"
import { Engine } from "../contract/service.ts"
import { toWorkerSettings, type WorkerOptions } from "../contract/workerOptions.ts"
import { inWords } from "../findings/Finding.ts"
import { ofRegistry } from "../findings/settings.ts"
import { buildRegistry, type ErrorOf, type Handlers, type ServicesOf, startUp } from "../model/handler.ts"
import type { StoreError } from "../model/WorkflowError.ts"
import { failingSchedules } from "../schedules/check.ts"
import { builtInHandlers } from "./builtIn.ts"
import { failingHooks } from "./checkHooks.ts"

export type { WorkerOptions } from "../contract/workerOptions.ts"
export type { DiskFor } from "../model/marks.ts"
export type { Code, Configured, ErrorOf, Handler, Handlers, ServicesOf } from "../model/handler.ts"

/** What a worker runs, and how much of it at once. */
export interface Options<H extends Handlers> extends WorkerOptions {
  /** What `implement` gave, for each workflow and activity. */
  readonly handlers: H
}

const optionNames: OptionNames<Options<Handlers>> = {
  handlers: true,
  taskList: true,
  identity: true,
  concurrency: true,
  pollers: true,
  ratePerSecond: true,
  lease: true,
  shutdownGrace: true,
  cachedRuns: true
}

const registryOf = <H extends Handlers>(handlers: H) =>
  Effect.tap(buildRegistry<H>([...handlers, ...builtInHandlers] as Handlers as H), checkEffect)

/**
 * Runs a worker for the life of the Layer. The Layer requires the services that the handlers require. Throws a
 * `RangeError` that names an invalid option.
 *
 * @example
 * ```ts
 * import { Effect, Layer } from "effect"
 * import { Engine, Worker, Workflow } from "effect-pulse"
 *
 * const Greet = Workflow.make("Greet")
 * const handlers = [Greet.implement(() => Effect.log("Hello"))]
 * const Main = Worker.layer({ handlers, concurrency: 20 }).pipe(Layer.provideMerge(Engine.layerMemory))
 *
 * await Effect.runPromise(Effect.provide(Greet.execute(), Main))
 * ```
 */
export const layer = <const H extends Handlers>(
  options: Options<H>
): Layer.Layer<never, ErrorOf<H>, Engine | ServicesOf<H>> => {
  checkOptionNames("A worker", options, optionNames)
  const settings = toWorkerSettings(options)
  return Layer.effectDiscard(
    Effect.gen(function* () {
      const registry = yield* registryOf(options.handlers)
      for (const finding of ofRegistry(registry, yield* NamedPolicies)) yield* Effect.logWarning(inWords(finding))
      yield* Engine.use((engine) => engine.serve(settings, registry, startUp(registry, settings.taskList)))
    })
  )
}

/** What a check has found. */
export interface CheckResult {
  /** How many live runs are on the task list, or have an attempt there. */
  readonly checked: number
  /** The runs that would be parked or have no handler, each with its first problem. A hook is `onEnd:NAME`. */
  readonly problems: ReadonlyArray<{ readonly id: string; readonly message: string }>
}

/** Which runs to check. */
export interface CheckOptions extends Pick<WorkerOptions, "taskList"> {
  /** Called with the counts so far, after each batch of runs. */
  readonly onProgress?: ((counts: Record<"checked" | "problems", number>) => Effect.Effect<void>) | undefined
}

/**
 * Says which live runs these handlers could not continue, if they were the only handlers on a task list. It replays
 * each body, and decodes each waiting payload, checkpoint, signal and request. It runs each body further with made-up
 * results, to find the handlers that the body will need. It only reads: no activity runs, and no body's log is written.
 *
 * It follows a wait both to its signal and to its timeout, but does not see a branch that only other results take.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Engine, Worker, Workflow } from "effect-pulse"
 *
 * const handlers = [Workflow.make("Trial").implement(() => Effect.sleep("30 days"))]
 * const { problems } = await Effect.runPromise(Effect.provide(Worker.check(handlers), Engine.layerMemory))
 * ```
 */
export const check = <const H extends Handlers>(
  handlers: H,
  options: CheckOptions = {}
): Effect.Effect<CheckResult, StoreError | ErrorOf<H>, Exclude<Engine | ServicesOf<H>, Scope.Scope>> =>
  Effect.gen(function* () {
    checkOptionNames("A check", options, { taskList: true, onProgress: true })
    const deploy = { taskList: toWorkerSettings(options).taskList, registry: yield* registryOf(handlers) }
    const problems = new Map<string, string>()
    const note = (runs: ReadonlyArray<CheckedRun>): void => {
      for (const { id, problem } of runs) if (problem !== undefined && !problems.has(id)) problems.set(id, problem)
    }
    let checked = 0
    yield* Stream.runForEachArray((yield* Engine).check(deploy), (runs) => {
      note(runs)
      checked += runs.length
      return options.onProgress?.({ checked, problems: problems.size }) ?? Effect.void
    })
    note([...(yield* failingSchedules(deploy)), ...(yield* failingHooks(deploy))])
    return { checked, problems: Array.from(problems, ([id, message]) => ({ id, message })) }
  }).pipe(Effect.scoped)
