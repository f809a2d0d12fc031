// A client's start, which creates a new run, replaces an ended run, or attaches to the run that has its id.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import { uniqueId } from "../../internal/ids.ts"
import { traced } from "../../runtime/contract/service.ts"
import { repeating } from "../../runtime/decider/restartedJob.ts"
import { fromRunType, runType } from "../../runtime/model/job.ts"
import type { Receipt } from "../../runtime/model/Receipt.ts"
import { mayRestart } from "../../runtime/model/replaced.ts"
import type { StartedRun, StartRequest } from "../../runtime/model/Starter.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { callToRepeat, runToAttachTo, runToReplace } from "./attaching.ts"
import { debounce } from "./debounce.ts"
import { hasAttached, noteAttached, receiptsOf, startAfter, unlessTakenBefore } from "./restarts.ts"
import { findRun } from "../reading/inspect.ts"
import { checkTakesPlace } from "../reading/lines.ts"
import { forRun, type Link, unlessMissing } from "../connection/link.ts"
import { namespaceRetention } from "./retention.ts"
import { joinAsAsked, joinUnlessBegun } from "./lines.ts"
import { checkRoomInLine } from "./lineRoom.ts"
import { outcomeOf } from "./outcome.ts"
import { toOptions } from "./starting.ts"

/** No namespace keeps its runs for less than this many milliseconds. */
const shortestRetention = 3_600_000

/** The handle of a run that has been started or found. */
export const started = (link: Link, id: string, type: string, runId: string): StartedRun => ({
  id,
  ...fromRunType(type),
  outcome: outcomeOf(link, id, runId)
})

const attachTo = (link: Link, id: string, request: StartRequest): Effect.Effect<StartedRun, WorkflowError> =>
  runToAttachTo(link, id, request).pipe(
    Effect.tap((found) => joinUnlessBegun(link, found)),
    Effect.map(({ runId, type }) => started(link, id, type, runId))
  )

/**
 * Temporal keeps nothing of a run that retention has removed. So a start that may first have been sent longer ago than
 * the retention is accepted only if its run still exists.
 */
export const checkNotLate = Effect.fnUntraced(function* (
  link: Link,
  id: string,
  { at }: Receipt
): Effect.fn.Return<void, WorkflowError> {
  const age = (yield* Clock.currentTimeMillis) - at
  if (age < shortestRetention) return
  if (age < (yield* forRun(id, namespaceRetention(link))) || (yield* unlessMissing(findRun(link, id)))) return
  const message = "its start was first sent longer ago than the namespace keeps runs, and it may have run then."
  return yield* new WorkflowError({ id, reason: { _tag: "Invalid", message } })
})

/** Gives the new run, or the existing run with the same id. */
export const startRun = (link: Link, request: StartRequest): Effect.Effect<StartedRun, WorkflowError> =>
  traced(
    request,
    Effect.fnUntraced(function* (trace) {
      const id = request.id ?? uniqueId(yield* Effect.context<never>())
      const type = runType(request)
      if (request.receipt) yield* checkNotLate(link, id, request.receipt)
      if (request.debounce) return { id, ...fromRunType(type), outcome: yield* debounce(link, id, request, trace) }
      // Only a restart needs its receipt. The id makes the repeat of any other start harmless.
      const receipt = mayRestart(request.ifExists) ? request.receipt : undefined
      const ended = yield* runToReplace(link, id, request)
      const receipts = yield* receiptsOf(link, ended)
      const isRepeat = !receipts.take(receipt && Struct.pick(receipt, ["sender", "number"]))
      if (ended && receipt && (isRepeat || (yield* hasAttached(link, id, receipt))))
        return started(link, id, type, ended.runId)
      yield* checkTakesPlace(link, ended, request)
      const asked = repeating(request, yield* callToRepeat(link, ended, request))
      const options = yield* toOptions(link, id, asked, { trace, ...receipts.carried })
      if (request.inOrder) yield* checkRoomInLine(link, id, request.inOrder, ended !== undefined)
      const runId = yield* startAfter(link, ended, type, options)
      if (runId === undefined)
        return yield* attachTo(link, id, request).pipe(
          Effect.tap(receipt ? noteAttached(link, id, receipt) : Effect.void),
          Effect.catch((error) =>
            Effect.map(unlessTakenBefore(link, error, receipt), (run) => started(link, id, run.type, run.runId))
          )
        )
      yield* joinAsAsked(link, request, { id, runId })
      return started(link, id, type, runId)
    })
  )
