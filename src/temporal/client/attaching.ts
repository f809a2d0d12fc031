// What a start finds under an id that is taken.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { isSameData } from "../../internal/roundTrip.ts"
import { cannotAdopt, clashOf, payloadClash } from "../../runtime/contract/requests.ts"
import type { EventOf } from "../../runtime/model/history.ts"
import type { StartRequest } from "../../runtime/model/Starter.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { reserve } from "../reading/claims.ts"
import { findRun, firstRunIdOf, translate } from "../reading/inspect.ts"
import { type Link, unlessMissing } from "../connection/link.ts"
import { outcomeOf } from "./outcome.ts"
import type { Attached } from "../protocol/resumeOrder.ts"
import { summary } from "../reading/summary.ts"

/** The run that has an id, if it has ended without success. */
export const runToReplace = (
  link: Link,
  id: string
): Effect.Effect<WorkflowExecutionDescription | undefined, WorkflowError> =>
  Effect.map(unlessMissing(findRun(link, id)), (found) =>
    found?.closeTime === undefined || summary(found).status === "succeeded" ? undefined : found
  )

/** The run that has an id, unless the start clashes with it. */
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

/** What a child does about the run that has its id. */
export const attachChild: (link: Link, requested: EventOf<"ChildRequested">) => Effect.Effect<Attached, WorkflowError> =
  Effect.fnUntraced(
    function* (link: Link, requested: EventOf<"ChildRequested">): Effect.fn.Return<Attached, WorkflowError> {
      const { delay = 0, detached = false, id, payload, timeout = Infinity } = requested
      const failed = requested.ifExists === "restartIfFailed" ? yield* runToReplace(link, id) : undefined
      if (failed && (yield* reserve(link, failed))) return { reserved: failed.runId }
      const matches = (stored: unknown): boolean => isSameData(stored, payload)
      const found = yield* runToAttachTo(link, id, { ...requested, delay, detached, timeout, matches })
      if (summary(found).endedAt === undefined) return yield* cannotAdopt(id)
      // The run has failed since `runToReplace` read it.
      if (requested.ifExists === "restartIfFailed" && summary(found).status !== "succeeded")
        return yield* attachChild(link, requested)
      return { key: firstRunIdOf(found), outcome: yield* outcomeOf(link, id, found.runId) }
    },
    Effect.catchIf(
      ({ reason }) => reason._tag === "AlreadyExists" || reason._tag === "NotFound",
      ({ reason }) => Effect.succeed<Attached>({ reason })
    )
  )
