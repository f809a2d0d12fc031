// The metrics of attempts, runs and backlogs. docs/monitoring.md lists them, together with the metrics of workers.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import { factsOf, type FailedAttempt } from "../model/ActivityError.ts"
import { logAttempt } from "./failure.ts"

/** An attempt that has ended. It succeeded unless it has a cause. */
export type EndedAttempt = Pick<FailedAttempt, "startedAt" | "endedAt"> & Partial<FailedAttempt>

const boundaries = [0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 60, 300, 1800, 3600, Infinity]

/** OTLP takes a counter for a gauge unless it is `incremental`. */
const counter = (name: string, description: string): Metric.Counter<number> =>
  Metric.counter(name, { description, incremental: true })

const attempts = counter("pulse_attempts_total", "Attempts that have ended")
const retries = counter("pulse_retries_total", "Failed attempts that are retried")
const timeouts = counter("pulse_timeouts_total", "Attempts that timed out")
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

/** Counts the attempts whose ends a run has recorded, and logs the failed attempts. */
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

const runs = counter("pulse_runs_total", "Runs that have ended")
const runDuration = Metric.histogram("pulse_run_duration_seconds", {
  description: "From a run's start to its end",
  boundaries: [...boundaries.slice(0, -1), 6 * 3600, 86_400, 7 * 86_400, Infinity]
})

const makeRunSeries = (workflow: string) => ({
  succeeded: Metric.withAttributes(runs, { workflow, outcome: "succeeded" }),
  duration: Metric.withAttributes(runDuration, { workflow })
})
const byWorkflow = new Map<string, ReturnType<typeof makeRunSeries>>()

/**
 * Counts a run that has ended with the status `outcome`, `took` milliseconds after its start.
 *
 * The process that records the end counts it, so a run that `pulse` terminates is not counted. A resumed run is counted
 * at each of its ends, and a job under the name of its activity.
 */
export const countRun = (context: Context.Context<never>, workflow: string, outcome: string, took: number): void => {
  const series = byWorkflow.get(workflow) ?? byWorkflow.set(workflow, makeRunSeries(workflow)).get(workflow)!
  const ended = outcome === "succeeded" ? series.succeeded : Metric.withAttributes(runs, { workflow, outcome })
  ended.updateUnsafe(1, context)
  series.duration.updateUnsafe(Math.max(0, took) / 1000, context)
}

/** The size of a task list's backlog. */
export const backlog: Metric.Gauge<number> = Metric.gauge("pulse_backlog", {
  description: "Attempts and runs that are due and wait for a worker"
})
