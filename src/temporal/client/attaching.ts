// What a start finds under an id that is taken.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { isSameData } from "../../internal/roundTrip.ts"
import { cannotAdopt, clashOf, payloadClash } from "../../runtime/contract/requests.ts"
import { mayKeepKey, repeatedCall, type Restart } from "../../runtime/decider/restartedJob.ts"
import type { EventOf } from "../../runtime/model/history.ts"
import { type RunOf, runType } from "../../runtime/model/job.ts"
import { mayRestart, restartsAfter } from "../../runtime/model/replaced.ts"
import type { StartRequest } from "../../runtime/model/Starter.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { reserve } from "../reading/claims.ts"
import { findRun, firstRunIdOf, translate } from "../reading/inspect.ts"
import { type Link, unlessMissing } from "../connection/link.ts"
import { outcomeOf } from "./outcome.ts"
import type { Attached } from "../protocol/resumeOrder.ts"
import { callKeys } from "../protocol/resumedHistory.ts"
import { checkTakesPlace } from "../reading/lines.ts"
import { summary } from "../reading/summary.ts"

/** The run that has this id, if that run has ended and the start would replace it. */
export const runToReplace = (
  link: Link,
  id: string,
  asked: RunOf & Pick<StartRequest, "ifExists">
): Effect.Effect<WorkflowExecutionDescription | undefined, WorkflowError> =>
  Effect.map(mayRestart(asked.ifExists) ? unlessMissing(findRun(link, id)) : Effect.undefined, (found) =>
    found?.closeTime && found.type === runType(asked) && restartsAfter(asked.ifExists, summary(found).status)
      ? found
      : undefined
  )

/**
 * The call of a failed job that the start which replaces the job must repeat. This fails if the job cannot be read,
 * because a new key could make a payment twice.
 */
export const callToRepeat = Effect.fnUntraced(
  function* (link: Link, ended: WorkflowExecutionDescription | undefined, asked: Restart) {
    if (ended === undefined || !mayKeepKey(asked)) return undefined
    const { events, originalRunId } = yield* translate(link, ended.workflowId, ended.runId)
    const callKeyAt = (call: number, step: number): string =>
      callKeys(originalRunId, events)({ call, scheduled: { step } })
    return repeatedCall(asked, { events, isTerminated: summary(ended).status === "terminated", callKeyAt })
  },
  Effect.catchReason("WorkflowError", "NotFound", () => Effect.undefined)
)

/** The run that has this id. This fails if the start clashes with that run. */
export const runToAttachTo = Effect.fnUntraced(function* (
  link: Link,
  id: string,
  request: StartRequest
): Effect.fn.Return<WorkflowExecutionDescription, WorkflowError> {
  const found = yield* findRun(link, id)
  const refusal = clashOf(summary(found), request)
  if (refusal) return yield* refusal
  // Once retention has removed the run that had the first payload, there is nothing to compare.
  const first = yield* unlessMissing(translate(link, id, firstRunIdOf(found)))
  const begun = first?.events.find((event) => event._tag === "RunStarted")
  const clash = begun && payloadClash(id, begun.payload, request)
  return clash ? yield* clash : found
})

/** Decides what a child does about the run that already has its id. */
export const attachChild: (link: Link, requested: EventOf<"ChildRequested">) => Effect.Effect<Attached, WorkflowError> =
  Effect.fnUntraced(
    function* (link: Link, requested: EventOf<"ChildRequested">): Effect.fn.Return<Attached, WorkflowError> {
      const { delay = 0, detached = false, id, payload, timeout = Infinity } = requested
      const ended = yield* runToReplace(link, id, requested)
      yield* checkTakesPlace(link, ended, requested)
      if (ended && (yield* reserve(link, ended)))
        return { reserved: ended.runId, repeats: yield* callToRepeat(link, ended, requested) }
      const matches = (stored: unknown): boolean => isSameData(stored, payload)
      const found = yield* runToAttachTo(link, id, { ...requested, delay, detached, timeout, matches })
      if (summary(found).endedAt === undefined) return yield* cannotAdopt(id)
      // The run has ended since `runToReplace` read it.
      if (restartsAfter(requested.ifExists, summary(found).status)) return yield* attachChild(link, requested)
      return { key: firstRunIdOf(found), outcome: yield* outcomeOf(link, id, found.runId) }
    },
    Effect.catchIf(
      ({ reason }) => reason._tag === "AlreadyExists" || reason._tag === "NotFound",
      ({ reason }) => Effect.succeed<Attached>({ reason })
    )
  )
