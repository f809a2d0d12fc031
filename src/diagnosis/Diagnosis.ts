/** Answers "why is this stuck?". Each finding has a cause, evidence and a fix, and the likeliest root cause comes first. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { NamedPolicies } from "../policy/resources.ts"
import type { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { byLikelihood, type Finding } from "../runtime/findings/Finding.ts"
import { ofRegistry } from "../runtime/findings/settings.ts"
import { buildRegistry, type ErrorOf, type Handlers, type ServicesOf } from "../runtime/model/handler.ts"
import { type StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import {
  type AccessReason,
  accessReasons,
  withDeclaredReasons,
  type WorkflowErrorOf
} from "../runtime/contract/reasons.ts"
import * as Runs from "../runtime/Runs.ts"
import * as TaskList from "../runtime/TaskList.ts"
import { readContext } from "./DiagnosisContext.ts"
import { diagnoseRun } from "./explain.ts"
import { keepGauges } from "./gauges.ts"
import { ofSchedules } from "./schedules.ts"
import { explainTaskList } from "./taskList.ts"
import { ofWatchesOn } from "./watches.ts"

export { type Cause, causes, type Finding } from "../runtime/findings/Finding.ts"
export { ofLines } from "./lines.ts"
export { ofOutboxes } from "./outboxes.ts"

/**
 * Why a run, finished or not, has timed out, waits or keeps failing. It looks into the children, and the runs ahead of it in a line, that hold it up.
 *
 * Findings about what has ended the run or blocks it come first, and then the problems that it has recovered from. No
 * findings means that nothing has timed out, is stuck in a queue or keeps failing. The state of the workers and the queue
 * is recorded when a timeout fires, so starting a worker afterwards does not hide the cause.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Diagnosis } from "effect-pulse"
 *
 * const explain = Effect.gen(function* () {
 *   for (const { cause, evidence, fix } of yield* Diagnosis.ofRun("order:17")) yield* Effect.log(cause, evidence, fix)
 * })
 * ```
 */
export const ofRun = (id: string): Effect.Effect<ReadonlyArray<Finding>, WorkflowErrorOf<AccessReason>, Engine> =>
  withDeclaredReasons(
    accessReasons,
    Effect.all([Runs.describe(id), Runs.history(id)]).pipe(
      Effect.flatMap(([run, events]) => diagnoseRun(run, events)),
      Effect.catchTag(
        "StoreError",
        ({ message }) => new WorkflowError({ id, reason: { _tag: "StoreFailed", message } })
      )
    )
  )

/** Why work waits on a task list, or keeps failing there. */
export const ofTaskList = Effect.fnUntraced(function* (
  name: string
): Effect.fn.Return<ReadonlyArray<Finding>, StoreError, Engine> {
  const found = explainTaskList(yield* TaskList.describe(name), yield* readContext, yield* engineTime)
  const schedules = yield* ofSchedules({ taskList: name })
  return byLikelihood([...found, ...(yield* ofWatchesOn(name)), ...schedules.map(([, finding]) => finding)])
})

/** The settings of activities that cannot work as they were meant to. A worker logs these when it starts. */
export const ofHandlers = <const H extends Handlers>(
  handlers: H
): Effect.Effect<ReadonlyArray<Finding>, ErrorOf<H>, ServicesOf<H>> =>
  Effect.scoped(Effect.zipWith(buildRegistry(handlers), NamedPolicies, ofRegistry)) as Effect.Effect<
    ReadonlyArray<Finding>,
    ErrorOf<H>,
    ServicesOf<H>
  >

/**
 * Keeps the gauges that no worker can report: the backlog of every task list, the work that no worker can take, the
 * parked runs, and the stuck lines and outboxes. The Layer reads these gauges every 15 seconds. Provide it in a process
 * that exports metrics.
 */
export const layerGauges: Layer.Layer<never, never, Engine> = Layer.effectDiscard(Effect.forkScoped(keepGauges))
