// What every engine says about a run, given its events.
import { sumAll } from "effect/Number"
import { similarity } from "../../internal/text.ts"
import { inEffect, stepsAfter } from "../decider/resume.ts"
import type { OpenActivity, Steps } from "../decider/Steps.ts"
import type { QueueFacts } from "../model/attempt.ts"
import { isBuiltIn } from "../model/builtIn.ts"
import { unwrapCheckpoint } from "../model/checkpoint.ts"
import type { Event } from "../model/history.ts"
import { type Labels, withLabels } from "../model/labels.ts"
import type { Progress, Report } from "../model/messages.ts"
import { defaultPriority, inherit } from "../model/precedence.ts"
import { namesOf } from "../model/update.ts"
import type { PlaceInLine } from "./lines.ts"
import { covers, type Pause } from "./pauses.ts"
import {
  anyHandler,
  type PendingActivity,
  type ReportedAttempt,
  type RunDescription,
  type RunSummary,
  type TaskListDescription,
  type TaskListName,
  type WorkerDescription
} from "./views.ts"

/** An attempt that a worker has started. */
export type Running = Pick<PendingActivity, "startedAt" | "worker" | "lastHeartbeatAt" | "checkpoint"> &
  Pick<Progress, "paused">

/** The facts about a run that are not in its history. */
export interface LiveState extends Pick<RunDescription, "deadline" | "parked"> {
  readonly now: number
  readonly labels: Labels
  readonly states: NonNullable<RunDescription["states"]>
  /** The run's place in its line, if it has an `inOrder` key. */
  readonly place?: Omit<PlaceInLine, "key" | "onFailure"> | undefined
  readonly debounce?: RunDescription["debounce"]
  /** Whether the run's body is in quarantine. */
  readonly killsWorkers?: boolean
  /** Whether a cancellation waits in the run's inbox. */
  readonly hasUnreadCancel?: boolean
  /** `undefined` while the attempt waits for a worker. */
  readonly running: (open: OpenActivity) => Running | undefined
  /**
   * The attempts that have ended although history does not say so yet, by task. The value is the attempt's report, if a
   * report was found.
   */
  readonly ended?: ReadonlyMap<number, Report | undefined>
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
    checkpoint: unwrapCheckpoint(running?.checkpoint === undefined ? open.checkpoint : running.checkpoint).value,
    ...(running?.paused?.activity !== undefined && { pausedCall: running.paused.activity }),
    attempts: open.attempts
  }
}

const results = { Succeeded: "succeeded", Failed: "failed", Interrupted: "cancelled" } as const

const toReported = (
  { attempts, scheduled }: OpenActivity,
  { at, end, startedAt, worker }: Report
): ReportedAttempt => ({
  step: scheduled.step,
  activity: scheduled.activity,
  attempt: attempts.length + 1,
  result: results[end._tag],
  worker,
  startedAt,
  endedAt: at
})

/** The steps that a run has open. */
export const openSteps = (run: Pick<RunSummary, "status">, events: ReadonlyArray<Event>): Steps =>
  stepsAfter(run.status === "running" || run.status === "parked" ? inEffect(events).events : [])

/** A run, with what it is waiting for or how it ended. */
export const describeRun = (
  run: RunSummary,
  events: ReadonlyArray<Event>,
  { deadline, debounce, ended, hasUnreadCancel, killsWorkers, labels, now, parked, place, running, states }: LiveState
): RunDescription => {
  const steps = openSteps(run, events)
  const activities = [...steps.activities.values()]
  const reported = activities.flatMap((open) => {
    const report = ended?.get(open.task)
    return report === undefined ? [] : toReported(open, report)
  })
  const [first, second, last] = [events[0], events[1], events.at(-1)]
  const { signals: awaitedSignals, updates: awaitedUpdates, secrets } = namesOf(steps.awaitedSignals)
  const started = first?._tag === "RunStarted" ? first : undefined
  return {
    ...run,
    payload: second?._tag === "ContinuedAsNew" ? second.payload : (started?.payload ?? null),
    parent: started?.parent,
    ...inherit(started ?? {}),
    ...(started?.inOrder && { inOrder: { ...started.inOrder, ...place } }),
    ...(debounce && { debounce }),
    ...withLabels(labels),
    ...(Object.keys(states).length > 0 && { states }),
    deadline,
    outcome: last?._tag === "RunEnded" ? last.outcome : undefined,
    parked,
    ...(parked !== undefined && (killsWorkers || steps.quarantined.size > 0) && { quarantined: true }),
    ...((steps.cancelRequested || hasUnreadCancel) && { cancelRequested: true }),
    activities: activities.flatMap((open) => (ended?.has(open.task) ? [] : pending(open, running(open), now))),
    ...(reported.length > 0 && { reported }),
    timers: steps.timers.all.map(({ at, item }) => ({ step: item, fireAt: at })),
    children: Array.from(steps.children.values(), ({ requested: { id, step, workflow } }) => ({ step, workflow, id })),
    awaitedSignals,
    ...(awaitedUpdates.length > 0 && { awaitedUpdates }),
    ...(secrets && { awaitedSecrets: secrets })
  }
}

const serves = (worker: WorkerDescription, kind: QueueFacts["kind"], name: string): boolean =>
  isBuiltIn(name) ||
  worker[kind === "activity" ? "activities" : "workflows"].some((own) => own === name || own === anyHandler)

/** The backlog of one handler by priority. */
export const prioritiesOf = (waiting: TaskListDescription["waiting"][number]): NonNullable<typeof waiting.priorities> =>
  waiting.priorities ?? [{ ...waiting, priority: defaultPriority }]

/** The oldest pause that holds back an activity on a task list. No pause holds back a workflow. */
export const pauseOver = (
  list: TaskListDescription,
  { kind, name }: Pick<QueueFacts, "kind" | "name">
): Pause | undefined => (kind === "activity" ? list.pauses.find((pause) => covers(pause, list.name, name)) : undefined)

/** A task list as it looks to one activity or workflow that waits on it with a priority. */
export const queueFacts = (
  list: TaskListDescription,
  names: ReadonlyArray<TaskListName>,
  kind: QueueFacts["kind"],
  name: string,
  priority = defaultPriority
): QueueFacts => {
  const { arrivalsPerMinute, backlog, completionsPerMinute, workers } = list
  const handlers = kind === "activity" ? "activities" : "workflows"
  const capable = workers.filter((worker) => serves(worker, kind, name))
  const total = (field: "slots" | "slotsInUse" | "pollers" | "ratePerSecond"): number =>
    sumAll(capable.map((worker) => worker[field] ?? Infinity))
  const [pause, held] = [pauseOver(list, { kind, name }), list.waiting.filter((other) => pauseOver(list, other))]
  // Work that a limit or a pause holds back, or that only other workers can take, does not compete for the same slots.
  const rivals = list.waiting.filter(
    (other) =>
      !other.limited && !held.includes(other) && capable.some((worker) => serves(worker, other.kind, other.name))
  )
  const ahead = sumAll(rivals.flatMap(prioritiesOf).map((other) => (other.priority < priority ? other.size : 0)))
  const [sought, others] =
    workers.length === 0
      ? [list.name, names.flatMap((other) => (other.served ? other.name : []))]
      : [name, capable.length === 0 ? workers.flatMap((worker) => worker[handlers]) : []]
  return {
    taskList: list.name,
    kind,
    name,
    workers: workers.length,
    capable: capable.length,
    slots: total("slots"),
    slotsInUse: total("slotsInUse"),
    pollers: total("pollers"),
    ...(capable.length > 0 && total("ratePerSecond") < Infinity && { ratePerSecond: total("ratePerSecond") }),
    backlog: backlog - sumAll(held.map(({ size }) => size)),
    ...(pause && { pause: { since: pause.since, ...(pause.activity !== undefined && { activity: pause.activity }) } }),
    ...(ahead > 0 && { starved: { priority, ahead } }),
    arrivalsPerMinute,
    completionsPerMinute,
    instead: [...new Set(others)].sort((a, b) => similarity(b, sought) - similarity(a, sought)).slice(0, 20)
  }
}
