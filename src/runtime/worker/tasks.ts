// What a task's row says, and when others may end it.
import { heartbeatThrottle, interruptGrace, nextDeadline } from "../../policy/internal/timeouts.ts"
import type { Trace } from "../decider/history.ts"
import type { Report, TaskSpec } from "../decider/messages.ts"
import type { OpenActivity } from "../decider/Steps.ts"
import { gateOf } from "../definition/limit.ts"
import type { Reason } from "../errors/ActivityError.ts"
import type { Hold, RunRow, TaskRow } from "../store/Store.ts"
import type { EndTask } from "../store/writes.ts"
import { notStartedReason, startDeadline } from "../supervisor/deadlines.ts"

/** A stored time, where `null` is never. */
export const orNever = (time: number): number | null => (time === Infinity ? null : time)

/**
 * When others may end a running attempt. Its own worker fires its timeouts, so they allow for beats that are not
 * stored yet, and for the time that an interrupted attempt has to stop.
 */
export const storedDeadline = (spec: TaskSpec, startedAt: number, lastBeatAt: number): number =>
  nextDeadline(spec.timeouts, startedAt, lastBeatAt + heartbeatThrottle(spec.timeouts), spec.closeAt ?? Infinity).at +
  interruptGrace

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

/** When an activity's next attempt may wait no longer for a worker. */
export const queueDeadline = (run: RunRow, { closeAt, dueAt, scheduled }: OpenActivity): number | null =>
  orNever(Math.min(startDeadline({ timeouts: scheduled.timeouts, dueAt, closeAt }), run.deadline ?? Infinity))

/** Why nobody started a task in time. If there is no reason, its run has timed out. */
export const whyNotStarted = (
  { dueAt, taskList }: Pick<TaskRow, "dueAt" | "taskList">,
  spec: Pick<TaskSpec, "timeouts" | "closeAt">,
  now: number
): Reason | undefined => {
  const waiting = { timeouts: spec.timeouts, dueAt, closeAt: spec.closeAt ?? Infinity }
  return startDeadline(waiting) <= now ? notStartedReason(waiting, taskList) : undefined
}

/** The task for an activity's next attempt. With a `hold` it is stored as started. */
export const toTask = (run: RunRow, open: OpenActivity, spec: TaskSpec, hold: Hold | null, now: number): TaskRow => {
  const { dueAt, scheduled } = open
  const { limit, pin } = scheduled
  return {
    run: run.key,
    id: open.task,
    taskList: scheduled.taskList,
    activity: scheduled.activity,
    dueAt,
    deadline: hold === null ? queueDeadline(run, open) : orNever(storedDeadline(spec, now, now)),
    allowance: orNever(storedDeadline(spec, dueAt, dueAt) - dueAt),
    hold,
    startedAt: hold === null ? null : now,
    cancelled: false,
    gate: limit
      ? {
          name: gateOf(limit),
          concurrency: limit.concurrency ?? null,
          spacing: 1000 / (limit.ratePerSecond ?? Infinity)
        }
      : null,
    pin: typeof pin === "string" ? pin : null,
    spec: JSON.stringify(spec),
    progress: null
  }
}

/** The write that ends a task and tells its run. */
export const endTask = (task: TaskRow, report: Report, seen: EndTask["seen"] = null): EndTask => ({
  _tag: "EndTask",
  key: task.run,
  id: task.id,
  token: task.hold?.token ?? null,
  seen,
  at: report.at,
  message: JSON.stringify(report)
})

/** How a task ends whose stored form cannot be read. It shows in its run's history, and no other task is held up. */
export const unreadable = (problem: string): Report["end"] => ({
  _tag: "Failed",
  cause: {
    _tag: "Failed",
    category: "VALIDATION",
    code: "UNREADABLE_TASK",
    message: `Its stored task cannot be read: ${problem}`
  }
})

/** How a task ends that is pinned to a worker which cannot run it. */
export const noHandler = (worker: string): Report["end"] => ({
  _tag: "Failed",
  cause: {
    _tag: "Failed",
    category: "UNSUPPORTED",
    code: "MISSING_HANDLER",
    message: `Its onOneWorker block runs on "${worker}", which has no handler for it`
  }
})
