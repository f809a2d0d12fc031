// Sends the batches that an attempt writes to the record of its run's feeds.
import type { Context as Activity, Info } from "@temporalio/activity"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Semaphore from "effect/Semaphore"
import { setRecent } from "../../internal/recent.ts"
import { feedFull, feedRefusal, type NewBatch, type StoredBatch } from "../../runtime/model/feed.ts"
import type { Report } from "../../runtime/model/messages.ts"
import type { FeedSink } from "../../runtime/supervisor/FeedWriter.ts"
import { isInvalid, isMissing, unlessTaken } from "../connection/failures.ts"
import { type Link, perClient } from "../connection/link.ts"
import { recordQueue } from "../protocol/records.ts"
import { millisOf } from "../history/nativeEvents.ts"
import { feedBounds, feedRecordOf, feedRunKey, feedType, type SentBatch } from "../protocol/feedLog.ts"
import type { AttemptInput } from "../protocol/protocol.ts"
import { sizeOfRecord } from "../reading/feedRecords.ts"

/**
 * Milliseconds between an attempt's batches, given how many the record has. The wait doubles every 1,500 batches, from
 * 0.1 to 6.4 seconds. So a steady writer fills a record in nearly four hours, and not in 15 minutes.
 */
const pauseAt = (batches: number): number => 100 * 2 ** (batches / 1500)

/** The events of a record that are not batches: its start, and the workflow task that no worker takes. */
const otherEvents = 2

/**
 * A lock for each recent run, by id. A run's attempts on one worker write one at a time, so that each knows the
 * record's size.
 */
const locksOn = perClient(() => new Map<string, Semaphore.Semaphore>())

const lockOf = (link: Link, id: string): Semaphore.Semaphore => {
  const lock = locksOn(link).get(id) ?? Semaphore.makeUnsafe(1)
  setRecent(locksOn(link), id, lock)
  return lock
}

/**
 * The id of the record that an attempt may write to, or `undefined` if it has lost its task. The attempts of a call
 * share an `activityId`.
 */
const recordFor = async ({ client }: Link, info: Info): Promise<string | undefined> => {
  const request = { namespace: client.options.namespace, execution: info.workflowExecution! }
  const { pendingActivities, workflowExecutionInfo: run } =
    await client.workflowService.describeWorkflowExecution(request)
  const own = pendingActivities.find(({ activityId }) => activityId === info.activityId)
  if (own === undefined || run!.closeTime || millisOf(own.scheduledTime) > info.scheduledTimestampMs) return undefined
  return feedRecordOf(run!.firstRunId || request.execution.runId)
}

const refused = (problem: string): Report["end"] => ({
  _tag: "Failed",
  cause: feedRefusal("FEED_FULL", `${problem} Write less often, or go on in another run, such as a child.`)
})

/** Where the feed values of an attempt go. */
export const feedSink = (link: Link, { cancellationSignal, info }: Activity, input: AttemptInput): FeedSink => {
  const { key, scheduled, spec } = input
  let [stored, hasRecord] = [0, false]
  const optionsOf = (workflowId: string) =>
    ({
      workflowId,
      taskQueue: recordQueue,
      workflowIdReusePolicy: "REJECT_DUPLICATE",
      memo: { [feedRunKey]: spec.runId }
    }) as const
  const send = async ({ bytes, serial, text }: NewBatch): Promise<Report["end"] | undefined> => {
    const record = await recordFor(link, info)
    if (record === undefined) return { _tag: "Interrupted" }
    const size = await sizeOfRecord(link, record)
    stored = Math.max(0, size.events - otherEvents)
    if (bytes === 0 && (size.events === 0 || stored >= feedBounds.signals)) return undefined
    if (bytes > 0 && size.bytes + bytes > feedBounds.bytes)
      return { _tag: "Failed", cause: feedFull(size.bytes + bytes, feedBounds.bytes) }
    if (bytes > 0 && stored >= feedBounds.batches)
      return refused(`The feeds of its run have ${stored} batches, and on Temporal the limit is ${feedBounds.batches}.`)
    // A retry announces itself only if the record exists. So an attempt sends a value only if it still held its task
    // after the record was created.
    if (size.events === 0) await link.client.workflow.start(feedType, optionsOf(record)).catch(unlessTaken)
    if (bytes > 0 && !hasRecord && (await recordFor(link, info)) === undefined) return { _tag: "Interrupted" }
    hasRecord = true
    const { keeps, value: values } = JSON.parse(text) as typeof StoredBatch.Type
    const batch: SentBatch = {
      // A call that has taken over an earlier call's key is still a different step.
      call: scheduled.callKey === undefined ? key : `${key}/${spec.call}`,
      scheduledAt: info.scheduledTimestampMs,
      number: spec.number,
      serial,
      values,
      keeps
    }
    const taken = await link.client.workflow
      .signalWithStart(feedType, { ...optionsOf(record), signal: feedType, signalArgs: [batch] })
      .catch(unlessTaken)
    return taken || bytes === 0
      ? undefined
      : refused(`Workflow "${record}", which holds the feeds of its run, is closed.`)
  }
  return {
    feedPause: () => pauseAt(stored),
    appendToFeed: (batch) =>
      lockOf(link, spec.runId)
        .withPermit(link.call(() => send(batch)))
        .pipe(
          Effect.retry({
            while: ({ cause, permanent }) =>
              !(permanent || isInvalid(cause) || isMissing(cause) || cancellationSignal.aborted),
            schedule: Schedule.spaced("1 second")
          }),
          Effect.catch(({ cause, message }) =>
            Effect.succeed<Report["end"]>(isInvalid(cause) ? refused(`${message}.`) : { _tag: "Interrupted" })
          )
        )
  }
}
