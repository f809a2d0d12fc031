/**
 * Every cause. Of two findings about the same event, the finding whose cause comes first here is more likely the root
 * cause.
 */
export const causes = [
  "POISON_RUN",
  "RUN_PARKED",
  "LINE_HELD",
  "LINE_DEADLOCK",
  "PAUSED",
  "MISSING_POLLERS",
  "MISSING_HANDLER",
  "WATCH_CANNOT_LOOK",
  "WATCH_HELD",
  "WATCH_LETTER_CASE",
  "SCHEDULE_FAILING",
  "SCHEDULE_SKIPPING",
  "SCHEDULE_BEHIND",
  "OUTBOX_STUCK",
  // Temporal has no such finding. There the error is in the worker's log.
  "ON_TRANSFER_FAILING",
  "BACKLOG",
  "SIGNALS_NOT_TAKEN",
  // A suspended process looks the same. A blocked worker that was declared lost shows as WORKER_DIED until it recovers.
  "EVENT_LOOP_BLOCKED",
  "WORKER_DIED",
  "INEFFECTIVE_SETTING",
  // Also found if the attempts that succeed take 80% of the timeout.
  "TIMEOUT_TOO_SHORT",
  "HEARTBEAT_NEVER_SENT",
  "HEARTBEAT_WITHOUT_RETRY",
  "HEARTBEAT_STALLED",
  "NO_HEARTBEAT_NO_RETRY",
  "RETRY_WITHOUT_HEARTBEAT",
  "WORKFLOW_TIMED_OUT",
  "CALLS_CUT_OFF",
  // A failure that the body has caught is not reported.
  "NOT_RETRIED",
  "HIGH_RETRY_RATE",
  "RETRIED_IN_VAIN",
  "WORKFLOW_FAILED",
  "RETRIES_TOO_FAST",
  "BACKOFF_DOMINATES",
  "HISTORY_GROWING"
] as const

/** Why work times out, waits or keeps failing. */
export type Cause = (typeof causes)[number]

/** One answer to "why is this stuck?". */
export interface Finding {
  readonly cause: Cause
  /** What was recorded, with its numbers. */
  readonly evidence: string
  /** What to change. */
  readonly fix: string
  /** Present if the evidence names other runs: their ids. */
  readonly runs?: ReadonlyArray<string>
}

/** Orders findings by their causes. */
export const byLikelihood = (findings: ReadonlyArray<Finding>): Array<Finding> =>
  findings.toSorted((a, b) => causes.indexOf(a.cause) - causes.indexOf(b.cause))

/** The first finding of each cause. */
export const onePerCause = (findings: ReadonlyArray<Finding>): Array<Finding> =>
  Array.from(Map.groupBy(findings, ({ cause }) => cause).values(), ([first]) => first!)

/** A finding as one line of a log. */
export const inWords = ({ cause, evidence, fix }: Finding): string => `${cause}: ${evidence} ${fix}`
