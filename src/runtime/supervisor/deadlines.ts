// When an attempt times out and why, for local calls, workers and Temporal alike. Times are milliseconds on one clock.
import { shown } from "../../internal/text.ts"
import type { Deadline, ResolvedTimeouts } from "../../policy/timeouts.ts"
import type { Reason } from "../model/ActivityError.ts"
import { unwrapCheckpoint } from "../model/checkpoint.ts"
import type { Progress, TaskSpec } from "../model/messages.ts"
import { transferOf } from "../model/progress.ts"

/** An attempt that is due and has not started. */
export interface Waiting {
  readonly timeouts: ResolvedTimeouts
  readonly dueAt: number
  /** When `scheduleToClose` passes. */
  readonly closeAt: number
}

/** The time by which an attempt must have got a worker and passed its limit. */
export const startDeadline = ({ closeAt, dueAt, timeouts }: Waiting): number =>
  Math.min(dueAt + (timeouts.scheduleToStart ?? Infinity), closeAt)

/**
 * The time from which an attempt's `startToClose` counts. The timeout stands still while an inner call waits for a
 * pause.
 */
export const countedFrom = (startedAt: number, paused: Progress["paused"]): number =>
  paused?.activity === undefined ? startedAt + (paused?.before ?? 0) : Infinity

/** The reason for an attempt that has reached its `startDeadline`. */
export const notStartedReason = (waiting: Waiting, taskList: string): Reason =>
  startDeadline(waiting) === waiting.closeAt
    ? timeoutReason("scheduleToClose", waiting.timeouts, 0, undefined)
    : { _tag: "ScheduleToStartTimeout", timeout: waiting.timeouts.scheduleToStart!, taskList }

/** The reason for an attempt that passed one of its timeouts. */
export const timeoutReason = (
  which: Deadline["timeout"],
  timeouts: ResolvedTimeouts,
  beats: number,
  checkpoint: unknown
): Reason => {
  const timeout = timeouts[which] ?? 0
  if (which === "scheduleToClose") return { _tag: "ScheduleToCloseTimeout", timeout }
  if (which === "startToClose") return { _tag: "StartToCloseTimeout", timeout }
  const { value } = unwrapCheckpoint(checkpoint)
  const last = checkpoint !== undefined && { checkpoint: transferOf(value)?.inShort ?? shown(value, 200) }
  return { _tag: "HeartbeatTimeout", timeout, beats, ...last }
}

/**
 * The timeout that a queued task has passed. It is undefined if the task has passed none, and so its run must have
 * timed out.
 */
export const whyNotStarted = (
  { dueAt, taskList }: { readonly dueAt: number; readonly taskList: string },
  spec: Pick<TaskSpec, "timeouts" | "closeAt">,
  now: number
): Reason | undefined => {
  const waiting = { timeouts: spec.timeouts, dueAt, closeAt: spec.closeAt ?? Infinity }
  return startDeadline(waiting) <= now ? notStartedReason(waiting, taskList) : undefined
}
