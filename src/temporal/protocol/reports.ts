// Turns the results and failures that Temporal gives into reports of attempts and outcomes of runs.
import { ApplicationFailure, CancelledFailure, TerminatedFailure, TimeoutFailure } from "@temporalio/common"
import * as Predicate from "effect/Predicate"
import { messageOf } from "../../internal/text.ts"
import { aborted } from "../../runtime/decider/outcome.ts"
import type { OpenActivity } from "../../runtime/decider/Steps.ts"
import type { Reason } from "../../runtime/model/ActivityError.ts"
import type { Outcome } from "../../runtime/model/history.ts"
import type { Report } from "../../runtime/model/messages.ts"
import { whyNotStarted } from "../../runtime/supervisor/deadlines.ts"
import type { AttemptResult, Beat } from "./protocol.ts"

/**
 * The report of an attempt that returned a result. It also gives `open` the retry settings that the attempt was
 * scheduled with.
 */
export const reportOfResult = (open: OpenActivity, { terms, ...result }: AttemptResult): Report => {
  if (terms !== undefined) {
    const { atMostOnce, closeAt, nonIdempotent = false, policy } = terms
    Object.assign(open, {
      policy,
      closeAt: closeAt ?? Infinity,
      scheduled: { ...open.scheduled, atMostOnce, nonIdempotent }
    })
  }
  return { ...result, task: open.task }
}

const resultOfLostAttempt = (
  open: OpenActivity,
  beat: Beat | undefined,
  identity: string,
  at: number
): AttemptResult => {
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
      ...(progress && { beats: progress.beats, lastBeatAt: progress.at }),
      ...(progress?.unrepeatable && { unrepeatable: true })
    },
    ...(progress?.checkpoint !== undefined && { checkpoint: progress.checkpoint })
  }
}

/** Why an attempt has failed, if no worker has started it in time. */
export const reasonOfOverdue = ({ closeAt, dueAt, scheduled }: OpenActivity, at: number): Reason => {
  const { pin, taskList, timeouts } = scheduled
  const cause = whyNotStarted(
    { dueAt, taskList },
    { timeouts, closeAt },
    typeof pin === "string" ? at : Number.MAX_SAFE_INTEGER
  )
  return cause ?? { _tag: "WorkerLost", worker: String(pin) }
}

/** The report for an activity that Temporal calls failed, cancelled or timed out. */
export const reportOfFailure = (open: OpenActivity, failure: unknown, identity: string, at: number): Report => {
  const [details] =
    (failure instanceof ApplicationFailure || failure instanceof CancelledFailure ? failure.details : []) ?? []
  if (Predicate.isTagged(details, "Report")) return reportOfResult(open, details as AttemptResult)
  const base = { _tag: "Report", at, task: open.task } as const
  const failed = (cause: Reason): Report => ({ ...base, end: { _tag: "Failed", cause } })
  if (failure instanceof CancelledFailure) return { ...base, end: { _tag: "Interrupted" } }
  if (failure instanceof ApplicationFailure && failure.type === "EncryptionError")
    return { ...base, end: { _tag: "Interrupted", unreadable: failure.message } }
  if (!(failure instanceof TimeoutFailure))
    return failed({ _tag: "Failed", category: "UNKNOWN", code: "TEMPORAL_FAILURE", message: messageOf(failure) })
  if (failure.timeoutType !== "SCHEDULE_TO_START")
    return reportOfResult(
      open,
      resultOfLostAttempt(open, failure.lastHeartbeatDetails as Beat | undefined, identity, at)
    )
  return failed(reasonOfOverdue(open, at))
}

/** The outcome in the details of a failure that our own workflow code has thrown. */
export const ownOutcome = (failure: unknown): Outcome | undefined => {
  const [details] = (failure instanceof ApplicationFailure ? failure.details : []) ?? []
  return Predicate.isTagged(details, "Failed") || Predicate.isTagged(details, "Aborted")
    ? (details as Outcome)
    : undefined
}

/** The outcome of a run that Temporal calls failed, cancelled, terminated or timed out. */
export const outcomeOfFailure = (failure: unknown, timedOut = aborted({ _tag: "TimedOut", timeout: 0 })): Outcome => {
  const own = ownOutcome(failure)
  if (own !== undefined) return own
  if (failure instanceof CancelledFailure) return aborted({ _tag: "Cancelled" })
  if (failure instanceof TerminatedFailure) return aborted({ _tag: "Terminated" })
  if (failure instanceof TimeoutFailure) return timedOut
  return aborted({ _tag: "Failed", message: messageOf(failure), stack: "" })
}
