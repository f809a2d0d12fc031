// What every engine says about a run, given its events.
import type { Event } from "../decider/history.ts"
import { inEffect, stepsAfter } from "../decider/resume.ts"
import type { OpenActivity } from "../decider/Steps.ts"
import type { PendingActivity, RunDescription, RunSummary } from "./views.ts"

/** An attempt that a worker has started. */
export type Running = Pick<PendingActivity, "startedAt" | "worker" | "lastHeartbeatAt" | "checkpoint">

/** What a run's history does not say. */
export interface Standing extends Pick<RunDescription, "deadline" | "parked"> {
  readonly now: number
  /** `undefined` while the attempt waits for a worker. */
  readonly running: (open: OpenActivity) => Running | undefined
}

const pending = (open: OpenActivity, running: Running | undefined, now: number): PendingActivity => {
  const { activity, step, taskList } = open.scheduled
  return {
    step,
    activity,
    taskList,
    state: running ? "running" : open.dueAt > now ? "backoff" : "queued",
    attempt: open.attempts.length + 1,
    dueAt: open.dueAt,
    startedAt: running?.startedAt,
    worker: running?.worker,
    lastHeartbeatAt: running?.lastHeartbeatAt,
    checkpoint: running?.checkpoint === undefined ? open.checkpoint : running.checkpoint,
    attempts: open.attempts
  }
}

/** A run, with what it is waiting for or how it ended. */
export const describeRun = (
  run: RunSummary,
  events: ReadonlyArray<Event>,
  { deadline, now, parked, running }: Standing
): RunDescription => {
  const steps = stepsAfter(run.endedAt === undefined ? inEffect(events).entries : [])
  const [first, second, last] = [events[0], events[1], events.at(-1)]
  const started = first?._tag === "RunStarted" ? first : undefined
  return {
    ...run,
    payload: second?._tag === "ContinuedAsNew" ? second.payload : (started?.payload ?? null),
    parent: started?.parent,
    deadline,
    outcome: last?._tag === "RunEnded" ? last.outcome : undefined,
    parked,
    activities: Array.from(steps.activities.values(), (open) => pending(open, running(open), now)),
    timers: steps.timers.all.map(({ at, item }) => ({ step: item, fireAt: at })),
    children: Array.from(steps.children.values(), ({ requested: { id, step, workflow } }) => ({ step, workflow, id })),
    awaitedSignals: steps.awaitedSignals
  }
}
