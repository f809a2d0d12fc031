// Checks the live runs of a namespace against the code of a deploy. Temporal's own replay runs each body, in its sandbox.
import * as Temporal from "@temporalio/worker"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { messageOf } from "../../internal/text.ts"
import { type CheckedRun, type Deploy, missingHandler, problemIn } from "../../runtime/contract/check.ts"
import type { RunSummary } from "../../runtime/contract/views.ts"
import { toWorkerSettings } from "../../runtime/contract/workerOptions.ts"
import { type Rehearsal, workWithoutBody } from "../../runtime/decider/rehearsal.ts"
import { handlerOf } from "../../runtime/model/job.ts"
import { StoreError, type WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { bundle, bundleSettings, firstUnbundled, forCluster } from "./bundle.ts"
import { checkFollowUps } from "./checkFollowUps.ts"
import { strictCodec } from "../connection/codec.ts"
import { makeInspector, translate } from "../reading/inspect.ts"
import { type Link, unlessMissing } from "../connection/link.ts"
import { list } from "../reading/list.ts"
import { liveHistory, withNextTask } from "./liveHistory.ts"
import { queueOf } from "../protocol/protocol.ts"
import type { CheckSinks } from "../sandbox/rehearsal.ts"
import { setUpRuntime, sinksFor } from "./serve.ts"
import { CheckedModule } from "./workflowsModule.ts"

/** Each batch of runs sets up a sandbox, which takes about a second. */
const [runsAtOnce, readsAtOnce] = [1000, 8]

const toStoreError = ({ message }: WorkflowError): StoreError => new StoreError({ message })

/** Replays the runs of one task queue, and gives what each run would do next, by run id. */
const replayAll = Effect.fnUntraced(function* (
  link: Link,
  code: string,
  taskQueue: string,
  runs: ReadonlyArray<RunSummary>
): Effect.fn.Return<Map<string, Rehearsal>, StoreError> {
  const [rehearsals, resumed] = [new Map<string, Rehearsal>(), new Map<string, Rehearsal>()]
  const check: Temporal.InjectedSinks<CheckSinks>["check"] = {
    rehearsed: {
      fn: ({ workflowId }, rehearsal) => void rehearsals.set(workflowId, rehearsal),
      callDuringReplay: true
    },
    resumed: { fn: ({ workflowId }, rehearsal) => void resumed.set(workflowId, rehearsal), callDuringReplay: true }
  }
  const options = {
    workflowBundle: { code },
    taskQueue,
    dataConverter: { payloadCodecs: [strictCodec(link.keyring)] },
    // Temporal calls none of a worker's own sinks in a replay.
    sinks: { ...sinksFor(Context.empty()), check }
  }
  const histories = yield* Stream.fromIterable(runs).pipe(
    Stream.mapEffect(
      ({ id }) =>
        Effect.map(liveHistory(link, id), (events) =>
          events ? [{ workflowId: id, history: { events: withNextTask(events) } }] : []
        ),
      { concurrency: readsAtOnce }
    ),
    Stream.flattenIterable,
    Stream.mapError(toStoreError),
    Stream.toAsyncIterableEffect
  )
  const results = Stream.fromAsyncIterable(Temporal.Worker.runReplayHistories(options, histories), (cause) =>
    cause instanceof StoreError
      ? cause
      : new StoreError({ cause, message: `The replay has failed: ${messageOf(cause)}` })
  )
  yield* Stream.runForEach(results, ({ error, workflowId }) =>
    Effect.sync(() => {
      if (rehearsals.get(workflowId)?.problem !== undefined) return
      if (error !== undefined) rehearsals.set(workflowId, { problem: messageOf(error), work: [] })
      else rehearsals.set(workflowId, resumed.get(workflowId) ?? rehearsals.get(workflowId) ?? { work: [] })
    })
  )
  return rehearsals
})

/**
 * The work of a run of another task list. A run that this process cannot read is left to the check of its own task
 * list.
 */
const workOfOther = (link: Link, { id }: RunSummary): Effect.Effect<Rehearsal, WorkflowError> =>
  translate(link, id, "").pipe(
    Effect.map(({ events }) => {
      const options = { drawWait: () => undefined, isEncrypted: link.keyring.current !== undefined }
      return { work: events.at(-1)!._tag === "RunEnded" ? [] : workWithoutBody(events, [], options) }
    }),
    Effect.catchIf(
      ({ reason }) => reason._tag !== "StoreFailed",
      () => Effect.succeed({ work: [] })
    )
  )

/**
 * Finds a run's problem with a deploy. The run is described first, because only a description has the checkpoint of a
 * running attempt.
 */
const conclude = Effect.fnUntraced(function* (link: Link, deploy: Deploy, id: string, rehearsal: Rehearsal) {
  const hasAttempt = rehearsal.work.some(({ step, taskList }) => step !== undefined && taskList === deploy.taskList)
  const described = hasAttempt ? yield* unlessMissing(makeInspector(link).describe(id)) : undefined
  const running = described?.activities.filter(({ state }) => state === "running") ?? []
  const problem = problemIn(deploy, rehearsal, (work) => running.find(({ step }) => step === work.step)?.checkpoint)
  return { id, problem }
})

const checkBatch = Effect.fnUntraced(function* (
  link: Link,
  deploy: Deploy,
  code: Effect.Effect<string, StoreError>,
  runs: ReadonlyArray<RunSummary>
): Effect.fn.Return<Array<CheckedRun>, StoreError> {
  const { registry, taskList } = deploy
  const rehearsals = new Map<string, Rehearsal>()
  const toReplay: Array<RunSummary> = []
  for (const run of runs.filter((each) => each.taskList === taskList)) {
    const problem = missingHandler(registry, handlerOf(run))
    if (problem === undefined) toReplay.push(run)
    else rehearsals.set(run.id, { problem, work: [] })
  }
  for (const [queue, own] of Map.groupBy(toReplay, (run) => queueOf(run, taskList)))
    for (const [id, rehearsal] of yield* replayAll(link, yield* code, queue, own)) rehearsals.set(id, rehearsal)

  const checkOne = Effect.fnUntraced(function* (run: RunSummary) {
    const isOwn = run.taskList === taskList
    const rehearsal = isOwn ? rehearsals.get(run.id) : yield* workOfOther(link, run)
    const concerns = rehearsal && (isOwn || rehearsal.work.some((work) => work.taskList === taskList))
    return concerns ? [yield* conclude(link, deploy, run.id, rehearsal)] : []
  }, Effect.mapError(toStoreError))
  return (yield* Effect.forEach(runs, checkOne, { concurrency: readsAtOnce })).flat()
})

const liveRuns = (link: Link): Stream.Stream<ReadonlyArray<RunSummary>, StoreError> =>
  Stream.paginate(undefined as string | undefined, (after) =>
    Effect.map(
      list(link, { status: ["running", "parked"], after, limit: runsAtOnce }),
      (runs) => [[runs], runs.length < runsAtOnce ? Option.none() : Option.some(runs.at(-1)!.key)] as const
    )
  )

/** Checks each live run that is on a task list or has work there, newest first. */
export const check = Effect.fnUntraced(function* (
  link: Link,
  deploy: Deploy
): Effect.fn.Return<Stream.Stream<CheckedRun, StoreError>, StoreError> {
  const given = yield* CheckedModule
  const unbundled = firstUnbundled(deploy.registry, given?.workflows)
  if (unbundled !== undefined)
    return yield* new StoreError({
      message: `On Temporal, workflow "${unbundled}" replays from a bundle. Export its handler from the module that you give to Temporal.check as workflows, or to pulse check as --workflows.`
    })
  const ofWorker = yield* bundleSettings(toWorkerSettings({}).lease, link.keyring.current !== undefined)
  const settings = { ...ofWorker, isCheck: true }
  const code = Effect.map(Effect.andThen(setUpRuntime, bundle(given?.path, settings)), (built) =>
    forCluster(link, built.code)
  )
  return Stream.flattenIterable(
    Stream.mapEffect(liveRuns({ ...link, checkedList: deploy.taskList }), (runs) =>
      checkBatch(link, deploy, code, runs)
    )
  ).pipe(Stream.concat(checkFollowUps(link, deploy)))
})
