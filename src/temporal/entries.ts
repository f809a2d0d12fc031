// Sends requests as Temporal's updates, and reads states from a run's memo.
import { WorkflowUpdateFailedError } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schedule from "effect/Schedule"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { field } from "../internal/errors.ts"
import { isSameData } from "../internal/roundTrip.ts"
import { messageOf } from "../internal/text.ts"
import type { UpdateRequest } from "../runtime/contract/requests.ts"
import type { EngineService } from "../runtime/contract/service.ts"
import type { Outcome } from "../runtime/model/history.ts"
import { decoding } from "../runtime/model/messages.ts"
import { type Keyed, SignalKeys } from "../runtime/model/SignalKeys.ts"
import { signalKeyOf } from "../runtime/model/update.ts"
import { WorkflowError } from "../runtime/model/WorkflowError.ts"
import { readable } from "./codec.ts"
import type { Translation } from "./history.ts"
import { findRun, translate } from "./inspect.ts"
import { callFor, type Link, unlessMissing } from "./link.ts"
import { summary } from "./list.ts"
import { patient } from "./outcome.ts"
import { type RequestInput, tooLarge, unanswered } from "./protocol.ts"
import { ownOutcome } from "./reports.ts"
import { latestHasHad } from "./signals.ts"
import { stateOf } from "./states.ts"

type Reader = Pick<EngineService, "request" | "state" | "stateChanges">

/** Looks for an answer in history, back through each `continueAsNew` that has carried its key over. */
const earlierAnswer = Effect.fnUntraced(function* (link: Link, id: string, request: Keyed, last: string) {
  const { key } = request
  for (let runId: string | undefined = last; runId !== undefined;) {
    const { answers, events, previous }: Translation = yield* translate(link, id, runId)
    if (answers.has(key) || !SignalKeys.of(events).has(request)) return answers.get(key)
    runId = previous
  }
  return undefined
})

const request = Effect.fnUntraced(function* (
  link: Link,
  given: UpdateRequest
): Effect.fn.Return<Outcome, WorkflowError> {
  const { id: updateId, to: id, update, value } = given
  const oversized = tooLarge("payload", value)
  if (oversized) return yield* new WorkflowError({ id, reason: oversized })
  const send = (): Promise<Result.Result<Schema.Json, Error | undefined>> =>
    link.client.workflow
      .getHandle(id)
      .executeUpdate<Schema.Json, RequestInput>(update, { updateId, args: [value, Date.now(), given.keyless] })
      .then(Result.succeed, (error) =>
        error instanceof WorkflowUpdateFailedError ? Result.fail(error.cause) : Promise.reject(error)
      )
  const reply = yield* unlessMissing(callFor(patient(link, id), id, send))
  const message = { signal: update, request: true, value, key: signalKeyOf(updateId) }
  // Temporal gives a request the answer to the first one with its id, whatever their values.
  if (!given.keyless) yield* latestHasHad(link, id, message)
  if (reply?._tag === "Success")
    return { _tag: "Succeeded", value: yield* decoding(id, () => readable(reply.success ?? null)) }
  const refusal = ownOutcome(reply?.failure)
  if (refusal !== undefined) return refusal
  if (field(reply?.failure, "type") === unanswered.again) return yield* request(link, given)
  const { endedAt, key } = summary(yield* findRun(link, id))
  const answer = yield* earlierAnswer(link, id, message, key)
  if (answer !== undefined) return answer
  const problem = `its request has failed: ${messageOf(reply?.failure)}`
  return yield* new WorkflowError({
    id,
    reason: endedAt === undefined ? { _tag: "Invalid", message: problem } : { _tag: "AlreadyEnded" }
  })
})

const look = Effect.fnUntraced(function* (link: Link, id: string, name: string) {
  const found = yield* findRun(link, id)
  return { value: yield* stateOf(link, found, name), hasEnded: summary(found).endedAt !== undefined }
})

/** Nothing tells a client that a memo has changed, so it is read this often. */
const pollInterval = "500 millis"

/** Sends requests and reads states. */
export const makeEntryReader = (link: Link): Reader => ({
  request: (given) => request(link, given),
  state: (id, name) => Effect.map(look(link, id, name), ({ value }) => value),
  stateChanges: (id, name) =>
    Stream.fromEffectSchedule(look(patient(link, id), id, name), Schedule.spaced(pollInterval)).pipe(
      Stream.takeUntil(({ hasEnded }) => hasEnded),
      Stream.flatMap(({ value }) => Stream.fromIterable(Option.toArray(value))),
      Stream.changesWith((a: Schema.Json, b) => isSameData(a, b))
    )
})
