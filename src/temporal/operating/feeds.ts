// Retention removes only closed workflows, and counts from their close. So the record of a run's feeds stays open for
// as long as that run may write, also after a resume, and workers close the record afterwards.
import type { WorkflowExecutionInfo } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import * as Stream from "effect/Stream"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { unlessTaken } from "../connection/failures.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { recordQueue } from "../protocol/records.ts"
import { feedRecordOf, feedRunKey } from "../protocol/feedLog.ts"
import { feedRecords } from "../reading/feedRecords.ts"
import { findRun, firstRunIdOf } from "../reading/inspect.ts"
import { summary } from "../reading/summary.ts"

const sweepInterval = "10 minutes"

/** The type and the id of the record by which one worker claims a sweep. */
const claimType = "pulse/feed-sweep"

const sweepRecord = Effect.fnUntraced(function* (link: Link, { memo, runId, workflowId }: WorkflowExecutionInfo) {
  const { options, workflow, workflowService } = link.client
  const id = memo?.[feedRunKey]
  // This worker lacks the key, and leaves the record to a worker that has it.
  if (typeof id !== "string") return
  const run = yield* unlessMissing(findRun(link, id))
  if (run === undefined) {
    const request = { namespace: options.namespace, workflowExecution: { workflowId, runId } }
    yield* unlessMissing(callFor(link, id, () => workflowService.deleteWorkflowExecution(request)))
  } else if (
    feedRecordOf(firstRunIdOf(run)) !== workflowId ||
    ["succeeded", "terminated"].includes(summary(run).status)
  ) {
    yield* unlessMissing(callFor(link, id, () => workflow.getHandle(workflowId, runId).terminate("Its run is over.")))
  }
})

/**
 * Closes the records of the runs that can never go on, and deletes the records of the runs that retention has removed.
 */
export const sweepFeeds = (link: Link): Effect.Effect<void, StoreError> =>
  Stream.runDrain(
    Stream.mapEffect(
      feedRecords(link, "open"),
      (record) =>
        Effect.catch(sweepRecord(link, record), ({ message }) =>
          Effect.logWarning(`The feeds in workflow "${record.workflowId}" are kept until the next sweep. ${message}`)
        ),
      { concurrency: 8, unordered: true }
    )
  )

/** Makes one of a namespace's workers sweep in each interval. If no record is open, this costs a worker one listing. */
export const keepSweepingFeeds = (link: Link): Effect.Effect<void> =>
  Effect.gen(function* () {
    if (Option.isNone(yield* Stream.runHead(feedRecords(link, "open")))) return
    const claim = { workflowId: claimType, taskQueue: recordQueue, workflowExecutionTimeout: sweepInterval } as const
    if (yield* link.call(() => link.plain.workflow.start(claimType, claim).catch(unlessTaken))) yield* sweepFeeds(link)
  }).pipe(Effect.ignore, Effect.repeat(Schedule.spaced(sweepInterval)), Effect.asVoid)
