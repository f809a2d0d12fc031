// What a worker does for lines: it reads what has become of a line's first run, and reports the runs and attempts that
// end on this worker.
import type { Context as Activity } from "@temporalio/activity"
import type { WorkflowExecutionDescription } from "@temporalio/client"
import type { WorkflowInfo } from "@temporalio/workflow"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import * as Stream from "effect/Stream"
import { failedStatuses } from "../../runtime/contract/failures.ts"
import type { RunSummary } from "../../runtime/contract/views.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { joinIfOpen, notify, notifyEnded } from "../client/lines.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import {
  attemptName,
  attemptSignal,
  type Checked,
  type First,
  holdsOnFailure,
  type LineActivities,
  lineIn,
  type Member,
  type OpenAttempt,
  type TerminatedChild
} from "../protocol/lineProtocol.ts"
import { attemptsLeftBy } from "../reading/attempts.ts"
import { withDismissal } from "../reading/dismissals.ts"
import { dropHolder, noteHolder } from "../reading/heldLines.ts"
import { describeOne, findRun, firstRunIdOf, lastEventOf, resetOf } from "../reading/inspect.ts"
import { readPage } from "../reading/lines.ts"
import { summary } from "../reading/summary.ts"

/** The attempts of an ended run that may not have learnt of its end yet. */
const attemptsOf = (
  link: Link,
  found: WorkflowExecutionDescription
): Effect.Effect<Array<OpenAttempt>, WorkflowError> =>
  Effect.map(attemptsLeftBy(link, found), (attempts) =>
    attempts.map(({ name, stopsBy }): OpenAttempt => [name, stopsBy - Date.now()]).filter(([, left]) => left > 0)
  )

/** The latest of Temporal's runs that a member has become by `continueAsNew`, unless retention has removed that run. */
const continuationOf = Effect.fnUntraced(function* (
  link: Link,
  { id, runId }: Member,
  latest: WorkflowExecutionDescription | undefined
): Effect.fn.Return<WorkflowExecutionDescription | undefined, WorkflowError> {
  const found = latest?.runId === runId ? latest : yield* unlessMissing(describeOne(link, id, runId))
  if (found?.status.name !== "CONTINUED_AS_NEW") return found
  // Unless the latest run comes from a reset, it has been released already, and the runs in between need not be read.
  const isSameChain = latest && latest !== found && firstRunIdOf(latest) === firstRunIdOf(found)
  if (isSameChain && !latest.raw.workflowExtendedInfo?.lastResetTime)
    return yield* continuationOf(link, { id, runId: latest.runId }, latest)
  const next = (yield* lastEventOf(link, id, runId))?.workflowExecutionContinuedAsNewEventAttributes?.newExecutionRunId
  return next ? yield* continuationOf(link, { id, runId: next }, latest) : found
})

/** Stands for a run that retention has removed. Nothing says that it has succeeded, so it counts as failed. */
const removed = ({ id, runId }: Member): RunSummary => {
  const now = Date.now()
  return { id, key: runId, workflow: "(removed)", taskList: "", status: "failed", startedAt: now, endedAt: now }
}

const judge = Effect.fnUntraced(function* (
  link: Link,
  line: string,
  first: First
): Effect.fn.Return<Checked, WorkflowError> {
  const { isReleased, id } = first
  // The run is read before its dismissal, so a run that is dismissed and then resumed is never thought to hold its
  // line.
  const latest = yield* unlessMissing(findRun(link, id))
  const found = yield* continuationOf(link, first, latest)
  const run = found ? summary(found) : removed({ id, runId: first.runId })
  const known = { id, runId: run.key, isReleased, continues: found ? !holdsOnFailure(found.memo) : first.continues }
  if (run.endedAt === undefined) return { first: known, attempts: [] }

  const attempts = found ? yield* attemptsOf(link, found) : []
  const takenBy = (runId: string | undefined): Checked => ({
    first: runId === undefined ? undefined : { id, runId, isReleased: false },
    attempts
  })
  // Temporal's own reset terminates an open run, and the new run keeps the place.
  if (run.status === "terminated") return takenBy(yield* resetOf(link, id, run.key))
  const mayHold = isReleased && failedStatuses.includes(run.status) && !known.continues
  if (!mayHold || (yield* withDismissal(link, run)).dismissed) return takenBy(undefined)
  // The failed run has been resumed or replaced.
  if (latest && latest.runId !== run.key) return takenBy(lineIn(latest.memo) === line ? latest.runId : undefined)
  yield* noteHolder(link, line, run)
  return { first: { ...known, holds: true }, attempts }
})

/** Whether a member has ended. A run that Temporal's own reset has terminated goes on, and so has not ended. */
const hasEnded = (link: Link, { id, runId }: Member): Effect.Effect<boolean, WorkflowError> =>
  Effect.map(unlessMissing(describeOne(link, id, runId)), (found) => {
    const isReset = found?.status.name === "TERMINATED" && found.raw.workflowExtendedInfo?.resetRunId
    return found?.status.name !== "RUNNING" && !isReset
  })

/** The activities that a worker serves beside the workflows of lines. */
export const lineActivities = (link: Link): LineActivities => ({
  "pulse/check-first": (line, first) =>
    Effect.runPromise(
      Effect.tap(judge(link, line, first), (checked) =>
        first.holds && !checked.first?.holds ? dropHolder(link, first.id) : Effect.void
      )
    ),
  "pulse/find-ended": (members) =>
    Stream.fromIterable(members).pipe(
      Stream.mapEffect((member) => Effect.map(hasEnded(link, member), (has) => has && member.runId), {
        concurrency: 10
      }),
      Stream.takeWhile(Predicate.isString),
      Stream.runCollect,
      Effect.runPromise
    ),
  "pulse/read-page": (page) => Effect.runPromise(readPage(link, page)),
  "pulse/drop-page": (page) =>
    Effect.runPromise(
      Effect.asVoid(unlessMissing(callFor(link, page, () => link.plain.workflow.getHandle(page).terminate())))
    )
})

/** Carries out the activity by which a run puts itself or its child into a line. */
export const joinFor = (link: Link, { id, runId }: Member): Effect.Effect<void, WorkflowError> =>
  unlessMissing(Effect.flatMap(describeOne(link, id, runId), (found) => joinIfOpen(link, found)))

/** Carries out the activity by which a parent tells lines of a terminated child's attempts. */
export const reportLeftAttempts = Effect.fnUntraced(function* (
  link: Link,
  { lines, ...child }: TerminatedChild
): Effect.fn.Return<number, WorkflowError> {
  const latest = yield* unlessMissing(findRun(link, child.id))
  // A child that was resumed has ended in a later run of Temporal's than the one that its key names.
  const found = latest && firstRunIdOf(latest) === child.runId ? latest : yield* continuationOf(link, child, latest)
  const attempts = found ? yield* attemptsOf(link, found) : []
  for (const line of lines) for (const attempt of attempts) yield* notify(link, line, attemptSignal, ...attempt)
  return Date.now() + Math.max(0, ...attempts.map(([, left]) => left))
})

/** Tells a run's line, if it has one, once Temporal has stored the ending that this worker is about to send. */
export const reportEnding = (link: Link, { memo, runId, workflowId: id }: WorkflowInfo): Effect.Effect<void> =>
  lastEventOf(link, id, runId).pipe(
    Effect.flatMap((last) => (last ? notifyEnded(link, lineIn(memo), { id, runId }) : Effect.void)),
    Effect.ignore
  )

/** Keeps a line waiting from the moment at which an attempt learns that its run has ended, until the attempt has stopped. */
export const reportUntilStopped = (link: Link, line: string, task: Activity, stopped: Promise<unknown>): void => {
  const { activityId, heartbeatTimeoutMs: lease = 0, workflowExecution } = task.info
  const report = (millis: number) =>
    notify(link, line, attemptSignal, attemptName(workflowExecution!.runId, activityId), millis)
  const untilStopped = Effect.repeat(report(lease), Schedule.spaced(lease / 3)).pipe(
    Effect.raceFirst(Effect.promise(() => stopped.catch(() => {}))),
    Effect.andThen(report(0))
  )
  task.cancelled.catch(() => task.cancellationDetails?.notFound && Effect.runFork(untilStopped))
}
