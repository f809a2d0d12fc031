// Resumes runs through Temporal's reset, which copies a history up to a workflow task and drops the rest. As on every
// engine, `contract/resumePlan.ts` plans the resume, and `decider/resumePoint.ts` finds where each run goes on from.
//
// 1. A query has a worker replay the failed run and call `resumePoint`.
// 2. The client claims the failed run, and checks that it still has its id (`reading/claims.ts`).
// 3. The client resets the run to the workflow task in which its body ended, so no result is dropped. The reset's
//    reason holds the `ResumeOrder`.
// 4. The run sees its new run id, and reads that reason through a helper workflow (`sandbox/NativeResets.ts`).
// 5. The body ends once more, with that task's inputs and time. Later inputs are held back (`sandbox/NativeRun.ts`).
// 6. A new `Execution` replays the recorded events followed by `Resumed`, and goes on as on our own engine. A client's
//    `Translation` adds the same `Resumed` where it meets the reset.
//
// Temporal's server forces the rest of the design:
// - A reset terminates whichever run has the id, and a repeated reset is a new reset. So a resume, a restart and
//   `startOrSignal` first claim the ended run, and gRPC never repeats a reset or a signal with a start.
// - A body's child starts some time after the body has asked for it. So a body's `restartIfFailed` first reserves the
//   failed run under a claim, and a resume refuses a reserved run.
// - No request resets several runs, so the deepest children are reset first.
// - A parent hears of only one ending of each child, so a resumed parent starts followers, which poll its children and
//   pass on cancellations (`sandbox/follower.ts`). A lost follower is replaced. A run with no room for its followers is
//   refused.
// - A reset run that was cancelled before ignores another cancellation, so `cancel.ts` sends a signal.
// - A reset schedules each open activity again, so a run that ended with an open activity is refused.
// - The failed run stays in listings with no sign of the reset, so listings skip the runs whose claims record a resume.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { forEachInOrder } from "../../internal/forEachInOrder.ts"
import {
  notResumable,
  planResume,
  replaced,
  type ResumePlan,
  type ResumeReader
} from "../../runtime/contract/resumePlan.ts"
import type { EngineService, ResumeRequest } from "../../runtime/contract/service.ts"
import type { RunSummary } from "../../runtime/contract/views.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { askWorker } from "./askWorker.ts"
import { joinIfOpen } from "./lines.ts"
import { lineIn } from "../protocol/lineProtocol.ts"
import { isReserved, whileClaimed } from "../reading/claims.ts"
import { describeOne, findRun, firstRunIdOf, translate } from "../reading/inspect.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { type NativePoint, type ResumeAnswer, resumeQuery, toReason } from "../protocol/resumeOrder.ts"
import { summary } from "../reading/summary.ts"

type Run = RunSummary & { readonly found: WorkflowExecutionDescription; readonly isReplaced: boolean }

const toRun = (found: WorkflowExecutionDescription, isReplaced = false): Run => ({
  ...summary(found),
  found,
  isReplaced
})

/** The latest state of the run that one of Temporal's runs belongs to, through each `continueAsNew` and each reset. */
const latestOf = Effect.fnUntraced(function* (link: Link, id: string, runId: string | undefined) {
  const latest = yield* findRun(link, id)
  if (runId === undefined || runId === latest.runId) return toRun(latest)
  const found = yield* describeOne(link, id, runId)
  return firstRunIdOf(found) === firstRunIdOf(latest) ? toRun(latest) : toRun(found, true)
})

const makeReader = (link: Link): ResumeReader<Run, NativePoint, never> => ({
  parentOf: Effect.fnUntraced(function* ({ found: { parentExecution }, id, key }) {
    if (!parentExecution || (yield* translate(link, id, key)).isDetached) return undefined
    return (yield* unlessMissing(latestOf(link, parentExecution.workflowId!, parentExecution.runId!))) ?? "purged"
  }),
  childOf: Effect.fnUntraced(function* (parent, { id, key }) {
    const child = yield* unlessMissing(findRun(link, id))
    if (child === undefined) return "purged"
    if (firstRunIdOf(child) !== key)
      return yield* notResumable(parent.id, {
        message: `a new run has taken the place of its child "${id}". Start a new run.`
      })
    // The parent may have attached to a run that it has not started.
    const starter = child.parentExecution?.workflowId === parent.id ? child.parentExecution.runId! : undefined
    const found = starter === undefined ? undefined : yield* unlessMissing(describeOne(link, parent.id, starter))
    return found && firstRunIdOf(found) === firstRunIdOf(parent.found) ? toRun(child) : undefined
  }),
  historyOf: ({ id, key }) =>
    Effect.map(translate(link, id, key), ({ events }) => ({
      events,
      outcome: events.findLast((event) => event._tag === "RunEnded")!.outcome
    })),
  pointOf: Effect.fnUntraced(function* (run, question) {
    if (
      run.isReplaced ||
      (yield* isReserved(link, run.found)) ||
      (yield* translate(link, run.id, run.key)).hasForwarded
    )
      return yield* notResumable(run.id, replaced)
    // Only a replay shows which steps were compensation or a finalizer's, and in which order the body had its inputs.
    const answer = yield* askWorker<ResumeAnswer>(link, run.found, "a resume", resumeQuery, question)
    return "refusal" in answer ? yield* notResumable(run.id, answer.refusal) : answer
  })
})

const plan = Effect.fnUntraced(function* (link: Link, id: string, request: ResumeRequest) {
  const run = yield* latestOf(link, id, request.key)
  if (run.isReplaced) return yield* notResumable(id, replaced)
  return yield* planResume(makeReader(link), run, request)
})

type Planned = ResumePlan<Run, NativePoint>[number]

const lineOf = ({ run }: Planned): string | undefined => lineIn(run.found.memo)

/** Milliseconds by which each descendant lengthens the claim on its root. */
const timePerDescendant = 200

/** The descendants of some runs by generation, the deepest first. */
const generationsBelow = (parents: ReadonlyArray<Planned>, all: ReadonlyArray<Planned>): Array<Array<Planned>> => {
  const ids = new Set<unknown>(parents.map(({ run }) => run.id))
  const children = all.filter(({ run }) => ids.has(run.found.parentExecution?.workflowId))
  return children.length === 0 ? [] : [...generationsBelow(children, all), children]
}

/**
 * Resets a run, unless another process has resumed it meanwhile. Each run is reset after its children, because it would
 * otherwise take their old endings for new endings. So a resume that is cut short leaves its root failed, and the next
 * resume finds the other runs already under way.
 */
const reset = Effect.fnUntraced(function* (
  link: Link,
  [planned, ...descendants]: ReadonlyArray<Planned>,
  { isAlone, policy }: { readonly isAlone: boolean } & Pick<ResumeRequest, "policy">
): Effect.fn.Return<void, WorkflowError> {
  const { point, run } = planned!
  const { id, key } = run
  const { identity, namespace } = link.client.options
  const { advances, at, inputs, step } = point.place
  const send = (): Promise<unknown> =>
    link.client.workflowService.resetWorkflowExecution({
      namespace,
      identity,
      workflowExecution: { workflowId: id, runId: key },
      // The type asks for a `Long`, and a number does as well.
      workflowTaskFinishEventId: point.eventId as never,
      requestId: crypto.randomUUID(),
      reason: toReason({ advances, at, inputs, step, ...(policy && { policy }), ...(isAlone && { isAlone }) })
    })
  const before = Effect.forEach(generationsBelow([planned!], descendants), (generation) =>
    forEachInOrder(generation, lineOf, (each) => reset(link, [each], { isAlone: false, policy }), 20)
  )
  const hasMovedOn = Effect.map(latestOf(link, id, key), (latest) => latest.key !== key)
  const sendOnce = (claimed: Link): Effect.Effect<unknown, WorkflowError> =>
    // The request is never sent twice, so after a lost reply the run's state shows whether the request has arrived.
    Effect.catch(Effect.andThen(before, callFor(claimed, id, send)), (error) =>
      Effect.filterOrFail(hasMovedOn, Boolean, () => error)
    )
  const unlessReserved = (claimed: Link): Effect.Effect<boolean, WorkflowError> =>
    Effect.flatMap(isReserved(link, run.found), (isTaken) =>
      isTaken ? Effect.succeed(false) : Effect.as(sendOnce(claimed), true)
    )
  const isSent = yield* whileClaimed(link, run.found, "resume", unlessReserved, descendants.length * timePerDescendant)
  const isReplaced = isSent === undefined ? (yield* latestOf(link, id, key)).isReplaced : !isSent
  if (isReplaced) return yield* notResumable(id, replaced)
  if (lineOf(planned!)) yield* joinIfOpen(link, yield* findRun(link, id))
})

const resume = Effect.fnUntraced(function* (link: Link, id: string, { policy, ...request }: ResumeRequest) {
  const planned = yield* plan(link, id, request)
  yield* reset(link, planned, { isAlone: Boolean(planned[0]!.run.found.parentExecution), policy })
})

/** Resumes failed runs. */
export const makeResumer = (link: Link): Pick<EngineService, "resume" | "checkResume"> => ({
  resume: (id, request) => resume(link, id, request),
  checkResume: (id, request) => Effect.asVoid(plan(link, id, request))
})
