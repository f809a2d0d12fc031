import * as Temporal from "@temporalio/worker"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as LogLevel from "effect/LogLevel"
import type * as Scope from "effect/Scope"
import { uniqueId } from "../internal/ids.ts"
import { messageOf } from "../internal/text.ts"
import type { WorkerSettings } from "../runtime/contract/workerOptions.ts"
import { Executor } from "../runtime/model/activity.ts"
import type { Registry } from "../runtime/model/handler.ts"
import { localExecutor, withoutCallers } from "../runtime/supervisor/localExecutor.ts"
import { reportAttempts } from "../runtime/supervisor/metrics.ts"
import { makeActivity } from "./attempts.ts"
import { type Link, WorkflowBundle } from "./link.ts"
import type { Sinks } from "./sandbox.ts"

/**
 * Keeps Temporal from handling the process's signals, which Effect does. If the app has installed Temporal's runtime
 * already, that one stays.
 */
const setUpRuntime = Effect.ignore(
  Effect.try(() => Temporal.Runtime.install({ shutdownSignals: [], logger: new Temporal.DefaultLogger("WARN") }))
)

const sinksFor = (context: Context.Context<never>): Temporal.InjectedSinks<Sinks> => ({
  pulse: {
    log: {
      fn: (_, level, message, annotations) =>
        Effect.runSyncWith(context)(
          Effect.annotateLogs(Effect.logWithLevel(level as LogLevel.Severity)(message), annotations)
        )
    },
    attempts: {
      fn: ({ workflowId, workflowType }, ended) =>
        reportAttempts(context, { id: workflowId, workflow: workflowType }, ended)
    }
  }
})

const checkHandlers = (
  { activities, workflows }: Registry,
  bundled: ReadonlyMap<string, unknown> | undefined
): void => {
  const missing = [...workflows.keys()].find((name) => !bundled?.has(name))
  if (missing !== undefined) {
    throw new Error(
      `On Temporal, workflow "${missing}" runs from a bundle. Export its handler from the module that you give to Temporal.layerWorker as workflows.`
    )
  }
  for (const [name, { definition }] of activities) {
    if (definition.settings.limit)
      throw new Error(
        `Activity "${name}" has a limit, but Temporal has no limits across workers. Give it a task list with few slots.`
      )
  }
}

/** Runs one of Temporal's workers until the Scope closes. */
export const serve = Effect.fnUntraced(function* (
  link: Link,
  settings: WorkerSettings,
  registry: Registry
): Effect.fn.Return<void, never, Scope.Scope> {
  const { cachedRuns, concurrency, pollers, ratePerSecond, shutdownGrace, taskList } = settings
  const services = withoutCallers(yield* Effect.context<never>())
  const bundle = yield* WorkflowBundle
  checkHandlers(registry, bundle?.workflows)
  const id = uniqueId(services).slice(-12)
  const identity = settings.identity ?? `worker-${id.slice(-6)}`
  yield* setUpRuntime
  const connection = yield* Effect.acquireRelease(
    Effect.promise(() => Temporal.NativeConnection.connect(link.connection)),
    (open) => Effect.promise(() => open.close())
  )

  const running: Array<Promise<readonly [Temporal.Worker, Promise<void>]>> = []
  const start = (options: Temporal.WorkerOptions): Promise<unknown> => {
    const started = Temporal.Worker.create(options).then((worker) => {
      const stopped = worker.run().catch((error) => {
        const problem = `Worker "${identity}" has stopped: ${messageOf(error)}`
        link.problems.add(problem)
        Effect.runSyncWith(services)(Effect.logError(problem))
      })
      return [worker, stopped] as const
    })
    running.push(started)
    return started
  }
  const stop = async ([worker, stopped]: readonly [Temporal.Worker, Promise<void>]): Promise<void> => {
    if (worker.getState() === "RUNNING") worker.shutdown()
    await stopped
  }
  yield* Effect.addFinalizer(() =>
    Effect.promise(() => Promise.allSettled(running.map((started) => started.then(stop))))
  )

  let own: Promise<string> | undefined
  const ownQueue = (): Promise<string> =>
    (own ??= start({ ...shared, taskQueue: `${identity}@${id}` }).then(() => `${identity}@${id}`))
  const context = Context.add(services, Executor, localExecutor(registry, services))
  const shared: Temporal.WorkerOptions = {
    connection,
    identity,
    namespace: link.client.options.namespace,
    taskQueue: taskList,
    shutdownGraceTime: shutdownGrace,
    maxConcurrentActivityTaskExecutions: concurrency,
    maxConcurrentActivityTaskPolls: Math.min(concurrency, 5 * pollers),
    maxHeartbeatThrottleInterval: 200,
    ...(ratePerSecond < Infinity && { maxActivitiesPerSecond: ratePerSecond }),
    ...(registry.activities.size > 0 && {
      activities: { default: makeActivity({ identity, registry, context, client: link.client, ownQueue }) }
    })
  }
  const workflows = bundle && {
    workflowBundle: { code: bundle.code },
    maxCachedWorkflows: cachedRuns,
    stickyQueueScheduleToStartTimeout: settings.lease,
    maxConcurrentWorkflowTaskPolls: 5 * pollers,
    sinks: sinksFor(services)
  }
  if (workflows || shared.activities) yield* Effect.promise(() => start({ ...shared, ...workflows }))
})
