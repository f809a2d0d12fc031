// The events that news becomes.
import type { RetryPolicy } from "../../policy/policy.ts"
import { explainFailure } from "../findings/attempts.ts"
import type { AttemptTiming, FailedAttempt, Reason } from "../model/ActivityError.ts"
import type { Event, Trace } from "../model/history.ts"
import type { Report, RunInput, TaskSpec } from "../model/messages.ts"
import { failedAttempt } from "../supervisor/failure.ts"
import type { OpenActivity, Steps } from "./Steps.ts"

/** Draws the wait that follows attempt `number` of a step, or gives `undefined` if no retry is left. */
export type DrawWait = (policy: RetryPolicy, number: number, step: number) => number | undefined

/** The event that the end of an attempt becomes. The run decides on a retry, so a task is only ever tried once. */
export const settle = (open: OpenActivity, report: Report, at: number, drawWait: DrawWait): Event => {
  const { policy, scheduled } = open
  const { atMostOnce = false, autoHeartbeat = false, pin, step } = scheduled
  const { end, startedAt, worker } = report
  const attempt: AttemptTiming = {
    number: open.attempts.length + 1,
    ...(worker !== undefined && { worker }),
    dueAt: open.dueAt,
    ...(startedAt !== undefined && { startedAt }),
    endedAt: report.at,
    ...report.observed
  }
  if (end._tag === "Succeeded") {
    return { _tag: "ActivitySucceeded", at, step, attempt, value: end.value, ...(pin === true && { pin: report.pin! }) }
  }

  const progress = report.checkpoint !== undefined && { checkpoint: report.checkpoint }
  if (end._tag === "Interrupted") {
    if (open.cancelRequested)
      return { _tag: "ActivityCancelled", at, step, ...(startedAt !== undefined && { startedAt }), ...progress }
    if (!atMostOnce || startedAt === undefined) return { _tag: "AttemptHandedOver", at, step, attempt, ...progress }
  }

  const cause: Reason = end._tag === "Failed" ? end.cause : { _tag: "WorkerLost", worker: worker ?? "" }
  const isStranded = typeof pin === "string" && cause._tag === "WorkerLost"
  const because = open.cancelRequested ? "Cancelled" : isStranded ? "Pinned" : undefined
  const failed: FailedAttempt = because
    ? { ...attempt, cause, verdict: { retry: false, because } }
    : failedAttempt(attempt, cause, {
        policy,
        atMostOnce,
        backoff: drawWait(policy, attempt.number - open.attemptsBeforeResume, step),
        timeLeft: open.closeAt - report.at
      })
  if (failed.verdict.retry) return { _tag: "AttemptFailed", at, step, attempt: failed, ...progress }
  const message = explainFailure({ ...scheduled, policy, autoHeartbeat, attempts: [...open.attempts, failed] })
  return { _tag: "ActivityFailed", at, step, attempt: failed, ...progress, message }
}

/** The first news about a task counts. Later news is a repeat, or comes from a worker that was given up on. */
export const eventsFor = (steps: Steps, news: RunInput, at: number, drawWait: DrawWait): Array<Event> => {
  switch (news._tag) {
    case "Report": {
      const open = steps.byTask.get(news.task)
      return open === undefined ? [] : [settle(open, news, at, drawWait)]
    }
    case "Cancel":
      return steps.cancelRequested ? [] : [{ ...news, _tag: "CancelRequested", at }]
    case "Signal":
      return steps.signalKeys.has(news.key) ? [] : [{ ...news, _tag: "SignalReceived", at }]
    case "TimerFired":
      return steps.timers.has(news.step) ? [{ ...news, at }] : []
    case "RetryNow":
      return [...steps.activities].flatMap(([step, { cancelRequested, dueAt }]) =>
        dueAt > at && !cancelRequested ? { _tag: "BackoffSkipped", at, step } : []
      )
  }
  const errand = steps.others.get(news.task)
  if (errand === undefined) return []
  const { step } = errand.requested
  if (!("key" in errand))
    return [{ _tag: "SignalSent", at, step, ...(news._tag === "Refused" && { refusal: news.reason }) }]
  if (news._tag === "Refused")
    return errand.key === undefined ? [{ _tag: "ChildRefused", at, step, reason: news.reason }] : []
  // A quick child's end may overtake the news of its start.
  const events: Array<Event> =
    errand.key === undefined && "key" in news ? [{ _tag: "ChildStarted", at, step, key: news.key }] : []
  return news._tag === "ChildEnded" ? [...events, { _tag: "ChildEnded", at, step, outcome: news.outcome }] : events
}

/** What a worker needs to run an activity's next attempt. */
export const toSpec = (runId: string, open: OpenActivity, trace: Trace | undefined): TaskSpec => {
  const { attempts, call, checkpoint, closeAt, scheduled } = open
  const { atMostOnce, autoHeartbeat, idempotencyKey, limit, payload, timeouts } = scheduled
  return {
    runId,
    call,
    ...(idempotencyKey !== undefined && { idempotencyKey }),
    number: attempts.length + 1,
    payload,
    timeouts,
    ...(autoHeartbeat && { autoHeartbeat }),
    ...(atMostOnce && { atMostOnce }),
    ...(open.wasHandedOver && { handedOver: true }),
    ...(limit && { limit: limit.name }),
    ...(closeAt < Infinity && { closeAt }),
    ...(checkpoint !== undefined && { checkpoint }),
    ...(trace && { trace })
  }
}
