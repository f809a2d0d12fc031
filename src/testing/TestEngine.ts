/** An engine with workers, in memory and on a `TestClock` that moves by itself. A month of retries takes no time. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Layer from "effect/Layer"
import * as Random from "effect/Random"
import * as Scope from "effect/Scope"
import { checkEffect } from "../internal/checkEffect.ts"
import { checkOptionNames, type OptionNames } from "../internal/options.ts"
import { seededRandom } from "../internal/random.ts"
import { Engine } from "../runtime/contract/service.ts"
import { toWorkerSettings } from "../runtime/contract/workerOptions.ts"
import { OnParked } from "../runtime/engine/client/outcome.ts"
import { makeEngine } from "../runtime/engine/makeEngine.ts"
import { makeMemoryStore } from "../runtime/engine/store/memory.ts"
import type { Write } from "../runtime/engine/store/writes.ts"
import { Executor } from "../runtime/model/activity.ts"
import { defaultTaskList } from "../runtime/model/definition.ts"
import {
  buildRegistry,
  type ErrorOf,
  type Handlers,
  type Registry,
  type ServicesOf,
  startUp
} from "../runtime/model/handler.ts"
import { localExecutor } from "../runtime/supervisor/localExecutor.ts"
import { TestEngineError } from "./TestEngineError.ts"
import { makeTimeDriver } from "./TimeDriver.ts"
import { ownNames } from "../runtime/model/builtIn.ts"
import { scheduleOf } from "../runtime/model/ownRuns.ts"
import { builtInHandlers } from "../runtime/serving/builtIn.ts"
import { inEffect, stepsAfter } from "../runtime/decider/resume.ts"
import { describeSignal } from "../runtime/model/update.ts"
import { notTaken, unanswered } from "../runtime/findings/signals.ts"

export { replay } from "./replay.ts"

export { TestEngineError } from "./TestEngineError.ts"

/** Moves the clock for `run`. */
export class Driver extends Context.Service<Driver, Effect.Effect<never, TestEngineError>>()(
  "effect-pulse/TestEngine"
) {}

/** What `layer` provides. It also lets a test call activities directly. */
export type TestEngine = Driver | Engine | Executor

/** Options of a test engine. */
export interface Options {
  /** Fixes ids and jitter. The same seed gives the same history. */
  readonly seed?: number | string | undefined
  /** The slots of each task list's worker, 100 by default. */
  readonly concurrency?: number | undefined
  /**
   * Replays a body from its start before each step, as a worker that takes a run over does. A body that would not
   * replay, such as a body that reads a mutable global, then fails the test.
   */
  readonly replay?: boolean | undefined
  /** Stands for an engine that has the option `encryption`, so a `Redacted` may be stored. */
  readonly encryption?: boolean | undefined
}

const optionNames: OptionNames<Options> = { seed: true, concurrency: true, replay: true, encryption: true }

type Kind = "workflows" | "activities"

/** The workflows and activities that a write puts on a task list. */
const workIn = (write: Write): Array<{ taskList: string; kind: Kind; name: string }> => {
  if (write._tag === "CreateRun") {
    const { job, workflow: name } = write.run
    return [{ taskList: write.run.taskList, kind: job ? "activities" : "workflows", name }]
  }
  if (write._tag !== "AdvanceRun") return []
  return write.addTasks.map(({ activity, taskList }) => ({ taskList, kind: "activities", name: activity }))
}

const noHandler = (registry: Registry, kind: Kind, name: string): string =>
  `${kind === "workflows" ? "Workflow" : "Activity"} "${name}" has no handler. Add it to TestEngine.layer, which has ` +
  `these ${kind}: ${ownNames(registry[kind]).join(", ") || "none"}.`

/** What the runs that have not ended are waiting for, and what their callers are waiting for. */
const whatIsAwaited: Effect.Effect<Array<string>, never, Engine> = Effect.gen(function* () {
  const engine = yield* Engine
  const lines: Array<string> = []
  for (const run of yield* engine.list({ status: "running", limit: 10 })) {
    const { id } = run
    const events = yield* engine.history(id)
    const { abandonedSignals, awaitedSignals } = stepsAfter(inEffect(events).events)
    if (awaitedSignals.length > 0 && scheduleOf(run) === undefined)
      lines.push(`Run "${id}" waits for ${awaitedSignals.map(describeSignal).join(" or ")}.`)
    for (const signal of new Set(unanswered(events)))
      lines.push(`Run "${id}" has not answered a ${describeSignal(signal)}.`)
    lines.push(...abandonedSignals.map((abandoned) => notTaken(abandoned).evidence))
  }
  return lines
}).pipe(Effect.orDie)

/**
 * Builds the engine, and starts a worker for each task list that gets work. `missing` collects the work that no handler
 * can run.
 */
const startEngine = Effect.fnUntraced(function* (
  handlers: Handlers,
  { concurrency, encryption, replay }: Options,
  missing: Set<string>
) {
  const registry = yield* buildRegistry([...handlers, ...builtInHandlers] as Array<never>)
  yield* checkEffect
  const context = yield* Effect.context<Scope.Scope>()
  const store = yield* makeMemoryStore
  const served = new Set<string>()

  const serve = (taskList: string): Effect.Effect<void, never, Scope.Scope> => {
    served.add(taskList)
    const settings = toWorkerSettings({
      taskList,
      identity: `test-${taskList}`,
      concurrency,
      shutdownGrace: 0,
      cachedRuns: replay ? 0 : undefined
    })
    return Effect.provideService(engine.serve(settings, registry), Engine, engine)
  }
  const onWrite = (write: Write): void => {
    for (const { kind, name, taskList } of workIn(write)) {
      if (!served.has(taskList)) Effect.runForkWith(context)(serve(taskList))
      if (registry[kind].has(name)) continue
      const problem = noHandler(registry, kind, name)
      if (!missing.has(problem)) Effect.runForkWith(context)(Effect.logWarning(problem))
      missing.add(problem)
    }
  }
  const plain = yield* makeEngine({
    ...store,
    commit: (writes) => Effect.tap(store.commit(writes), () => Effect.sync(() => writes.forEach(onWrite)))
  })
  const engine: Engine["Service"] = encryption ? { ...plain, cipher: { seal: identity, open: identity } } : plain
  yield* serve(defaultTaskList)
  yield* Effect.provideService(startUp(registry, defaultTaskList), Engine, engine)
  return Context.add(
    Context.make(Engine, engine),
    Executor,
    localExecutor(registry, Context.add(context, Engine, engine))
  )
})

/**
 * Serves every task list with these handlers. It uses the `TestClock` of `it.effect`, or brings its own.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Workflow } from "effect-pulse"
 * import { TestEngine } from "effect-pulse/testing"
 *
 * const Trial = Workflow.make("Trial")
 * const Test = TestEngine.layer([Trial.implement(() => Effect.sleep("30 days"))])
 *
 * await Effect.runPromise(Effect.provide(TestEngine.run(Trial.execute()), Test)) // Ends at once.
 * ```
 */
export const layer = <const H extends Handlers>(
  handlers: H,
  options: Options = {}
): Layer.Layer<TestEngine, ErrorOf<H>, Exclude<ServicesOf<H>, Engine>> =>
  Layer.effectContext(
    Effect.gen(function* () {
      checkOptionNames("TestEngine", options, optionNames)
      const time = yield* makeTimeDriver
      const missing = new Set<string>()
      const parked: Array<string> = []
      const services = time.services.pipe(
        Context.add(Random.Random, seededRandom(String(options.seed ?? 0))),
        Context.add(OnParked, (id, reason) => Effect.sync(() => void parked.push(`Run "${id}" is parked. ${reason}`)))
      )
      let awaited: Effect.Effect<Array<string>> = Effect.succeed([])
      const drive = Effect.gen(function* () {
        while (yield* time.step(() => parked.length > 0));
        const stuck = ["The test would hang: nothing is running and no timer is set.", ...missing, ...(yield* awaited)]
        return yield* new TestEngineError({ message: (parked.length > 0 ? parked.splice(0) : stuck).join(" ") })
      })
      // The clock must also move during shutdown, which waits for any uninterruptible attempt.
      const scope = yield* Effect.acquireRelease(Scope.make(), (inner, exit) =>
        Effect.provideContext(
          Effect.raceFirst(Effect.uninterruptible(Scope.close(inner, exit)), Effect.ignore(drive)),
          services
        )
      )
      const engine = yield* Effect.provideContext(
        Scope.provide(startEngine(handlers, options, missing), scope),
        services
      )
      awaited = Effect.provideContext(whatIsAwaited, engine)
      return Context.add(Context.merge(services, engine), Driver, drive)
    })
  )

/**
 * Runs an Effect, and jumps to the next timer whenever all is idle. Time stands still during real I/O. It fails where
 * the Effect would hang: on a missing handler, a parked run, or a signal or a request that never comes.
 */
export const run = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E | TestEngineError, R | TestEngine> =>
  Driver.use((drive) => Effect.raceFirst(effect, drive))
