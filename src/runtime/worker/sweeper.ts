import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { nextDeadline } from "../../policy/internal/timeouts.ts"
import { type Progress, read, type Report, type TaskSpec } from "../decider/history.ts"
import type { Alarm } from "../engine/Alarm.ts"
import { pollInterval } from "../engine/backend.ts"
import { timeOut } from "../engine/ending.ts"
import { readWorkerInfo } from "../engine/views.ts"
import type { Reason } from "../errors/ActivityError.ts"
import { messageOf } from "../errors/text.ts"
import type { Overdue, TaskRow } from "../store/Store.ts"
import { timeoutReason } from "../supervisor/runAttempt.ts"
import type { Attempts } from "./Attempts.ts"
import type { Host } from "./Host.ts"
import { endTask, unreadable } from "./tasks.ts"

const batch = 500

/** Why nobody started a task in time. If there is no reason, its run has timed out. */
const whyNotStarted = ({ dueAt, taskList }: TaskRow, spec: TaskSpec, now: number): Reason | undefined => {
  const { scheduleToStart: timeout = Infinity } = spec.timeouts
  const { closeAt = Infinity } = spec
  if (closeAt <= Math.min(now, dueAt + timeout)) return timeoutReason("scheduleToClose", spec.timeouts, 0, undefined)
  return dueAt + timeout <= now ? { _tag: "ScheduleToStartTimeout", timeout, taskList } : undefined
}

const whySilent = (startedAt: number, spec: TaskSpec, progress: Progress | undefined): Reason => {
  const { timeout } = nextDeadline(spec.timeouts, startedAt, progress?.at ?? startedAt, spec.closeAt ?? Infinity)
  return timeoutReason(timeout, spec.timeouts, progress?.beats ?? 0, progress?.checkpoint ?? spec.checkpoint)
}

/** Reports on a task in place of a worker that is missing, dead or silent. */
const reportOn = ({ holder, task }: Overdue["tasks"][number], at: number): Report => {
  const base = { _tag: "Report", at, task: task.id } as const
  const report = Result.try((): Report => {
    const spec = read.taskSpec(task.spec)
    const ending = (cause: Reason | undefined): Report["end"] =>
      task.cancelled || cause === undefined ? { _tag: "Interrupted" } : { _tag: "Failed", cause }
    if (task.hold === null) return { ...base, end: ending(whyNotStarted(task, spec, at)) }
    const startedAt = task.startedAt!
    const worker = holder === null ? task.hold.worker : readWorkerInfo(holder.info).identity
    const progress = task.progress === null ? undefined : read.progress(task.progress)
    const end = ending(holder?.alive ? whySilent(startedAt, spec, progress) : { _tag: "WorkerLost", worker })
    return {
      ...base,
      worker,
      startedAt,
      end,
      ...(progress?.checkpoint !== undefined && { checkpoint: progress.checkpoint })
    }
  })
  return Result.getOrElse(report, (error) => ({ ...base, end: unreadable(messageOf(error)) }))
}

/** Ends what is overdue on any task list, stops this worker's cancelled attempts, and sets the alarm for the next. */
export const sweep = Effect.fnUntraced(function* (
  host: Host,
  alarm: Alarm,
  attempts: Attempts
): Effect.fn.Return<void> {
  const { clock, recovery, store, submit } = host.backend
  const overdue = yield* recovery.insist(
    Effect.suspend(() => store.overdue(host.id, clock.currentTimeMillisUnsafe(), batch))
  )
  const now = clock.currentTimeMillisUnsafe()
  for (const task of overdue.cancelled) attempts.interrupt(task)
  const tasks = overdue.tasks.filter(
    ({ task }) => task.hold === null || (host.lease.mayJudgeOthers && !attempts.holds(task))
  )
  const writes = [
    ...overdue.runs.map((run) => timeOut(run, now)),
    ...tasks.map((found) => endTask(found.task, reportOn(found, now), { progress: found.task.progress }))
  ]
  yield* Effect.forEach(writes, (write) => recovery.insist(submit(write)), { concurrency: "unbounded", discard: true })
  if (writes.length > 0) alarm.ring()
  alarm.ring(overdue.nextDueAt)
  if (store.shared) alarm.ring(now + pollInterval)
})
