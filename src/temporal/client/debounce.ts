// A debounced start, which needs no worker. It is stored in the run that is waiting, in the follow-up of a run that has
// begun, or as a new run.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Struct from "effect/Struct"
import { cannotDebounce } from "../../runtime/contract/debounces.ts"
import { clashOf } from "../../runtime/contract/requests.ts"
import { defaultTaskList } from "../../runtime/model/definition.ts"
import type { Outcome, Trace } from "../../runtime/model/history.ts"
import type { StartRequest } from "../../runtime/model/Starter.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { unlessTaken } from "../connection/failures.ts"
import { callFor, type Link, perClient, unlessMissing } from "../connection/link.ts"
import {
  type DebouncedStart,
  dueKey,
  followUpId,
  type FollowUpInput,
  followUpType,
  fullness,
  type LatestStart,
  overtakenSignal,
  startSignal
} from "../protocol/debounce.ts"
import { jobQueueOf } from "../protocol/protocol.ts"
import type { Receipts } from "../protocol/Receipts.ts"
import { findFollowUp, hasBegunWith, isDebounced } from "../reading/debounces.ts"
import { findRun, firstRunIdOf } from "../reading/inspect.ts"
import { checkTakesPlace } from "../reading/lines.ts"
import { summary } from "../reading/summary.ts"
import { chainOf, startNextRun, latestOutcome, followUpOutcome, readFollowUp, startDebounced } from "./followUps.ts"
import { outcomeOf } from "./outcome.ts"
import { receiptsOf } from "./restarts.ts"
import { toOptions } from "./starting.ts"

type Found = WorkflowExecutionDescription

/** A start, and where its run belongs. */
type Asked = Omit<FollowUpInput, "after">

/** A wait for the end of the run that takes a start. */
type Taken = Effect.Effect<Outcome, WorkflowError>

/**
 * One try to store a start. It gives `undefined` if the run has changed since it was read, and the start must try
 * again.
 */
type Try = Effect.fn.Return<Taken | undefined, WorkflowError>

const isOpen = (found: Found): boolean => summary(found).endedAt === undefined

/** Whether a run will begin with the latest start that it has been sent so far. */
const isWaiting = (found: Found): boolean =>
  isOpen(found) && found.memo?.[dueKey] === undefined && !found.raw.workflowExtendedInfo?.cancelRequested

/** Sends a start to one of Temporal's runs, and returns whether that run was open. */
const send = (link: Link, id: string, { runId, workflowId }: Found, { start }: Asked) =>
  unlessMissing(
    Effect.as(
      callFor(link, id, () => link.client.workflow.getHandle(workflowId, runId).signal(startSignal, ...start)),
      true
    )
  )

/** Whether the run that was found still has its id, and meets a condition. */
const isStill = (link: Link, found: Found, holds: (found: Found) => boolean): Effect.Effect<boolean, WorkflowError> =>
  Effect.map(
    unlessMissing(findRun(link, found.workflowId)),
    (now) => now !== undefined && firstRunIdOf(now) === firstRunIdOf(found) && holds(now)
  )

/**
 * Makes a start the first start of a new workflow, which takes over from the `earlier` follow-up if there is one. The
 * result is undefined for a repeat.
 */
const asFirst = (asked: Asked, receipts: Receipts, earlier: LatestStart | undefined): Asked | undefined => {
  const [payload, input] = asked.start
  if (earlier) receipts.include(earlier.receipts)
  if (!receipts.take(input.debounce.receipt)) return undefined
  const debounce = { ...input.debounce, since: earlier?.since }
  return { ...asked, start: [payload, { ...input, ...receipts.carried, debounce }] }
}

const toWaitingRun = Effect.fnUntraced(function* (link: Link, found: Found, asked: Asked): Try {
  const id = found.workflowId
  const isTaken = (yield* send(link, id, found, asked)) && (yield* isStill(link, found, isWaiting))
  return isTaken ? outcomeOf(link, id, found.runId) : undefined
})

/**
 * Stores a start in a run's follow-up. With no worker a follow-up cannot continue as new, so the client replaces a full
 * follow-up.
 */
const toFollowUp = Effect.fnUntraced(function* (link: Link, found: Found, asked: Asked): Try {
  const after = chainOf(found)
  const followUp = yield* findFollowUp(link, after)
  const isThere = followUp?.status.name === "RUNNING"
  if (isThere && fullness(followUp) < 1) {
    if (!(yield* send(link, after.id, followUp, asked))) return undefined
  } else {
    const earlier = isThere ? (yield* readFollowUp(link, after))?.latest : undefined
    const first = asFirst(asked, yield* receiptsOf(link, found), earlier)
    if (first === undefined) return latestOutcome(link, found)
    const options = {
      workflowId: followUpId(after),
      taskQueue: jobQueueOf(asked.taskList),
      workflowIdConflictPolicy: isThere ? "TERMINATE_EXISTING" : "FAIL",
      args: [{ ...first, after } satisfies FollowUpInput] as [FollowUpInput]
    } as const
    const start = () => link.client.workflow.start(followUpType, options).catch(unlessTaken)
    if (!(yield* callFor(link, after.id, start))) return undefined
  }
  return (yield* isStill(link, found, isOpen)) ? followUpOutcome(link, after) : undefined
})

/**
 * Stores a start as a new run. The ended run's follow-up may not have started its own run yet. This start is later, so
 * it takes that run's place.
 */
const toNewRun = Effect.fnUntraced(function* (link: Link, id: string, ended: Found | undefined, asked: Asked): Try {
  const followUp = ended && isDebounced(ended) ? yield* readFollowUp(link, chainOf(ended)) : undefined
  const first = asFirst(asked, yield* receiptsOf(link, ended), followUp?.latest)
  // The follow-up may have got this repeated start after it began to start the next run. Only the next run can tell.
  if (first === undefined && followUp && (yield* startNextRun(link, followUp.after)) !== followUp.after.key)
    return undefined
  if (first === undefined) return outcomeOf(link, id, ended!.runId)
  const key = yield* startDebounced(link, ended, { ...first, after: { id } })
  if (key === undefined) return undefined
  const overtaken = followUp && link.client.workflow.getHandle(followUpId(followUp.after))
  if (overtaken) yield* Effect.ignore(link.call(() => overtaken.signal(overtakenSignal, key)))
  return outcomeOf(link, id, key)
})

const tryOnce = Effect.fnUntraced(function* (link: Link, id: string, request: StartRequest, asked: Asked): Try {
  const found = yield* unlessMissing(findRun(link, id))
  yield* checkTakesPlace(link, found, request)
  const clash = found && clashOf(summary(found), request)
  if (clash) return yield* clash
  if (found && hasBegunWith(found, asked.start[1].debounce.key)) return outcomeOf(link, id, found.runId)
  if (found === undefined || !isOpen(found)) return yield* toNewRun(link, id, found, asked)
  if (!isDebounced(found)) return yield* cannotDebounce(id)
  return yield* (isWaiting(found) && fullness(found) < 1 ? toWaitingRun : toFollowUp)(link, found, asked)
})

/** By run id: a latch that opens once this process's latest start is stored. */
const lastStarts = perClient(() => new Map<string, Latch.Latch>())

/**
 * A process sends the starts of one id one after another. So the last start wins, and no start overfills a history
 * unnoticed.
 */
const oneAtATime = <A, E>(link: Link, id: string, start: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.acquireUseRelease(
    Effect.sync(() => {
      const [earlier, own] = [lastStarts(link).get(id), Latch.makeUnsafe()]
      lastStarts(link).set(id, own)
      return { earlier, own }
    }),
    ({ earlier }) => Effect.andThen(earlier?.await ?? Effect.void, start),
    ({ own }) => Effect.map(own.open, () => void (lastStarts(link).get(id) === own && lastStarts(link).delete(id)))
  )

/** Stores a debounced start, and gives a wait for the end of the run that takes it. */
export const debounce = (
  link: Link,
  id: string,
  request: StartRequest,
  trace: Trace | undefined
): Effect.Effect<Taken, WorkflowError> =>
  oneAtATime(
    link,
    id,
    Effect.gen(function* () {
      const { receipt, taskList = defaultTaskList, workflow } = request
      const own = { key: crypto.randomUUID(), receipt: receipt && Struct.pick(receipt, ["sender", "number"]) }
      const { args } = yield* toOptions(link, id, request, { trace, debounce: { ...request.debounce!, ...own } })
      while (true) {
        const taken = yield* tryOnce(link, id, request, { workflow, taskList, start: args as DebouncedStart })
        if (taken) return taken
      }
    })
  )
