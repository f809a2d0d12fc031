import type { RetryPolicy } from "../../policy/internal/policy.ts"
import { judge, type Verdict } from "../../policy/internal/verdict.ts"
import { type AttemptTiming, factsOf, type Reason } from "../errors/ActivityError.ts"
import type { Event, Report } from "./history.ts"
import type { OpenActivity } from "./Steps.ts"

/** Draws the wait that follows attempt `number`, or gives `undefined` if no retry is left. */
export type DrawWait = (policy: RetryPolicy, number: number) => number | undefined

/** The event that the end of an attempt becomes. The run decides on a retry, so a task is only ever tried once. */
export const settle = (open: OpenActivity, report: Report, at: number, drawWait: DrawWait): Event => {
  const { atMostOnce, policy, step } = open.scheduled
  const { end, startedAt, worker } = report
  const attempt: AttemptTiming = {
    number: open.attempts.length + 1,
    ...(worker !== undefined && { worker }),
    dueAt: open.dueAt,
    ...(startedAt !== undefined && { startedAt }),
    endedAt: report.at
  }
  if (end._tag === "Succeeded") return { _tag: "ActivitySucceeded", at, step, attempt, value: end.value }

  const progress = report.checkpoint !== undefined && { checkpoint: report.checkpoint }
  if (end._tag === "Interrupted") {
    if (open.cancelRequested) return { _tag: "ActivityCancelled", at, step, ...progress }
    if (!atMostOnce || startedAt === undefined) return { _tag: "AttemptHandedOver", at, step, attempt, ...progress }
  }

  const cause: Reason = end._tag === "Failed" ? end.cause : { _tag: "WorkerLost", worker: worker ?? "" }
  const verdict: Verdict = open.cancelRequested
    ? { retry: false, because: "Cancelled" }
    : judge(factsOf(cause), {
        policy,
        atMostOnce,
        backoff: drawWait(policy, attempt.number),
        timeLeft: open.closeAt - report.at
      })
  const _tag = verdict.retry ? "AttemptFailed" : "ActivityFailed"
  return { _tag, at, step, attempt: { ...attempt, cause, verdict }, ...progress }
}
