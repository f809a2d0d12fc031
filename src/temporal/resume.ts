// Resumes runs through Temporal's reset. `NativeRun.ts` is the other half.
import { QueryNotRegisteredError, type WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { chainOf } from "../internal/errors.ts"
import { messageOf } from "../internal/text.ts"
import {
  notResumable,
  planResume,
  replaced,
  type ResumePlan,
  type ResumeReader
} from "../runtime/contract/resumePlan.ts"
import type { EngineService, ResumeRequest } from "../runtime/contract/service.ts"
import type { RunSummary } from "../runtime/contract/views.ts"
import type { ResumeQuestion } from "../runtime/decider/resumePoint.ts"
import { decoding } from "../runtime/model/messages.ts"
import { WorkflowError } from "../runtime/model/WorkflowError.ts"
import { isReserved, whileClaimed } from "./claims.ts"
import { readable } from "./codec.ts"
import { describeOne, findRun, firstRunIdOf, translate } from "./inspect.ts"
import { callFor, type Link, unlessMissing } from "./link.ts"
import { type NativePoint, type ResumeAnswer, resumeQuery, toReason } from "./resumeOrder.ts"
import { summary } from "./summary.ts"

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

const needsWorker = (id: string, why: string): WorkflowError =>
  new WorkflowError({
    id,
    reason: {
      _tag: "Unsupported",
      message: `on Temporal a resume needs a worker whose code matches the run's whole history. ${why}`
    }
  })

/** Only a replay shows which steps were compensation or a finalizer's, and in which order the body had its inputs. */
const ask = (link: Link, { id, key }: Run, question: ResumeQuestion): Effect.Effect<ResumeAnswer, WorkflowError> =>
  link
    .call(() => link.client.workflow.getHandle(id, key).query<ResumeAnswer, [ResumeQuestion]>(resumeQuery, question))
    .pipe(
      Effect.mapError(({ cause, message }) =>
        chainOf(cause).some((error) => error instanceof QueryNotRegisteredError)
          ? needsWorker(id, `The one that was asked has answered: ${messageOf(cause)}`)
          : new WorkflowError({ id, reason: { _tag: "StoreFailed", message } })
      ),
      // The first query for a job only wakes the worker of its queue, and is lost.
      Effect.timeout("5 seconds"),
      Effect.retry({ times: 1, while: ({ _tag }) => _tag === "TimeoutError" }),
      Effect.catchTag("TimeoutError", () => needsWorker(id, "None has answered.")),
      Effect.flatMap((answer) => decoding(id, () => readable(answer)))
    )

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
    // It may have attached to a run that it has not started.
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
    const answer = yield* ask(link, run, question)
    return "refusal" in answer ? yield* notResumable(run.id, answer.refusal) : answer
  })
})

const plan = Effect.fnUntraced(function* (link: Link, id: string, request: ResumeRequest) {
  const run = yield* latestOf(link, id, request.key)
  if (run.isReplaced) return yield* notResumable(id, replaced)
  return yield* planResume(makeReader(link), run, request)
})

/** Resets a run once `before` is done, unless another has resumed it meanwhile. */
const reset = Effect.fnUntraced(function* (
  link: Link,
  { point, run }: ResumePlan<Run, NativePoint>[number],
  { isAlone, policy }: { readonly isAlone: boolean } & Pick<ResumeRequest, "policy">,
  before: Effect.Effect<void, WorkflowError> = Effect.void
) {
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
  const hasMovedOn = Effect.map(latestOf(link, id, key), (latest) => latest.key !== key)
  const sendOnce = (claimed: Link): Effect.Effect<unknown, WorkflowError> =>
    // The request is never sent twice, so a lost reply leaves it to the run to show whether it has arrived.
    Effect.catch(Effect.andThen(before, callFor(claimed, id, send)), (error) =>
      Effect.filterOrFail(hasMovedOn, Boolean, () => error)
    )
  const isSent = yield* whileClaimed(link, run.found, "resume", (claimed) =>
    Effect.flatMap(isReserved(link, run.found), (isTaken) =>
      isTaken ? Effect.succeed(false) : Effect.as(sendOnce(claimed), true)
    )
  )
  const isReplaced = isSent === undefined ? (yield* latestOf(link, id, key)).isReplaced : !isSent
  if (isReplaced) return yield* notResumable(id, replaced)
})

/** Children go first. If a resume is cut short, its root is still failed, and the next resume finds them under way. */
const resume = Effect.fnUntraced(function* (link: Link, id: string, { policy, ...request }: ResumeRequest) {
  const [root, ...descendants] = yield* plan(link, id, request)
  const children = Effect.forEach(descendants, (each) => reset(link, each, { isAlone: false, policy }), {
    concurrency: 20,
    discard: true
  })
  yield* reset(link, root!, { isAlone: Boolean(root!.run.found.parentExecution), policy }, children)
})

/** Resumes failed runs. */
export const makeResumer = (link: Link): Pick<EngineService, "resume" | "checkResume"> => ({
  resume: (id, request) => resume(link, id, request),
  checkResume: (id, request) => Effect.asVoid(plan(link, id, request))
})
