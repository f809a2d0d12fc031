// Why the attempts of one call failed. These rules are in a layer below Diagnosis, because an error's message uses
// them.
import { formatMillis } from "../../internal/duration.ts"
import { asSentence, counted } from "../../internal/text.ts"
import { describeVerdict, waysToRepeat } from "../../policy/verdict.ts"
import { describeAttempt, factsOf, type FailedAttempt } from "../model/ActivityError.ts"
import type { ResolvedLimit } from "../model/limit.ts"
import { byLikelihood, type Finding } from "./Finding.ts"
import { behindLimit, ofQueue } from "./queue.ts"
import { type ActivitySettings, ineffective } from "./settings.ts"

/** What is known of the failed attempts that a call has not kept. */
export interface Omitted {
  readonly count: number
  readonly beats: number
  /** Whether each omitted attempt had the code of the call's first attempt. */
  readonly haveFirstCode: boolean
}

/** One call of an activity, with its failed attempts so far. */
export interface Call extends ActivitySettings {
  readonly activity: string
  readonly autoHeartbeat: boolean
  readonly limit?: ResolvedLimit | undefined
  readonly attempts: ReadonlyArray<FailedAttempt>
  readonly omitted?: Omitted | undefined
  /** The longest attempt of this activity that is known to have succeeded, in milliseconds. */
  readonly longestSuccess?: number | undefined
}

const label = ({ activity }: Call, { number }: FailedAttempt): string => `Attempt ${number} of "${activity}"`

const allowsRetry = ({ policy }: Call, { verdict }: FailedAttempt): boolean =>
  policy.maxAttempts > 0 && (verdict.retry || !["Rule", "AtMostOnce", "OutcomeUnknown"].includes(verdict.because))

const retryFix = ({ verdict }: FailedAttempt): string => {
  if (verdict.retry || verdict.because === "NoRetriesLeft" || verdict.because === "NeverRetried") {
    return "a retry policy with maxAttempts above 0"
  }
  if (verdict.because === "OutcomeUnknown") return "leave to repeat its POST or PATCH, such as honoursIdempotencyKeys"
  return verdict.because === "AtMostOnce"
    ? "an idempotency key in place of atMostOnce, so that it can be retried"
    : "a retry policy that does not list its timeout as non-retryable"
}

/** The finding for a process that could not run its timers. */
export const blockedLoop = (where: string, stall: number): Finding => ({
  cause: "EVENT_LOOP_BLOCKED",
  evidence: `${where} was in a process whose event loop was blocked for ${formatMillis(stall)}.`,
  fix: "Move CPU-heavy or synchronous work off the event loop, into a worker thread or a child process. Until then, set timeouts.heartbeat and the worker's lease above that time."
})

const workerDied = (call: Call, attempt: FailedAttempt): Finding => {
  const { cause, endedAt, worker, workerSeenAt } = attempt
  const name = cause._tag === "WorkerLost" ? cause.worker : worker
  const seen =
    workerSeenAt === undefined
      ? "stopped"
      : `was last seen at ${new Date(workerSeenAt).toISOString()}, ${formatMillis(Math.max(0, endedAt - workerSeenAt))} before another ended the attempt`
  return {
    cause: "WORKER_DIED",
    evidence: `${label(call, attempt)} was with worker "${name}", which ${seen}.`,
    fix: `Check why "${name}" stopped: a crash, too little memory, or a kill before its shutdownGrace. A shorter lease hands work on sooner.`
  }
}

const ofSilence = (
  call: Call,
  attempt: FailedAttempt,
  timeout: number,
  checkpoint: string | undefined
): Array<Finding> => {
  const silent = `${label(call, attempt)} was silent for ${formatMillis(timeout)} on a live worker`
  const beats = call.attempts.reduce((sum, each) => sum + (each.beats ?? 0), call.omitted?.beats ?? 0)
  const how: Finding =
    beats === 0 && checkpoint === undefined
      ? {
          cause: "HEARTBEAT_NEVER_SENT",
          evidence: `${silent}, and no attempt has sent a heartbeat.`,
          fix: "Call attempt.heartbeat as the work goes on, or set autoHeartbeat. If it does, it hangs before its first beat."
        }
      : {
          cause: "HEARTBEAT_STALLED",
          evidence: `${silent}, after ${counted(attempt.beats ?? 0, "heartbeat")}. Its last checkpoint was ${checkpoint ?? "none"}.`,
          fix: "Look at what it does after that point. If that is slow and not stuck, raise timeouts.heartbeat."
        }
  if (allowsRetry(call, attempt)) return [how]
  const evidence = `${silent}, and that ended the activity, because it may not be retried.`
  return [
    how,
    {
      cause: "HEARTBEAT_WITHOUT_RETRY",
      evidence,
      fix: `Give it ${retryFix(attempt)}. A retry resumes from the last checkpoint.`
    }
  ]
}

/** The finding for a timeout that cut off work, or nearly did. `took` is the longest that the work is known to need. */
export const tooShort = (option: string, evidence: string, took: number): Finding => ({
  cause: "TIMEOUT_TOO_SHORT",
  evidence,
  fix: `Raise timeouts.${option} to about ${formatMillis(2 * took)}.`
})

const ofClosing = (call: Call, attempt: FailedAttempt, option: string, timeout: number): Array<Finding> => {
  const { beats = 0, endedAt, lastBeatAt = 0, startedAt = endedAt } = attempt
  const { autoHeartbeat, longestSuccess = 0, timeouts } = call
  const cutOff = `${label(call, attempt)} reached timeouts.${option} (${formatMillis(timeout)})`
  const isBeating = beats > 0 && !autoHeartbeat && endedAt - lastBeatAt <= (2 * (lastBeatAt - startedAt)) / beats
  if (longestSuccess >= 0.8 * timeout) {
    const evidence = `${cutOff}, and attempts that succeed take up to ${formatMillis(longestSuccess)}.`
    return [tooShort(option, evidence, Math.max(timeout, longestSuccess))]
  }
  if (isBeating || (timeouts.heartbeat !== undefined && !autoHeartbeat)) {
    const progress =
      beats === 0 ? "before a heartbeat was due" : `${formatMillis(endedAt - lastBeatAt)} after heartbeat ${beats}`
    return [tooShort(option, `${cutOff} while it was making progress, ${progress}.`, timeout)]
  }
  const unwatched = `${cutOff} ${autoHeartbeat ? "under autoHeartbeat, which cannot" : "with no heartbeat timeout to"} show whether it was stuck`
  const heartbeat = autoHeartbeat
    ? "Call attempt.heartbeat in place of autoHeartbeat"
    : "Set timeouts.heartbeat and call attempt.heartbeat"
  if (!allowsRetry(call, attempt)) {
    const fix = `${heartbeat}, and give it ${retryFix(attempt)}.${autoHeartbeat ? ` If it only needs longer, raise timeouts.${option}.` : ""}`
    return [{ cause: "NO_HEARTBEAT_NO_RETRY", evidence: `${unwatched}, and it may not be retried.`, fix }]
  }
  const fix = `${heartbeat}, so that a stuck attempt is found sooner. For a single request, adjust timeouts.startToClose instead.`
  return [
    { cause: "RETRY_WITHOUT_HEARTBEAT", evidence: `${unwatched}, so any retry had to wait for all of that.`, fix }
  ]
}

/** Why one attempt timed out or lost its worker. */
export const ofAttempt = (call: Call, attempt: FailedAttempt): Array<Finding> => {
  const { cause, dueAt, endedAt, queue, stall = 0, startedAt, workerSeenAt } = attempt
  if (cause._tag === "Failed" && cause.code === "MISSING_HANDLER") {
    return [
      {
        cause: "MISSING_HANDLER",
        evidence: `${label(call, attempt)} could not run: ${cause.message}.`,
        fix: "Add it to the handlers of every worker on that list."
      }
    ]
  }
  if (cause._tag === "Failed" || cause._tag === "PayloadTooLarge") return []
  if (queue !== undefined) return [ofQueue(queue, endedAt - dueAt, call.limit)]
  if (stall > 0 && (cause._tag === "WorkerLost" || stall >= cause.timeout / 2))
    return [blockedLoop(label(call, attempt), stall)]
  // A worker that is alive fires its own timeouts.
  if (cause._tag === "WorkerLost" || workerSeenAt !== undefined) return [workerDied(call, attempt)]
  if (startedAt === undefined) return call.limit ? [behindLimit(call.activity, endedAt - dueAt, call.limit)] : []
  if (cause._tag === "HeartbeatTimeout") return ofSilence(call, attempt, cause.timeout, cause.checkpoint)
  const option = cause._tag === "StartToCloseTimeout" ? "startToClose" : "scheduleToClose"
  const useless = ineffective(`"${call.activity}"`, call, option)
  return [...useless, ...ofClosing(call, attempt, option, cause.timeout)]
}

/** Whether an attempt is not repeated because it may have taken effect. */
const isInDoubt = ({ verdict }: FailedAttempt): boolean =>
  !verdict.retry && (verdict.because === "OutcomeUnknown" || verdict.because === "AtMostOnce")

const settleDoubt =
  "Check whether it took effect. If it did not, resume the run with repeatAtMostOnce (pulse resume --repeat-at-most-once). " +
  "If it did, a resume would do it twice, so take the remaining steps by hand."

/** The library's own refusals that every retry would meet again. The message of each refusal names its fix. */
const lastingRefusals = [
  "FEED_FULL",
  "INVALID_FEED_VALUE",
  "REPEAT_TOO_LATE",
  "RESULT_REMOVED",
  "IDEMPOTENCY_KEY_REUSED"
]

/** Why retrying did not help, or did not happen. */
export const ofRetries = (call: Call): Array<Finding> => {
  const { activity, attempts, omitted } = call
  const last = attempts.at(-1)
  if (last === undefined) return []
  if (last.cause._tag !== "Failed" && last.cause._tag !== "PayloadTooLarge" && !isInDoubt(last)) return []
  const facts = factsOf(last.cause)
  const { category, code } = facts
  const { verdict } = last
  const said = last.cause._tag === "Failed" ? `: ${asSentence(last.cause.message)}` : "."
  if (
    attempts.length > 1 &&
    // A resume also adds an attempt, which is no retry.
    attempts.some((each) => each.verdict.retry) &&
    !isInDoubt(last) &&
    omitted?.haveFirstCode !== false &&
    attempts.every(({ cause }) => factsOf(cause).code === code)
  ) {
    const evidence = `All ${attempts.length + (omitted?.count ?? 0)} attempts of "${activity}" failed with ${code} (${category})${said}`
    const fix = `If waiting cannot help, add "${code}" to nonRetryableErrorCodes. If it is an outage, raise maxAttempts or delay.`
    return [{ cause: "RETRIED_IN_VAIN", evidence, fix }]
  }
  if (verdict.retry || verdict.because === "Cancelled") return []
  const fixes = {
    Rule:
      verdict.rule === 1
        ? "Mend the request or catch the error. If this one does pass with time, reclassify it with classify or statuses."
        : verdict.rule === 2
          ? `To retry it, take "${code}" out of nonRetryableErrorCodes.`
          : lastingRefusals.includes(code)
            ? "Do what its message says. A retry alone would fail in the same way."
            : `Mend the cause, and resume the run, or start a new run if compensation has undone its steps. Only if the cause passes with time, add "${code}" to retryableErrorCodes.`,
    NoRetriesLeft: "Raise maxAttempts, which counts the retries after the first try.",
    NoTimeLeft: "Raise timeouts.scheduleToClose, or lower delay.",
    AtMostOnce: `${settleDoubt} With an idempotency key in place of atMostOnce, it can be retried.`,
    OutcomeUnknown: `${settleDoubt} ${waysToRepeat}`,
    NeverRetried: "Mend the activity's code.",
    Pinned: "Retry the whole block."
  }
  const evidence = `${label(call, last)} failed with ${code} (${category})${said} ${describeVerdict(verdict, facts)}`
  const useless = verdict.because === "NoTimeLeft" ? ineffective(`"${activity}"`, call) : []
  return [...useless, { cause: "NOT_RETRIED", evidence, fix: fixes[verdict.because] }]
}

/** The message of a call that has failed for good, with its likely cause. */
export const explainFailure = (call: Call): string => {
  const last = call.attempts.at(-1)!
  const [likely] = byLikelihood([...ofAttempt(call, last), ...ofRetries(call)])
  // For these causes, the description of the attempt is the evidence.
  const isSaid = likely?.cause === "NOT_RETRIED" || likely?.cause === "RETRIED_IN_VAIN"
  const remedy = likely && `Likely cause: ${likely.cause}. ${isSaid ? "" : `${likely.evidence} `}${likely.fix}`
  return describeAttempt(call.activity, last, likely?.cause === "NOT_RETRIED" ? undefined : remedy)
}
