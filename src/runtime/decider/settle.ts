// Turns a run's inputs into events, with the verdict on each failed attempt. It also turns an open activity into a
// task.
import type { RetryPolicy } from "../../policy/policy.ts"
import { repeatsUnknown } from "../../policy/rules.ts"
import { explainFailure } from "../findings/attempts.ts"
import type { AttemptTiming, FailedAttempt, Reason } from "../model/ActivityError.ts"
import type { Event, Trace } from "../model/history.ts"
import type { Labels } from "../model/labels.ts"
import type { Report, RunInput, TaskSpec } from "../model/messages.ts"
import { failedAttempt } from "../supervisor/failure.ts"
import type { OpenActivity, Steps } from "./Steps.ts"
import { sentence } from "./suspicion.ts"
import { unreadableWait } from "./unreadable.ts"

/** Draws the wait that follows attempt `number` of a step, or gives `undefined` if no retry is left. */
export type DrawWait = (policy: RetryPolicy, number: number, step: number) => number | undefined

/** The event that the end of an attempt becomes. The run decides on a retry, so a task is only ever tried once. */
export const settle = (open: OpenActivity, report: Report, at: number, drawWait: DrawWait): Event => {
  const { policy, scheduled } = open
  const { atMostOnce = false, autoHeartbeat = false, nonIdempotent = false, pin, step } = scheduled
  const { startedAt, worker } = report
  // If the worker that a task was handed over to is lost before it starts the task, no attempt has been lost.
  const isUnclaimed = open.heir !== undefined && startedAt === undefined
  const hasLostHeir = isUnclaimed && report.end._tag === "Failed" && report.end.cause._tag === "WorkerLost"
  const end: Report["end"] = hasLostHeir ? { _tag: "Interrupted" } : report.end
  // Only the handler of a request can tell that a started attempt had no effect, and a cut-off handler tells nothing.
  const isCutOff = end._tag === "Interrupted" || (end._tag === "Failed" && end.cause._tag !== "Failed")
  const isUnrepeatable = report.observed?.unrepeatable || (nonIdempotent && startedAt !== undefined && isCutOff)
  const unrepeatable = isUnrepeatable && { unrepeatable: true }
  const attempt: AttemptTiming = {
    number: open.attempts.length + 1,
    ...(worker !== undefined && { worker }),
    dueAt: open.dueAt,
    ...(startedAt !== undefined && { startedAt }),
    endedAt: report.at,
    ...report.observed,
    ...unrepeatable
  }
  if (end._tag === "Succeeded") {
    return { _tag: "ActivitySucceeded", at, step, attempt, value: end.value, ...(pin === true && { pin: report.pin! }) }
  }

  const progress = report.checkpoint !== undefined && { checkpoint: report.checkpoint }
  if (end._tag === "Interrupted") {
    if (open.cancelRequested)
      return {
        _tag: "ActivityCancelled",
        at,
        step,
        ...(startedAt !== undefined && { startedAt }),
        ...progress,
        ...unrepeatable
      }
    const unreadable = end.unreadable !== undefined && { unreadable: end.unreadable, wait: unreadableWait(open) }
    const heir = end.heir !== undefined && { heir: end.heir }
    const mayRepeat = !atMostOnce && (!isUnrepeatable || repeatsUnknown(policy))
    if (mayRepeat || startedAt === undefined)
      return { _tag: "AttemptHandedOver", at, step, attempt, ...progress, ...unreadable, ...heir }
  }

  const cause: Reason = end._tag === "Failed" ? end.cause : { _tag: "WorkerLost", worker: worker ?? "" }
  const isStranded = typeof pin === "string" && cause._tag === "WorkerLost"
  const because = open.cancelRequested ? "Cancelled" : isStranded ? "Pinned" : undefined
  const asAttempt = (number: number): FailedAttempt =>
    because
      ? { ...attempt, cause, verdict: { retry: false, because } }
      : failedAttempt(attempt, cause, {
          policy,
          atMostOnce,
          nonIdempotent,
          backoff: drawWait(policy, number, step),
          timeLeft: open.closeAt - report.at
        })
  const failed = asAttempt(attempt.number - open.attemptsBeforeResume)
  if (attempt.suspects !== undefined && asAttempt(1).verdict.retry) {
    const given = sentence(open, attempt.suspects, report.checkpoint, failed.verdict)
    const quarantined = given === "quarantined" && { quarantined: true }
    if (given !== "charged") return { _tag: "AttemptHandedOver", at, step, attempt, ...progress, ...quarantined }
  }
  if (failed.verdict.retry) return { _tag: "AttemptFailed", at, step, attempt: failed, ...progress }
  const explained = explainFailure({ ...scheduled, policy, autoHeartbeat, attempts: [...open.attempts, failed] })
  const wasUnread = open.unreadable !== undefined && startedAt === undefined
  const message = wasUnread ? `${explained} No worker could read its task. ${open.unreadable!.reason}` : explained
  return { _tag: "ActivityFailed", at, step, attempt: failed, ...progress, message }
}

/**
 * The events that an input becomes. Only the first input about a task counts: a later input is a repeat, or comes from
 * a worker that was declared lost.
 */
export const eventsFor = (steps: Steps, input: RunInput, at: number, drawWait: DrawWait): Array<Event> => {
  switch (input._tag) {
    case "Report": {
      const open = steps.byTask.get(input.task)
      return open === undefined ? [] : [settle(open, input, at, drawWait)]
    }
    case "Cancel":
      return steps.cancelRequested ? [] : [{ ...input, _tag: "CancelRequested", at }]
    case "Signal":
      return steps.signalKeys.has(input) ? [] : [{ ...input, _tag: "SignalReceived", at }]
    case "DiscardSignal":
      return []
    case "TimerFired":
      return steps.timers.has(input.step) ? [{ ...input, at }] : []
    case "WorkerStarted":
      return [...steps.unreadable].flatMap(({ dueAt, scheduled: { step }, unreadable }) =>
        dueAt > at && unreadable!.at < input.at ? { _tag: "BackoffSkipped", at, step } : []
      )
    case "RetryNow":
      return [...steps.activities].flatMap(([step, { cancelRequested, dueAt }]) =>
        dueAt > at && !cancelRequested ? { _tag: "BackoffSkipped", at, step } : []
      )
  }
  const request = steps.outboundByTask.get(input.task)
  if (request === undefined) return []
  const { step } = request.requested
  if (request.kind === "signal")
    return [{ _tag: "SignalSent", at, step, ...(input._tag === "Refused" && { refusal: input.reason }) }]
  if (input._tag === "Refused")
    return request.key === undefined ? [{ _tag: "ChildRefused", at, step, reason: input.reason }] : []
  // A quick child's `ChildEnded` may arrive before its `ChildStarted`.
  const events: Array<Event> =
    request.key === undefined && "key" in input ? [{ _tag: "ChildStarted", at, step, key: input.key }] : []
  return input._tag === "ChildEnded" ? [...events, { _tag: "ChildEnded", at, step, outcome: input.outcome }] : events
}

/**
 * The fields of a scheduled activity that its worker does not get. Each new field must be listed here or in `TaskSpec`.
 */
type NotInSpec =
  | "_tag"
  | "at"
  | "step"
  | "call"
  | "activity"
  | "taskList"
  | "priority"
  | "fairness"
  | "policy"
  | "pin"
  | "compensation"
  | "finalizer"
  | "cleanup"

/** Compiles only if `TaskSpec` has every field of a scheduled activity that `NotInSpec` does not list. */
export type SpecHasTheRest = Pick<TaskSpec, Exclude<keyof OpenActivity["scheduled"], NotInSpec>>

/** What a task says about its run. */
export interface RunOfTask {
  readonly runId: string
  readonly workflow: string
  readonly labels?: Labels | undefined
  readonly trace: Trace | undefined
  readonly refusesSecrets: boolean
}

/** What a worker needs to run an activity's next attempt. */
export const toSpec = ({ labels, refusesSecrets, runId, trace, workflow }: RunOfTask, open: OpenActivity): TaskSpec => {
  const { attempts, call, checkpoint, closeAt, scheduled } = open
  const { atMostOnce, autoHeartbeat, callKey, idempotencyKey, limit, nonIdempotent, payload, timeouts } = scheduled
  return {
    runId,
    workflow,
    ...(labels && { labels }),
    call,
    ...(callKey !== undefined && { callKey }),
    ...(idempotencyKey !== undefined && { idempotencyKey }),
    number: attempts.length + 1,
    payload,
    timeouts,
    ...(autoHeartbeat && { autoHeartbeat }),
    ...(atMostOnce && { atMostOnce }),
    ...(nonIdempotent && { nonIdempotent }),
    ...(refusesSecrets && { refusesSecrets }),
    ...(open.wasHandedOver && { handedOver: true }),
    ...(open.firstTriedAt !== undefined && { firstTriedAt: open.firstTriedAt }),
    ...(open.mayHaveFed && { mayHaveFed: true }),
    ...(open.suspicion && { losses: open.suspicion.losses }),
    ...(limit && { limit: limit.name }),
    ...(closeAt < Infinity && { closeAt }),
    ...(checkpoint !== undefined && { checkpoint }),
    ...(trace && { trace })
  }
}
