import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { CurrentRun } from "../model/CurrentRun.ts"
import { WorkerLostError } from "../model/WorkflowError.ts"
import { CurrentPlacement, type Placement, type StepEnd } from "./commands.ts"
import { keepKeys, logCalls, type PastCall } from "./UnfinishedCalls.ts"

/** The name of the worker, if a step failed because the worker that it was pinned to was lost. */
const lostWorker = (end: StepEnd): string | undefined => {
  const last = end._tag === "Failed" ? end.attempts.at(-1) : undefined
  return last?.cause._tag === "WorkerLost" && !last.verdict.retry && last.verdict.because === "Pinned"
    ? last.cause.worker
    : undefined
}

/**
 * On each task list, the first step to succeed chooses the worker. Until a step has succeeded, steps run one at a time.
 */
const makePlacement = (ownList: string, lost: Deferred.Deferred<never, WorkerLostError>): Placement => {
  const pins = new Map<string, string>()
  const choosing = Semaphore.makeUnsafe(1)
  return (taskList = ownList, call) => {
    const pinned = (): Effect.Effect<StepEnd> =>
      Effect.flatMap(call(pins.get(taskList)), (end) => {
        const worker = lostWorker(end)
        // The block is about to be interrupted, and must not catch this as the failure of one step.
        return worker === undefined
          ? Effect.succeed(end)
          : Effect.andThen(Deferred.fail(lost, new WorkerLostError({ worker })), Effect.interrupt)
      })
    const choose = Effect.suspend(() =>
      pins.has(taskList)
        ? Effect.undefined
        : Effect.tap(call(true), (end) => Effect.sync(() => end._tag === "Succeeded" && pins.set(taskList, end.pin!)))
    )
    return pins.has(taskList)
      ? pinned()
      : Effect.flatMap(choosing.withPermit(choose), (end) => (end ? Effect.succeed(end) : pinned()))
  }
}

/**
 * Runs all the activities of a block on one worker, so that they can share local files. If that worker dies or stops,
 * the block fails with a `WorkerLostError`, and `Effect.retry` starts it over on another worker. The calls that the
 * block then repeats keep their idempotency keys.
 *
 * Children and undo steps may run on any worker. A call fails with `MISSING_HANDLER` if the chosen worker lacks its
 * handler.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Activity, Workflow } from "effect-pulse"
 *
 * const Download = Activity.make("Download", { success: Schema.String })
 * const Import = Activity.make("Import", { payload: Schema.String })
 * const both = Workflow.onOneWorker(Effect.flatMap(Download.execute(), (path) => Import.execute(path)))
 * ```
 */
export const onOneWorker = <A, E, R>(
  block: Effect.Effect<A, E, R>
): Effect.Effect<A, E | WorkerLostError, R | CurrentRun> =>
  Effect.gen(function* () {
    if (yield* CurrentPlacement) return yield* block
    const lost = yield* Deferred.make<never, WorkerLostError>()
    const placement = makePlacement((yield* CurrentRun).taskList, lost)
    const calls: Array<PastCall> = []
    const placed = logCalls(Effect.provideService(block, CurrentPlacement, placement), calls)
    return yield* Effect.onError(Effect.raceFirst(Deferred.await(lost), placed), () =>
      Deferred.isDoneUnsafe(lost) ? keepKeys(calls) : Effect.void
    )
  })
