import * as Temporal from "@temporalio/worker"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as LogLevel from "effect/LogLevel"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Struct from "effect/Struct"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { uniqueId } from "../../internal/ids.ts"
import { setRecent } from "../../internal/recent.ts"
import { messageOf } from "../../internal/text.ts"
import { catalogOf } from "../../runtime/contract/definitions.ts"
import { reportFailure } from "../../runtime/contract/reporting.ts"
import type { WorkerSettings } from "../../runtime/contract/workerOptions.ts"
import { Executor } from "../../runtime/model/activity.ts"
import { forwardSignals, ownNames } from "../../runtime/model/builtIn.ts"
import { type Registry, retentionsIn } from "../../runtime/model/handler.ts"
import { servedOn } from "../../runtime/model/hook.ts"
import { fromRunType } from "../../runtime/model/job.ts"
import { fromStored, reportDefect } from "../../runtime/supervisor/defects.ts"
import { localExecutor, withoutCallers } from "../../runtime/supervisor/localExecutor.ts"
import { countRun, reportAttempts } from "../../runtime/supervisor/metrics.ts"
import { makeAdmission } from "../gates/admission.ts"
import { makeActivity } from "./attempts.ts"
import { bundle as bundleCode, bundleSettings, firstUnbundled, forCluster, withoutStacks } from "./bundle.ts"
import { callLobby } from "../gates/callLobby.ts"
import { strictCodec } from "../connection/codec.ts"
import { publish } from "../operating/definitions.ts"
import { settleEncryption } from "../operating/encryptedLists.ts"
import { failureAt, lacksAttribute } from "../connection/failures.ts"
import { followerActivities } from "./followerActivities.ts"
import { forwarder } from "./forwarding.ts"
import {
  type Call,
  callActivity,
  gateQueue,
  type Overdue,
  overdueActivity,
  overdueQueueOf
} from "../protocol/gateProtocol.ts"
import { answerAboutGrace } from "./grace.ts"
import { keepSweepingFeeds } from "../operating/feeds.ts"
import { serveHooks } from "../operating/hooks.ts"
import { graceActivity } from "../sandbox/NativeGrace.ts"
import { awaitFirstJob } from "./jobs.ts"
import { joinFor, lineActivities, reportEnding, reportLeftAttempts } from "./lineActivities.ts"
import {
  joinActivity,
  leftAttemptsActivity,
  lineIn,
  type Member,
  type TerminatedChild
} from "../protocol/lineProtocol.ts"
import { attributeAdvice, labelsKey } from "../protocol/labels.ts"
import { type Endpoint, type Link, probe, WorkflowBundle } from "../connection/link.ts"
import { mostPinned, withSlots } from "./ownQueue.ts"
import { noteParked } from "../reading/parked.ts"
import { extend } from "../gates/pauses.ts"
import { keyActivity, type KeyQuestion } from "../sandbox/NativeKeys.ts"
import { jobQueueOf } from "../protocol/protocol.ts"
import type { Sinks } from "../sandbox/sandbox.ts"
import { keptLongerProblem, retentionProblem } from "../client/retention.ts"
import { answerAboutKey } from "../client/signalKeys.ts"

/**
 * Drops Temporal's warning about a worker that has only activities or only workflows, as some of our workers always do.
 */
class Logger extends Temporal.DefaultLogger {
  override log(...[level, message, meta]: Parameters<Temporal.DefaultLogger["log"]>): void {
    if (!/^No (workflows|activities) registered/.test(message)) super.log(level, message, meta)
  }
}

/**
 * Temporal's default log filter, without the warning for each marker that follows a padded marker (see `markers.ts`).
 */
const coreLogs = `${Temporal.makeTelemetryFilterString({ core: "WARN", other: "ERROR" })},temporalio_sdk_core::worker::workflow::machines::patch_state_machine=ERROR`

/**
 * Keeps Temporal from handling the process's signals, which Effect does. If the app has installed Temporal's runtime
 * already, that runtime stays.
 */
export const setUpRuntime = Effect.ignore(
  Effect.try(() =>
    Temporal.Runtime.install({
      shutdownSignals: [],
      logger: new Logger("WARN"),
      telemetryOptions: { logging: { filter: coreLogs } }
    })
  )
)

/** The latest bug of each recently parked run. Temporal tries a parked run's task again and again, and each try throws. */
const reportedBugs = new Map<string, string>()

/** Where the logs and metrics of the sandbox go. Without a `link`, nothing is stored. */
export const sinksFor = (context: Context.Context<never>, link?: Link): Temporal.InjectedSinks<Sinks> => ({
  pulse: {
    log: {
      fn: (_, level, message, annotations) =>
        Effect.runSyncWith(context)(
          Effect.annotateLogs(Effect.logWithLevel(level as LogLevel.Severity)(message), annotations)
        )
    },
    ended: {
      fn(info, status, took) {
        countRun(context, fromRunType(info.workflowType).workflow, status, took)
        if (link && lineIn(info.memo)) Effect.runForkWith(context)(reportEnding(link, info))
      }
    },
    failed: {
      fn: ({ workflowId, workflowType }, outcome) =>
        reportFailure(context, { id: workflowId, workflow: fromRunType(workflowType).workflow }, outcome)
    },
    threw: {
      fn({ runId, workflowId, workflowType }, defect) {
        if (reportedBugs.get(runId) === defect.message) return
        setRecent(reportedBugs, runId, defect.message, 10_000)
        reportDefect(context, fromStored(defect), { workflow: fromRunType(workflowType).workflow, run: workflowId })
      }
    },
    parked: {
      fn: ({ runId }) => void (link && Effect.runForkWith(context)(noteParked(link, runId))),
      callDuringReplay: true
    },
    attempts: {
      fn: ({ workflowId, workflowType }, ended) =>
        reportAttempts(context, { id: workflowId, workflow: fromRunType(workflowType).workflow }, ended)
    }
  }
})

const checkHandlers = (registry: Registry, bundled: ReadonlyMap<string, unknown> | undefined): void => {
  const missing = firstUnbundled(registry, bundled)
  if (missing !== undefined) {
    throw new Error(
      `On Temporal, workflow "${missing}" runs from a bundle. Export its handler from the module that you give to Temporal.layerWorker as workflows.`
    )
  }
}

/**
 * Checks that the namespace has the search attribute of labels. The run of a hook has a label, so a worker with hooks
 * throws without the attribute. Nothing says beforehand whether a body sets labels, so any other worker only warns. The
 * check is a query, because Temporal Cloud lets no worker list the attributes.
 */
const checkAttribute = ({ call, client }: Link, { hooks }: Registry): Effect.Effect<void> => {
  const lack = `Namespace "${client.options.namespace}" lacks the search attribute ${labelsKey.name}`
  const report =
    hooks.size > 0
      ? Effect.die(new Error(`${lack}, so Runs.onEnd could start no run. ${attributeAdvice}`))
      : Effect.logWarning(
          `${lack}, so a start with labels fails and a body that sets one is parked. ${attributeAdvice}`
        )
  return call(() => client.workflow.count(`WorkflowId = 'pulse' AND ${labelsKey.name} = 'pulse'`)).pipe(
    Effect.timeout("2 seconds"),
    Effect.asVoid,
    Effect.catch(({ cause }) => (lacksAttribute(cause) ? report : Effect.void))
  )
}

/** A worker's own connection, which is given each new API key. */
const connect = Effect.fnUntraced(function* (endpoint: Endpoint) {
  const { address, apiKey, tls } = endpoint
  const key = apiKey && SubscriptionRef.getUnsafe(apiKey.current)
  const open = Effect.tryPromise({
    try: () => Temporal.NativeConnection.connect({ address, tls, ...(key && { apiKey: key }) }),
    catch: (cause) => failureAt(endpoint, cause)
  })
  const connection = yield* Effect.acquireRelease(Effect.orDie(open), (opened) => Effect.promise(() => opened.close()))
  if (apiKey) {
    const keys = Stream.filter(Stream.changes(SubscriptionRef.changes(apiKey.current)), (next) => next !== "")
    yield* Effect.forkScoped(Stream.runForEach(keys, (next) => Effect.promise(() => connection.setApiKey(next))))
  }
  return connection
})

/**
 * Creates one of Temporal's workers, which runs until the Scope closes. The result waits for the error with which the
 * worker stops sooner.
 */
const launch = (options: Temporal.WorkerOptions): Effect.Effect<Effect.Effect<unknown>, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.promise(async () => {
      const worker = await Temporal.Worker.create(options)
      return { worker, stopped: worker.run().catch((error: unknown) => error) }
    }),
    ({ stopped, worker }) =>
      Effect.promise(() => {
        if (worker.getState() === "RUNNING") worker.shutdown()
        return stopped
      })
  ).pipe(Effect.map(({ stopped }) => Effect.promise(() => stopped)))

/**
 * Keeps a worker running until the Scope closes. Temporal stops a worker for good once its polls have been denied for a
 * minute, so a new worker replaces it when the namespace can be reached again.
 */
const keepRunning = Effect.fnUntraced(function* (link: Link, options: Temporal.WorkerOptions) {
  let stopped = yield* launch(options)
  const relaunch = Effect.andThen(probe(link, 10_000), launch(options)).pipe(
    Effect.delay("5 seconds"),
    Effect.sandbox,
    Effect.eventually
  )
  const replace = Effect.gen(function* () {
    const error = yield* stopped
    // The app has shut down Temporal's runtime.
    if (error === undefined) return yield* Effect.never
    const problem = `Worker "${options.identity}" has stopped, and will start again when it can: ${messageOf(error)}`
    link.problems.add(problem)
    yield* Effect.logError(problem)
    stopped = yield* relaunch
    link.problems.delete(problem)
  })
  yield* Effect.forkScoped(Effect.forever(replace))
})

/** Runs one of Temporal's workers until the Scope closes. */
export const serve = Effect.fnUntraced(function* (
  link: Link,
  settings: WorkerSettings & { readonly keepRunsLonger: boolean },
  registry: Registry,
  beforeWork: Effect.Effect<void>
): Effect.fn.Return<void, never, Scope.Scope> {
  const { cachedRuns, concurrency, pollers, ratePerSecond, shutdownGrace, taskList } = settings
  const services = withoutCallers(yield* Effect.context<never>())
  const bundle = yield* WorkflowBundle
  checkHandlers(registry, bundle?.workflows)
  for (const [name, retention] of retentionsIn(registry)) {
    const problem =
      (yield* Effect.orDie(retentionProblem(link, name, retention))) ??
      (settings.keepRunsLonger ? undefined : keptLongerProblem(link, name, retention))
    if (problem !== undefined) throw new Error(`On Temporal, ${problem}`)
  }
  const id = uniqueId(services).slice(-12)
  const identity = settings.identity ?? `worker-${id.slice(-6)}`
  if (bundle || registry.hooks.size > 0) yield* checkAttribute(link, registry)
  yield* Effect.orDie(settleEncryption(link, taskList))
  yield* serveHooks(link, servedOn(taskList, registry.hooks), settings.lease)
  yield* Effect.forkScoped(keepSweepingFeeds(link))
  yield* setUpRuntime
  const connection = yield* connect(link.endpoint)
  const admission = yield* makeAdmission(link, settings)
  yield* publish(link, { taskList, identity, catalog: catalogOf(registry) })
  const workers = yield* Scope.fork(yield* Effect.scope, "parallel")
  const start = (options: Temporal.WorkerOptions): Effect.Effect<void> =>
    Scope.provide(keepRunning(link, options), workers)

  const ownName = `${identity}@${id}`
  let own: Promise<string> | undefined
  // If the worker is shutting down, the queue stays unserved, and the block's next step finds its worker lost.
  const ownQueue = (): Promise<string> =>
    (own ??= Effect.runPromiseWith(services)(
      Effect.forkIn(start(pinned()), workers).pipe(
        Effect.flatMap(Fiber.join),
        Effect.catchCauseIf(Cause.hasInterruptsOnly, () => Effect.void),
        Effect.as(ownName)
      )
    ))
  const context = Context.add(services, Executor, localExecutor(registry, services, admission.innerPauses))
  const withForwarder = { ...registry, activities: new Map(registry.activities).set(forwardSignals, forwarder(link)) }
  const host = { identity, registry: withForwarder, context, link, admission, ownQueue }
  const activities = { default: makeActivity(host) }
  const pinned = (): Temporal.WorkerOptions => ({
    ...Struct.omit(shared, ["maxActivitiesPerSecond"]),
    taskQueue: ownName,
    maxConcurrentActivityTaskExecutions: mostPinned,
    activities: { default: makeActivity({ ...host, admission: withSlots(admission, settings) }) }
  })
  const reach = { connection, identity, namespace: link.client.options.namespace }
  const dataConverter = { payloadCodecs: [strictCodec(link.keyring)] }
  const shared: Temporal.WorkerOptions = {
    ...reach,
    taskQueue: taskList,
    dataConverter,
    shutdownGraceTime: shutdownGrace,
    maxConcurrentActivityTaskExecutions: concurrency,
    maxConcurrentActivityTaskPolls: Math.min(concurrency, 5 * pollers),
    maxHeartbeatThrottleInterval: 200,
    ...(ratePerSecond < Infinity && { maxActivitiesPerSecond: ratePerSecond }),
    ...(ownNames(registry.activities).length > 0 && { activities })
  }
  const running = (code: string): Partial<Temporal.WorkerOptions> => ({
    workflowBundle: { code: forCluster(link, code) },
    maxCachedWorkflows: cachedRuns,
    stickyQueueScheduleToStartTimeout: settings.lease,
    maxConcurrentWorkflowTaskPolls: 5 * pollers,
    sinks: sinksFor(services, link)
  })
  yield* beforeWork
  if (!bundle && !shared.activities) return
  yield* start({ ...shared, ...(bundle && running(bundle.code)) })
  yield* start({
    ...reach,
    taskQueue: overdueQueueOf(taskList),
    dataConverter,
    activities: {
      [keyActivity]: (question: KeyQuestion) => Effect.runPromiseWith(services)(answerAboutKey(link, question)),
      [joinActivity]: (member: Member) =>
        Effect.runPromiseWith(services)(Effect.andThen(admission.needGates, joinFor(link, member))),
      [leftAttemptsActivity]: (child: TerminatedChild) =>
        Effect.runPromiseWith(services)(reportLeftAttempts(link, child)),
      [graceActivity]: (run: string) => Effect.runPromiseWith(services)(answerAboutGrace(link, run)),
      [overdueActivity]: (overdue: Overdue) => Effect.runPromiseWith(services)(extend(link, overdue))
    },
    maxConcurrentActivityTaskPolls: 1
  })

  const ownCode = Effect.gen(function* () {
    const ofBundle = yield* bundleSettings(settings.lease, link.keyring.current !== undefined)
    return (bundle ?? (yield* bundleCode(undefined, ofBundle))).code
  })
  const serveJobs = Effect.gen(function* () {
    const taskQueue = jobQueueOf(taskList)
    yield* awaitFirstJob(link, taskQueue, identity)
    yield* start({
      ...shared,
      ...running(yield* ownCode),
      activities: { ...activities, ...followerActivities(link) },
      taskQueue
    })
  })
  const serveGates = Effect.gen(function* () {
    yield* admission.awaitGates
    yield* start({
      ...reach,
      taskQueue: gateQueue,
      workflowBundle: { code: withoutStacks(yield* ownCode) },
      activities: {
        [callActivity]: (call: Call) => Effect.runPromiseWith(services)(callLobby(link, identity, call)),
        ...lineActivities(link)
      },
      maxConcurrentActivityTaskExecutions: 500,
      maxCachedWorkflows: 1000,
      stickyQueueScheduleToStartTimeout: "2 seconds"
    })
  })
  const orReport = (work: string, cause: Cause.Cause<unknown>): Effect.Effect<void> => {
    const problem = `Worker "${identity}" cannot run ${work}: ${messageOf(Cause.squash(cause))}`
    return Effect.andThen(
      Effect.logError(problem),
      Effect.sync(() => void link.problems.add(problem))
    )
  }
  yield* Effect.forkScoped(Effect.catchCause(serveJobs, (cause) => orReport("jobs or schedules", cause)))
  yield* Effect.forkScoped(Effect.catchCause(serveGates, (cause) => orReport("limits, pauses or lines", cause)))
})
