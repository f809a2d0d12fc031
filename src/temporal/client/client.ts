import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { forEachInOrder } from "../../internal/forEachInOrder.ts"
import { ParentsFirst } from "../../runtime/contract/ParentsFirst.ts"
import { type EngineService, traced } from "../../runtime/contract/service.ts"
import { fromRunType } from "../../runtime/model/job.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { requestCancel, terminate } from "./cancel.ts"
import { latestOutcome } from "./followUps.ts"
import { dismiss } from "../reading/dismissals.ts"
import { describe, describeOne, findRun, firstRunIdOf } from "../reading/inspect.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { findToDismiss, notifyEnded } from "./lines.ts"
import { checkOurs } from "../reading/ownRuns.ts"
import { followUpType } from "../protocol/debounce.ts"
import { discardSignal, retryNowSignal } from "../protocol/protocol.ts"
import { sendSignal, startOrSignal } from "./signals.ts"
import { summary } from "../reading/summary.ts"
import { checkNotLate, started, startRun } from "./startRun.ts"

type Client = Pick<
  EngineService,
  | "start"
  | "startMany"
  | "execute"
  | "signal"
  | "startOrSignal"
  | "attach"
  | "cancel"
  | "terminate"
  | "dismiss"
  | "retryNow"
  | "discardSignal"
>

/** Temporal takes one start in each call, so `startMany` makes this many calls at a time. */
const startsAtOnce = 50

/** Starts, signals, awaits and ends runs on Temporal. */
export const makeClient = (link: Link): Client => {
  const runs = link.client.workflow
  const start: Client["start"] = (request) => startRun(link, request)

  /**
   * The run that has this id, unless a listing's `key` belongs to a different run. A key changes with `continueAsNew`
   * and with a resume.
   */
  const findListed = Effect.fnUntraced(function* (id: string, key: string | undefined) {
    const latest = yield* findRun(link, id)
    if (key === undefined) return latest
    const isSame = key === latest.runId || firstRunIdOf(yield* describeOne(link, id, key)) === firstRunIdOf(latest)
    if (isSame && latest.type !== followUpType) yield* checkOurs(link, latest)
    return isSame ? latest : undefined
  })

  /** Makes a request about a run, and says whether the run was still open. */
  const unlessEnded = (id: string, request: () => Promise<unknown>): Effect.Effect<boolean, WorkflowError> =>
    Effect.map(unlessMissing(Effect.as(callFor(link, id, request), true)), Boolean)

  const order = new ParentsFirst()
  const ending =
    (
      end: (found: WorkflowExecutionDescription, note: string | undefined) => Effect.Effect<boolean, WorkflowError>
    ): EngineService["cancel"] =>
    (id, note, key) =>
      order.during(
        key,
        Effect.gen(function* () {
          const found = yield* findListed(id, key)
          if (found === undefined || summary(found).endedAt !== undefined) return false
          yield* order.awaitParent(found.parentExecution?.runId ?? undefined)
          return yield* end(found, note)
        })
      )

  return {
    start,
    startMany: (requests) =>
      forEachInOrder(requests, ({ debounce, id, inOrder }) => (debounce ? id : inOrder?.key), start, startsAtOnce),
    execute: (request) =>
      Effect.flatMap(start(request), ({ id, outcome }) => Effect.map(outcome, (ended) => [id, ended] as const)),
    attach: (id) =>
      Effect.map(findRun(link, id), (found) => ({
        id,
        ...fromRunType(found.type),
        outcome: latestOutcome(link, found)
      })),
    signal: (request) => sendSignal(link, request),
    startOrSignal: (request, signal) =>
      traced(request, (trace) =>
        (request.receipt ? checkNotLate(link, signal.to, request.receipt) : Effect.void).pipe(
          Effect.andThen(startOrSignal(link, request, signal, trace)),
          Effect.map((runId) => started(link, signal.to, request.workflow, runId))
        )
      ),
    // A follow-up has nothing to undo, and must take no start once it has been told to stop.
    cancel: ending((found, note) =>
      found.type === followUpType
        ? terminate(link, found, note)
        : unlessEnded(found.workflowId, () => requestCancel(link, found, note ?? ""))
    ),
    terminate: ending((found, note) => terminate(link, found, note)),
    dismiss: Effect.fnUntraced(function* (id, key) {
      const { line, run } = yield* findToDismiss(link, id)
      const isNew = (key ?? run.key) === run.key && (yield* dismiss(link, run))
      if (isNew) yield* notifyEnded(link, line, { id, runId: run.key })
      return isNew
    }),
    discardSignal: Effect.fnUntraced(function* (id, reference) {
      const { status } = yield* describe(link, id)
      return status === "parked" && (yield* unlessEnded(id, () => runs.getHandle(id).signal(discardSignal, reference)))
    }),
    retryNow: Effect.fnUntraced(function* (id) {
      const { activities } = yield* describe(link, id)
      return (
        activities.some(({ state }) => state === "backoff") &&
        (yield* unlessEnded(id, () => runs.getHandle(id).signal(retryNowSignal)))
      )
    })
  }
}
