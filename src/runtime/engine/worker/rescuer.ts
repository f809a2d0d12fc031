import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { messageOf } from "../../../internal/text.ts"
import { nextDeadline } from "../../../policy/timeouts.ts"
import { readWorkerInfo } from "../../contract/views.ts"
import { blame } from "../../decider/suspicion.ts"
import type { Reason } from "../../model/ActivityError.ts"
import { type Progress, read, type Report, type TaskSpec } from "../../model/messages.ts"
import { lacksKey, whySealed } from "../../model/sealed.ts"
import { countedFrom, timeoutReason, whyNotStarted } from "../../supervisor/deadlines.ts"
import { countIfEnded } from "../client/endings.ts"
import { expire } from "../client/expiry.ts"
import { makeQueueSnapshot, queueOf, type QueueSnapshot } from "../client/queueSnapshot.ts"
import { Recovery } from "../client/Recovery.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { pauseAfterRead } from "../store/notices.ts"
import { type Overdue, Store, type TaskRow } from "../store/Store.ts"
import { Attempts } from "./Attempts.ts"
import { findStillStopping } from "./descendants.ts"
import { Lease } from "./Lease.ts"
import { findPaused } from "./pausedTasks.ts"
import { Self } from "./Self.ts"
import { storeOrLog, storeReport, unreadableTask } from "./tasks.ts"
import { Wakeups } from "./Wakeups.ts"

const batch = 500

const timeoutOfSilentTask = (startedAt: number, spec: TaskSpec, progress: Progress | undefined): Reason => {
  const from = countedFrom(startedAt, progress?.paused)
  const { timeout } = nextDeadline(spec.timeouts, from, progress?.at ?? startedAt, spec.closeAt ?? Infinity)
  return timeoutReason(timeout, spec.timeouts, progress?.beats ?? 0, progress?.checkpoint ?? spec.checkpoint)
}

/** Whether a queued task is pinned to a worker that has gone. Reporting that needs no encryption key. */
const isStranded = ({ holder, task }: Overdue["tasks"][number]): boolean =>
  task.claim === null && task.pin !== null && !holder?.alive

/** Reports on a task in place of a worker that is missing, dead or silent. */
const reportOverdue = (
  { holder, task }: Overdue["tasks"][number],
  at: number,
  suspects: number | undefined,
  waitsSince = task.dueAt
): Report => {
  const base = { _tag: "Report", at, task: task.id } as const
  const sealed = whySealed(task.spec) ?? whySealed(task.progress)
  const unreadable = isStranded({ holder, task }) ? undefined : sealed?.message
  const started = task.startedAt !== null && { startedAt: task.startedAt }
  if (unreadable !== undefined) return { ...base, ...started, end: { _tag: "Interrupted", unreadable } }
  const report = Result.try((): Report => {
    const spec = (): TaskSpec => read.taskSpec(task.spec)
    const ending = (cause: Reason | undefined): Report["end"] =>
      task.cancelled || cause === undefined ? { _tag: "Interrupted" } : { _tag: "Failed", cause }
    const holds = task.claim?.worker ?? task.pin
    if (holds === null || (task.claim === null && holder?.alive))
      return { ...base, end: ending(whyNotStarted({ ...task, dueAt: waitsSince }, spec(), at)) }
    const worker = holder === null ? holds : readWorkerInfo(holder.info).identity
    const progress = task.progress === null ? undefined : read.progress(task.progress)
    return {
      ...base,
      worker,
      ...started,
      end: ending(
        holder?.alive ? timeoutOfSilentTask(task.startedAt!, spec(), progress) : { _tag: "WorkerLost", worker }
      ),
      observed: {
        ...(suspects !== undefined && !task.cancelled && { suspects }),
        ...(holder && { workerSeenAt: holder.lastSeenAt }),
        ...(progress && { beats: progress.beats, lastBeatAt: progress.at }),
        ...(progress?.unrepeatable && { unrepeatable: true })
      },
      ...(progress?.checkpoint !== undefined && { checkpoint: progress.checkpoint })
    }
  })
  return Result.getOrElse(report, (error) => ({ ...base, ...started, end: unreadableTask(messageOf(error)) }))
}

/** Applies `blame` to the attempts of each dead worker, to find the attempts that are suspects. */
const blameByTask = (overdue: Overdue["tasks"]): Map<TaskRow, number | undefined> => {
  const lost = overdue.filter(({ holder, task }) => task.claim !== null && !holder?.alive)
  const orElse = <A>(readIt: () => A): A | undefined => Result.getOrUndefined(Result.try(readIt))
  const entries = [...Map.groupBy(lost, ({ task }) => task.claim!.worker).values()].flatMap((held) => {
    const losses = held.map(({ task }) => orElse(() => read.taskSpec(task.spec).losses) ?? 0)
    const onTrial = orElse(() => readWorkerInfo(held[0]!.holder!.info).onTrial)
    return blame(losses, onTrial !== undefined).map((suspects, index) => [held[index]!.task, suspects] as const)
  })
  return new Map(entries)
}

/** Reports on an overdue task. If the task timed out in the queue, the report includes the state of its task list. */
const reportWithQueue = Effect.fnUntraced(function* (
  found: Overdue["tasks"][number],
  at: number,
  snapshot: QueueSnapshot,
  suspects: number | undefined,
  waitsSince: number | undefined
) {
  const { task } = found
  const report = reportOverdue(found, at, suspects, waitsSince)
  const wasQueued = report.worker === undefined && report.end._tag === "Failed" && task.dueAt <= at
  const observed = wasQueued && { observed: { queue: yield* queueOf(task, snapshot) } }
  return [task, { ...report, ...observed }] as const
})

const needs = Effect.all({
  attempts: Attempts.Service,
  lease: Lease.Service,
  recovery: Recovery,
  self: Self.Service,
  store: Store,
  time: StoreTime,
  wakeups: Wakeups
})

/**
 * Ends the overdue runs and tasks of every task list, stops this worker's cancelled attempts, and schedules its next
 * pass.
 */
export const rescue = Effect.gen(function* () {
  const { attempts, lease, recovery, self, store, time, wakeups } = yield* needs
  const wakeup = wakeups.rescue
  const read = Effect.timed(Effect.suspend(() => store.overdue(self.id, time.now(), batch)))
  const [took, overdue] = yield* recovery.retryForever(read)
  // A lease also looks ended when the store's clock has just stepped.
  if (overdue.tasks.some(({ holder }) => holder?.alive === false)) yield* recovery.retryForever(time.measure)
  const now = time.now()
  wakeups.endings.now()
  for (const task of overdue.cancelled) attempts.interrupt(task)
  const stopping = yield* findStillStopping(
    overdue.tasks.map(({ task }) => task),
    now
  )
  // Ending a task without its encryption key would lose its checkpoint, so a worker that has the key must end it.
  const tasks = overdue.tasks
    .filter(({ task }) => !stopping.has(task))
    .filter((found) => isStranded(found) || (!lacksKey(found.task.spec) && !lacksKey(found.task.progress)))
    .filter(({ holder, task }) =>
      task.claim === null && (task.pin === null || holder?.alive)
        ? true
        : lease.mayRescueOthers && !attempts.holds(task)
    )
  const suspects = blameByTask(tasks)
  const snapshot = makeQueueSnapshot()
  const endings = yield* Effect.forEach(overdue.runs, (run) => expire(run, snapshot))
  const paused = yield* findPaused(
    tasks.flatMap((found) => (isStranded(found) ? [] : found.task)),
    now
  )
  const reports = yield* Effect.forEach(
    tasks.filter(({ task }) => paused.get(task)?.deferral === undefined),
    (found) => reportWithQueue(found, now, snapshot, suspects.get(found.task), paused.get(found.task)?.waitsSince)
  )
  const writes = [
    ...overdue.runs.map((run, index) => storeOrLog(endings[index]!, countIfEnded(run, endings[index]!))),
    ...[...paused.values()].flatMap(({ deferral }) => (deferral ? storeOrLog(deferral) : [])),
    ...reports.map(([task, report]) => storeReport(task, report, { progress: task.progress }))
  ]
  const answered = yield* Effect.all(writes, { concurrency: "unbounded" })
  if (answered.includes(true)) wakeup.now()
  wakeup.at(overdue.nextDueAt)
  if (store.shared || overdue.cancelled.length + stopping.size > 0)
    wakeup.at(now + pauseAfterRead(Duration.toMillis(took)))
})
