// What goes into Temporal's history beside the user's own values. It is stored: add optional keys, and change none.
import { ApplicationFailure, CancelledFailure, TerminatedFailure, TimeoutFailure } from "@temporalio/common"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Random from "effect/Random"
import type * as Schema from "effect/Schema"
import { seededRandom } from "../internal/random.ts"
import { byteSize, messageOf } from "../internal/text.ts"
import { waitAfter } from "../policy/backoff.ts"
import { defaultPolicy } from "../policy/make.ts"
import type { RetryPolicy } from "../policy/policy.ts"
import { aborted } from "../runtime/decider/outcome.ts"
import type { DrawWait } from "../runtime/decider/settle.ts"
import type { OpenActivity } from "../runtime/decider/Steps.ts"
import type { Reason } from "../runtime/model/ActivityError.ts"
import type { Event, EventOf, IfExists, Outcome, Trace } from "../runtime/model/history.ts"
import type { Progress, Report, TaskSpec } from "../runtime/model/messages.ts"
import { whyNotStarted } from "../runtime/supervisor/deadlines.ts"

/** A workflow's second argument. A run that Temporal's own tools start has none. */
export interface WorkflowInput {
  readonly timeout?: number | undefined
  readonly delay?: number | undefined
  readonly trace?: Trace | undefined
  /** For a child: the event that asked for it. */
  readonly requested?: Omit<EventOf<"ChildRequested">, "payload">
  /** After `continueAsNew`: when the run first started, and what it carries over. */
  readonly startedAt?: number
  readonly continued?: Omit<EventOf<"ContinuedAsNew">, "payload">
}

/** A signal's arguments. One that Temporal's own tools send has only the first. */
export type SignalInput = [value: Schema.Json, key?: string | null, sentAt?: number]

/** An activity's second argument. */
export interface AttemptInput {
  readonly scheduled: Omit<EventOf<"ActivityScheduled">, "payload">
  readonly spec: Omit<TaskSpec, "payload">
  readonly key: string
}

/** An attempt gives back the terms that it was scheduled with, so that a replay decides as the first run did. */
interface Echo {
  readonly terms?:
    | { readonly policy: RetryPolicy; readonly closeAt: number | null; readonly atMostOnce: boolean }
    | undefined
}

/** The terms of an attempt. */
export const termsOf = ({ scheduled, spec }: AttemptInput): Echo["terms"] => ({
  policy: scheduled.policy ?? defaultPolicy,
  closeAt: spec.closeAt ?? null,
  atMostOnce: spec.atMostOnce ?? false
})

/** An activity's result, or the details of its failure. */
export interface AttemptResult extends Omit<Report, "task">, Echo {}

/** The details of every heartbeat. */
export interface Beat extends Echo {
  readonly worker: string
  readonly startedAt: number
  readonly seenAt: number
  readonly progress?: Progress | undefined
}

/** The names of our own signal and query. */
export const [retryNowSignal, exportQuery] = ["pulse/retry-now", "pulse/export"]

/** Tells the timer of a sleep from that of a backoff. */
export const sleepSummary = "sleep, step "

/** Temporal refuses 2 MiB, and counts its own wrapping too. */
const sizeLimit = 2_000_000

/** The reason for values that are too large for Temporal, if they are. */
export const tooLarge = <const What>(
  what: What,
  values: unknown
): { _tag: "PayloadTooLarge"; what: What; size: number; limit: number } | undefined => {
  const size = byteSize(JSON.stringify(values), sizeLimit)
  return size > sizeLimit ? { _tag: "PayloadTooLarge", what, size, limit: sizeLimit } : undefined
}

/** Temporal's options for a start. Its timeout covers the delay too. */
export const startOptions = (
  { delay = 0, timeout = Infinity }: WorkflowInput,
  ifExists: IfExists
): {
  workflowIdReusePolicy: "ALLOW_DUPLICATE_FAILED_ONLY" | "REJECT_DUPLICATE"
  workflowExecutionTimeout?: number
} => ({
  workflowIdReusePolicy: ifExists === "restartIfFailed" ? "ALLOW_DUPLICATE_FAILED_ONLY" : "REJECT_DUPLICATE",
  ...(timeout < Infinity && { workflowExecutionTimeout: delay + timeout })
})

/** The events with which one of Temporal's runs begins. */
export const firstEvents = (
  workflow: string,
  payload: Schema.Json,
  input: WorkflowInput,
  at: number,
  parent: string | undefined
): Array<Event> => {
  const { continued, delay, startedAt = at, timeout, trace } = input
  const started: Event = {
    _tag: "RunStarted",
    at: startedAt,
    workflow,
    payload,
    ...(timeout !== undefined && { timeout }),
    ...(delay ? { startAt: startedAt + delay } : {}),
    ...(parent !== undefined && { parent }),
    ...(trace && { trace })
  }
  return continued ? [started, { ...continued, payload }] : [started]
}

/** Jitter follows from the run and the attempt, so a client can tell what the workflow decided from Temporal's history. */
export const drawWaitFor =
  (runId: string): DrawWait =>
  (policy, number, step) =>
    Effect.runSync(
      Effect.provideService(waitAfter(policy, number), Random.Random, seededRandom(`${runId}/${step}/${number}`))
    )

/** The report of an attempt that has told how it ended. */
export const reported = (open: OpenActivity, { terms, ...result }: AttemptResult): Report => {
  if (terms !== undefined) {
    const { atMostOnce, closeAt, policy } = terms
    Object.assign(open, { policy, closeAt: closeAt ?? Infinity, scheduled: { ...open.scheduled, atMostOnce } })
  }
  return { ...result, task: open.task }
}

const lost = (open: OpenActivity, beat: Beat | undefined, identity: string, at: number): AttemptResult => {
  const { progress, seenAt, startedAt = open.dueAt, terms, worker = identity || "unknown" } = beat ?? {}
  return {
    _tag: "Report",
    at,
    worker,
    startedAt,
    terms,
    end: open.cancelRequested ? { _tag: "Interrupted" } : { _tag: "Failed", cause: { _tag: "WorkerLost", worker } },
    observed: {
      workerSeenAt: seenAt ?? startedAt,
      ...(progress && { beats: progress.beats, lastBeatAt: progress.at })
    },
    ...(progress?.checkpoint !== undefined && { checkpoint: progress.checkpoint })
  }
}

/** The report for an activity that Temporal calls failed, cancelled or timed out. */
export const reportOfFailure = (open: OpenActivity, failure: unknown, identity: string, at: number): Report => {
  const [details] =
    (failure instanceof ApplicationFailure || failure instanceof CancelledFailure ? failure.details : []) ?? []
  if (Predicate.isTagged(details, "Report")) return reported(open, details as AttemptResult)
  const base = { _tag: "Report", at, task: open.task } as const
  const failed = (cause: Reason): Report => ({ ...base, end: { _tag: "Failed", cause } })
  if (failure instanceof CancelledFailure) return { ...base, end: { _tag: "Interrupted" } }
  if (!(failure instanceof TimeoutFailure))
    return failed({ _tag: "Failed", category: "UNKNOWN", code: "TEMPORAL_FAILURE", message: messageOf(failure) })
  if (failure.timeoutType !== "SCHEDULE_TO_START")
    return reported(open, lost(open, failure.lastHeartbeatDetails as Beat | undefined, identity, at))
  const { closeAt, dueAt, scheduled } = open
  const { pin, taskList, timeouts } = scheduled
  const cause = whyNotStarted(
    { dueAt, taskList },
    { timeouts, closeAt },
    typeof pin === "string" ? at : Number.MAX_SAFE_INTEGER
  )
  return failed(cause ?? { _tag: "WorkerLost", worker: String(pin) })
}

/** The outcome of a run that Temporal calls failed, cancelled, terminated or timed out. */
export const outcomeOfFailure = (failure: unknown, timeout = 0): Outcome => {
  const [details] = (failure instanceof ApplicationFailure ? failure.details : []) ?? []
  if (Predicate.isTagged(details, "Failed") || Predicate.isTagged(details, "Aborted")) return details as Outcome
  if (failure instanceof CancelledFailure) return aborted({ _tag: "Cancelled" })
  if (failure instanceof TerminatedFailure) return aborted({ _tag: "Terminated" })
  if (failure instanceof TimeoutFailure) return aborted({ _tag: "TimedOut", timeout })
  return aborted({ _tag: "Failed", message: messageOf(failure), stack: "" })
}
