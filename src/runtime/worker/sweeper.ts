import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { nextDeadline } from "../../policy/internal/timeouts.ts"
import { type Progress, read, type Report, type TaskSpec } from "../decider/messages.ts"
import type { Alarm } from "../engine/Alarm.ts"
import { pollInterval } from "../engine/backend.ts"
import { expire, makeWitness, type Witness } from "../engine/expiry.ts"
import { readWorkerInfo } from "../engine/views.ts"
import type { Reason } from "../errors/ActivityError.ts"
import { messageOf } from "../errors/text.ts"
import type { Overdue } from "../store/Store.ts"
import { timeoutReason } from "../supervisor/deadlines.ts"
import type { Attempts } from "./Attempts.ts"
import type { Host } from "./Host.ts"
import { endTask, unreadable, whyNotStarted } from "./tasks.ts"

const batch = 500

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
    const holds = task.hold?.worker ?? task.pin
    if (holds === null || (task.hold === null && holder?.alive))
      return { ...base, end: ending(whyNotStarted(task, spec, at)) }
    const worker = holder === null ? holds : readWorkerInfo(holder.info).identity
    const progress = task.progress === null ? undefined : read.progress(task.progress)
    return {
      ...base,
      worker,
      ...(task.startedAt !== null && { startedAt: task.startedAt }),
      end: ending(holder?.alive ? whySilent(task.startedAt!, spec, progress) : { _tag: "WorkerLost", worker }),
      observed: {
        ...(holder && { workerSeenAt: holder.lastSeenAt }),
        ...(progress && { beats: progress.beats, lastBeatAt: progress.at })
      },
      ...(progress?.checkpoint !== undefined && { checkpoint: progress.checkpoint })
    }
  })
  return Result.getOrElse(report, (error) => ({ ...base, end: unreadable(messageOf(error)) }))
}

/** A task that timed out in the queue takes along how its list looked. */
const giveUpOn = Effect.fnUntraced(function* (found: Overdue["tasks"][number], at: number, witness: Witness) {
  const { task } = found
  const report = reportOn(found, at)
  const wasQueued = report.worker === undefined && report.end._tag === "Failed" && task.dueAt <= at
  const observed = wasQueued && { observed: { queue: yield* witness(task.taskList, "activity", task.activity) } }
  return endTask(task, { ...report, ...observed }, { progress: task.progress })
})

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
  const tasks = overdue.tasks.filter(({ holder, task }) =>
    task.hold === null && (task.pin === null || holder?.alive)
      ? true
      : host.lease.mayJudgeOthers && !attempts.holds(task)
  )
  const witness = makeWitness(host.backend)
  const writes = [
    ...(yield* Effect.forEach(overdue.runs, (run) => expire(host.backend, run, witness))),
    ...(yield* Effect.forEach(tasks, (found) => giveUpOn(found, now, witness)))
  ]
  yield* Effect.forEach(writes, (write) => recovery.insist(submit(write)), { concurrency: "unbounded", discard: true })
  if (writes.length > 0) alarm.ring()
  alarm.ring(overdue.nextDueAt)
  if (store.shared) alarm.ring(now + pollInterval)
})
