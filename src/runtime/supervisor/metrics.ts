// The metrics of attempts. docs/monitoring.md lists them, with those of workers.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import { factsOf, type FailedAttempt } from "../model/ActivityError.ts"
import { logAttempt } from "./failure.ts"

/** An attempt that has ended. It succeeded unless it has a cause. */
export type EndedAttempt = Pick<FailedAttempt, "startedAt" | "endedAt"> & Partial<FailedAttempt>

const boundaries = [0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 60, 300, 1800, 3600, Infinity]

const attempts = Metric.counter("pulse_attempts_total", { description: "Attempts that have ended" })
const retries = Metric.counter("pulse_retries_total", { description: "Failed attempts that are retried" })
const timeouts = Metric.counter("pulse_timeouts_total", { description: "Attempts that timed out" })
const queueWait = Metric.histogram("pulse_queue_wait_seconds", { description: "From due to started", boundaries })
const duration = Metric.histogram("pulse_attempt_duration_seconds", {
  description: "From started to ended",
  boundaries
})

const makeSeries = (activity: string) => ({
  succeeded: Metric.withAttributes(attempts, { activity, outcome: "succeeded" }),
  failed: Metric.withAttributes(attempts, { activity, outcome: "failed" }),
  queueWait: Metric.withAttributes(queueWait, { activity }),
  duration: Metric.withAttributes(duration, { activity })
})

/** Each activity's series are made once, because resolving a metric's attributes costs more than the rest of a call. */
const byActivity = new Map<string, ReturnType<typeof makeSeries>>()

/** Counts an attempt that has ended. */
export const countAttempt = (context: Context.Context<never>, activity: string, attempt: EndedAttempt): void => {
  const { cause, dueAt, endedAt, startedAt, verdict, worker } = attempt
  const series = byActivity.get(activity) ?? byActivity.set(activity, makeSeries(activity)).get(activity)!
  if (startedAt !== undefined) {
    series.duration.updateUnsafe((endedAt - startedAt) / 1000, context)
    if (worker !== undefined) series.queueWait.updateUnsafe((startedAt - dueAt!) / 1000, context)
  }
  if (cause === undefined) return series.succeeded.updateUnsafe(1, context)
  series.failed.updateUnsafe(1, context)
  const { category, code } = factsOf(cause)
  if (verdict?.retry) Metric.withAttributes(retries, { activity, category }).updateUnsafe(1, context)
  if (cause._tag !== "Failed" && category === "TIMEOUT") {
    Metric.withAttributes(timeouts, { activity, kind: code }).updateUnsafe(1, context)
  }
}

/** Counts the attempts whose ends a run has recorded, and logs those that failed. */
export const reportAttempts = (
  context: Context.Context<never>,
  run: { readonly id: string; readonly workflow: string },
  ended: ReadonlyArray<readonly [{ readonly activity: string }, EndedAttempt]>
): void => {
  for (const [{ activity }, attempt] of ended) {
    countAttempt(context, activity, attempt)
    if (attempt.cause === undefined) continue
    const line = logAttempt(activity, attempt as FailedAttempt)
    Effect.runForkWith(context)(Effect.annotateLogs(line, { workflow: run.workflow, run: run.id }))
  }
}
