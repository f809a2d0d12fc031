// A queued task's stored deadline ignores pauses. When that deadline passes, the rescuer extends it for them.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { read, type TaskSpec } from "../../model/messages.ts"
import { startDeadline } from "../../supervisor/deadlines.ts"
import { persistently } from "../client/calls.ts"
import type { Services } from "../client/services.ts"
import { type PauseRow, pausesOver } from "../store/pauses.ts"
import type { TaskRow } from "../store/Store.ts"
import type { DeferTask } from "../store/writes.ts"

/** What pauses mean for a task whose stored deadline has passed. */
export interface PausedTask {
  /** When the task's `scheduleToStart` began again: the end of the last pause, or `Infinity` while it is paused. */
  readonly waitsSince: number
  /** The write that extends the deadline. It is absent if the task is overdue in spite of the pauses. */
  readonly deferral: DeferTask | undefined
}

const judge = (
  task: TaskRow,
  { closeAt = Infinity, timeouts }: TaskSpec,
  pauses: ReadonlyArray<PauseRow>,
  runDeadline: number,
  now: number
): PausedTask => {
  const waitsSince = Math.max(...pauses.map(({ endedAt }) => endedAt ?? Infinity))
  // The end of a pause brings deadlines forward, but this write may race with it. So the wait so far is only doubled.
  const dueAt = waitsSince === Infinity ? now + (now - task.dueAt) : waitsSince
  const deadline = Math.min(startDeadline({ timeouts, dueAt, closeAt }), runDeadline)
  const { id, run: key } = task
  const isOpen = now < deadline && deadline < Infinity
  return { waitsSince, deferral: isOpen ? { _tag: "DeferTask", key, id, from: task.deadline!, deadline } : undefined }
}

/** Finds the overdue tasks that have waited through a pause. */
export const findPaused = Effect.fnUntraced(function* (
  overdue: ReadonlyArray<TaskRow>,
  now: number
): Effect.fn.Return<Map<TaskRow, PausedTask>, never, Services> {
  const late = overdue.filter(
    ({ cancelled, claim, deadline }) => claim === null && !cancelled && deadline !== null && deadline <= now
  )
  const pauses = late.length === 0 ? [] : yield* persistently((store) => store.pauses())
  const paused = late.filter((task) => pausesOver(pauses, task).length > 0)
  const runs = paused.length === 0 ? [] : yield* persistently((store) => store.runsByKey(paused.map(({ run }) => run)))
  const deadlines = new Map(runs.map(({ deadline, key }) => [key, deadline]))
  return new Map(
    paused.flatMap((task) => {
      const spec = Result.try(() => read.taskSpec(task.spec))
      if (Result.isFailure(spec)) return []
      return [[task, judge(task, spec.success, pausesOver(pauses, task), deadlines.get(task.run) ?? Infinity, now)]]
    })
  )
})
