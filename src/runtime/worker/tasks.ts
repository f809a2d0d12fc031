// What a task's row says, and when others may end it.
import { heartbeatThrottle, interruptGrace, nextDeadline } from "../../policy/internal/timeouts.ts"
import type { Report, TaskSpec } from "../decider/history.ts"
import type { OpenActivity } from "../decider/Steps.ts"
import type { Hold, RunRow, TaskRow } from "../store/Store.ts"
import type { EndTask } from "../store/writes.ts"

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
export const toSpec = (runId: string, { attempts, checkpoint, closeAt, scheduled }: OpenActivity): TaskSpec => ({
  runId,
  step: scheduled.step,
  number: attempts.length + 1,
  payload: scheduled.payload,
  timeouts: scheduled.timeouts,
  autoHeartbeat: scheduled.autoHeartbeat,
  atMostOnce: scheduled.atMostOnce,
  ...(closeAt < Infinity && { closeAt }),
  ...(checkpoint !== undefined && { checkpoint })
})

/** The task for an activity's next attempt. With a `hold` it is stored as started. */
export const toTask = (run: RunRow, open: OpenActivity, hold: Hold | null, now: number): TaskRow => {
  const { closeAt, dueAt, scheduled } = open
  const spec = toSpec(run.id, open)
  const queueEnds = Math.min(dueAt + (spec.timeouts.scheduleToStart ?? Infinity), closeAt, run.deadline ?? Infinity)
  return {
    run: run.key,
    id: open.task,
    taskList: scheduled.taskList,
    activity: scheduled.activity,
    dueAt,
    deadline: orNever(hold === null ? queueEnds : storedDeadline(spec, now, now)),
    allowance: orNever(storedDeadline(spec, dueAt, dueAt) - dueAt),
    hold,
    startedAt: hold === null ? null : now,
    cancelled: false,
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
