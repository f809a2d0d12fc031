// The follow-up of a debounced run. A start that is sent to the follow-up counts only if the run was still open
// afterwards. So once the run has ended, the follow-up's history is complete, and any new start is later than all
// starts in that history.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { runType } from "../../runtime/model/job.ts"
import type { Outcome } from "../../runtime/model/history.ts"
import { decoding } from "../../runtime/model/messages.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { reveal } from "../connection/codec.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { latestStartIn } from "../history/debounce.ts"
import { decoded } from "../history/nativeEvents.ts"
import { type Chain, debouncedKey, followUpId, type FollowUpInput, type LatestStart } from "../protocol/debounce.ts"
import { startOptions } from "../protocol/protocol.ts"
import { attemptsLeftBy } from "../reading/attempts.ts"
import { findFollowUp, hasBegunWith, isDebounced } from "../reading/debounces.ts"
import { describeOne, findRun, firstRunIdOf } from "../reading/inspect.ts"
import { summary } from "../reading/summary.ts"
import { outcomeOf, retryingThroughOutages } from "./outcome.ts"
import { receiptsOf, startAfter } from "./restarts.ts"

type Found = WorkflowExecutionDescription

/** The run that one of Temporal's runs belongs to. */
export const chainOf = (found: Found): Chain => ({ id: found.workflowId, key: firstRunIdOf(found) })

/** The starts that a run's follow-up has been given, if the run has a follow-up. */
export const readFollowUp = Effect.fnUntraced(function* (
  link: Link,
  after: Chain
): Effect.fn.Return<(FollowUpInput & { readonly latest: LatestStart }) | undefined, WorkflowError> {
  const handle = link.client.workflow.getHandle(followUpId(after))
  const events = (yield* unlessMissing(callFor(link, after.id, () => handle.fetchHistory())))?.events
  if (!events) return undefined
  return yield* decoding(after.id, () => {
    const { input } = reveal(link.keyring, events)[0]!.workflowExecutionStartedEventAttributes!
    const given = decoded<[FollowUpInput]>(input)[0]!
    return { ...given, latest: latestStartIn(events, given.start).latest }
  })
})

/** Starts a debounced run and returns its key, unless a run other than `ended` has the id. */
export const startDebounced = Effect.fnUntraced(function* (
  link: Link,
  ended: Found | undefined,
  { after, start: [payload, given], taskList, workflow }: Omit<FollowUpInput, "after"> & { after: Pick<Chain, "id"> }
): Effect.fn.Return<string | undefined, WorkflowError> {
  const attempts = ended ? yield* attemptsLeftBy(link, ended) : []
  const earlier = [ended?.memo?.[debouncedKey], ...attempts.map(({ stopsBy }) => stopsBy)]
  const notBefore = Math.max(0, ...earlier.filter(Predicate.isNumber))
  const input = { ...given, debounce: { ...given.debounce, notBefore } }
  const options = startOptions(workflow, input, taskList, "restartIfEnded")
  return yield* startAfter(link, ended, runType({ workflow, job: input.job }), {
    ...options,
    memo: { ...options.memo, [debouncedKey]: notBefore },
    workflowId: after.id,
    args: [payload, input]
  })
})

/**
 * The activity of a follow-up. Once the id is free it starts the next run, and returns the key of the run that has
 * taken the follow-up's start.
 */
export const startNextRun = Effect.fnUntraced(function* (
  link: Link,
  after: Chain
): Effect.fn.Return<string | undefined, WorkflowError> {
  const found = yield* unlessMissing(findRun(link, after.id))
  if (found && isDebounced(found) && firstRunIdOf(found) !== after.key) return firstRunIdOf(found)
  if (found && summary(found).endedAt === undefined) return undefined
  const { latest, ...given } = (yield* readFollowUp(link, after))!
  // The start reached the run just as the run began, so the client could not tell and sent it to the follow-up too.
  if (found && hasBegunWith(found, latest.key)) return after.key
  latest.receipts.include(yield* receiptsOf(link, found))
  return yield* startDebounced(link, found, { ...given, start: latest.carried })
})

/**
 * Waits for the end of a follow-up, whose result is the key of the next run. A client may replace a full follow-up
 * meanwhile.
 */
const awaitFollowUp = Effect.fnUntraced(function* (
  given: Link,
  after: Chain
): Effect.fn.Return<Outcome, WorkflowError> {
  const link = retryingThroughOutages(given, after.id)
  let [runId, outcome]: [string?, Outcome?] = []
  while (outcome?._tag !== "Succeeded") {
    const latest = yield* callFor(link, after.id, () => link.client.workflow.getHandle(followUpId(after)).describe())
    if (latest.runId === runId) return outcome!
    outcome = yield* outcomeOf(given, followUpId(after), (runId = latest.runId))
  }
  return outcome
})

/** Waits for the end of the run that takes the start of a follow-up. */
export const followUpOutcome = (link: Link, after: Chain): Effect.Effect<Outcome, WorkflowError> =>
  Effect.flatMap(awaitFollowUp(link, after), (ended) =>
    ended._tag === "Succeeded" ? outcomeOf(link, after.id, ended.value as string) : Effect.succeed(ended)
  )

const hasFollowUp = (link: Link, found: Found): Effect.Effect<boolean, WorkflowError> =>
  Effect.map(
    isDebounced(found)
      ? findFollowUp(retryingThroughOutages(link, found.workflowId), chainOf(found))
      : Effect.undefined,
    (followUp) => followUp !== undefined && followUp.status.name !== "TERMINATED"
  )

/**
 * Waits until the run for the latest start of an id exists. The result is undefined if that start is cancelled
 * meanwhile.
 */
export const awaitLatest = Effect.fnUntraced(function* (
  link: Link,
  found: Found
): Effect.fn.Return<Found | undefined, WorkflowError> {
  if (!(yield* hasFollowUp(link, found))) return found
  const ended = yield* awaitFollowUp(link, chainOf(found))
  return ended._tag === "Succeeded" ? yield* describeOne(link, found.workflowId, ended.value as string) : undefined
})

/**
 * Waits for the end of a run. If the run has a follow-up, it waits for the end of the run that the follow-up starts.
 */
export const latestOutcome = Effect.fnUntraced(function* (
  link: Link,
  found: Found
): Effect.fn.Return<Outcome, WorkflowError> {
  return yield* (yield* hasFollowUp(link, found))
    ? followUpOutcome(link, chainOf(found))
    : outcomeOf(link, found.workflowId, found.runId)
})
