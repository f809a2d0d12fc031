import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import { uniqueId } from "../../internal/ids.ts"
import { ParentsFirst } from "../../runtime/contract/ParentsFirst.ts"
import { type EngineService, traced } from "../../runtime/contract/service.ts"
import { repeating } from "../../runtime/decider/restartedJob.ts"
import { fromRunType, runType } from "../../runtime/model/job.ts"
import type { Receipt } from "../../runtime/model/Receipt.ts"
import { mayRestart } from "../../runtime/model/replaced.ts"
import type { StartedRun, StartRequest } from "../../runtime/model/Starter.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { callToRepeat, runToAttachTo, runToReplace } from "./attaching.ts"
import { requestCancel, terminate } from "./cancel.ts"
import { debounce } from "./debounce.ts"
import { latestOutcome, matchingFollowUp } from "./followUps.ts"
import { hasAttached, noteAttached, receiptsOf, startAfter, unlessTakenBefore } from "./restarts.ts"
import { dismiss } from "../reading/dismissals.ts"
import { describe, describeOne, findRun, firstRunIdOf } from "../reading/inspect.ts"
import { callFor, forRun, type Link, unlessMissing } from "../connection/link.ts"
import { namespaceRetention } from "./retention.ts"
import { findToDismiss, forEachInOrder, joinAsAsked, joinUnlessBegun, notifyEnded } from "./lines.ts"
import { checkRoomInLine } from "./lineRoom.ts"
import { outcomeOf } from "./outcome.ts"
import { checkOurs } from "../reading/ownRuns.ts"
import { followUpType } from "../protocol/debounce.ts"
import { discardSignal, retryNowSignal } from "../protocol/protocol.ts"
import { sendSignal, startOrSignal } from "./signals.ts"
import { toOptions } from "./starting.ts"
import { checkTakesPlace } from "../reading/lines.ts"
import { summary } from "../reading/summary.ts"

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

/** No namespace keeps its runs for less than so many milliseconds. */
const shortestRetention = 3_600_000

/** Starts, signals, awaits and ends runs on Temporal. */
export const makeClient = (link: Link): Client => {
  const runs = link.client.workflow
  const started = (id: string, type: string, runId: string): StartedRun => ({
    id,
    ...fromRunType(type),
    outcome: outcomeOf(link, id, runId)
  })

  const attachTo = (id: string, request: StartRequest): Effect.Effect<StartedRun, WorkflowError> =>
    runToAttachTo(link, id, request).pipe(
      Effect.tap((found) => joinUnlessBegun(link, found)),
      Effect.map(({ runId, type }) => started(id, type, runId))
    )

  /**
   * Temporal keeps nothing of a run that retention has removed. So a start that may first have been sent longer ago than
   * that is taken only if its run is still there.
   */
  const checkNotLate = Effect.fnUntraced(function* (id: string, { at }: Receipt) {
    const age = (yield* Clock.currentTimeMillis) - at
    if (age < shortestRetention) return
    if (age < (yield* forRun(id, namespaceRetention(link))) || (yield* unlessMissing(findRun(link, id)))) return
    const message = "its start was first sent longer ago than the namespace keeps runs, and it may have run then."
    return yield* new WorkflowError({ id, reason: { _tag: "Invalid", message } })
  })

  const start = (request: StartRequest): Effect.Effect<StartedRun, WorkflowError> =>
    traced(
      request,
      Effect.fnUntraced(function* (trace) {
        const id = request.id ?? uniqueId(yield* Effect.context<never>())
        const type = runType(request)
        if (request.receipt) yield* checkNotLate(id, request.receipt)
        if (request.debounce) return { id, ...fromRunType(type), outcome: yield* debounce(link, id, request, trace) }
        // The id makes the repeat of any other start harmless.
        const receipt = mayRestart(request.ifExists) ? request.receipt : undefined
        const ended = yield* runToReplace(link, id, request)
        const receipts = yield* receiptsOf(link, ended)
        const isRepeat = !receipts.take(receipt && Struct.pick(receipt, ["sender", "number"]))
        if (ended && receipt && (isRepeat || (yield* hasAttached(link, id, receipt))))
          return started(id, type, ended.runId)
        yield* checkTakesPlace(link, ended, request)
        const asked = repeating(request, yield* callToRepeat(link, ended, request))
        const options = yield* toOptions(link, id, asked, { trace, ...receipts.carried })
        if (request.inOrder) yield* checkRoomInLine(link, id, request.inOrder, ended !== undefined)
        const runId = yield* startAfter(link, ended, type, options)
        if (runId === undefined)
          return yield* attachTo(id, request).pipe(
            Effect.tap(receipt ? noteAttached(link, id, receipt) : Effect.void),
            Effect.catch((error) =>
              Effect.map(unlessTakenBefore(link, error, receipt), (run) => started(id, run.type, run.runId))
            )
          )
        yield* joinAsAsked(link, request, { id, runId })
        return started(id, type, runId)
      })
    )

  /** The run that has an id, unless that is not the one with a listing's `key`. A key changes with `continueAsNew` and a resume. */
  const findListed = Effect.fnUntraced(function* (id: string, key: string | undefined) {
    const latest = yield* findRun(link, id)
    if (key === undefined) return latest
    const isSame = key === latest.runId || firstRunIdOf(yield* describeOne(link, id, key)) === firstRunIdOf(latest)
    return isSame ? yield* Effect.as(checkOurs(link, latest), latest) : undefined
  })

  /** Makes a request about a run, and says whether the run was still open. */
  const unlessEnded = (id: string, request: () => Promise<unknown>): Effect.Effect<boolean, WorkflowError> =>
    Effect.map(unlessMissing(Effect.as(callFor(link, id, request), true)), Boolean)

  const order = new ParentsFirst()
  const ending =
    (
      end: (found: WorkflowExecutionDescription, note: string | undefined) => Effect.Effect<boolean, WorkflowError>
    ): EngineService["cancel"] =>
    (id, note, key, listing) =>
      order.during(
        key,
        Effect.gen(function* () {
          const found = yield* findListed(id, key)
          if (found === undefined || summary(found).endedAt !== undefined) return false
          yield* order.awaitParent(found.parentExecution?.runId ?? undefined)
          const followUp = listing && (yield* matchingFollowUp(link, found, listing))
          if (followUp) yield* terminate(link, followUp, note)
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
        (request.receipt ? checkNotLate(signal.to, request.receipt) : Effect.void).pipe(
          Effect.andThen(startOrSignal(link, request, signal, trace)),
          Effect.map((runId) => started(signal.to, request.workflow, runId))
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
