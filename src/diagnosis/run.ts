// Why a run timed out, waits or keeps failing.
import { formatMillis } from "../internal/duration.ts"
import { counted } from "../internal/text.ts"
import { defaultPolicy } from "../policy/make.ts"
import { queueFacts } from "../runtime/contract/description.ts"
import type { RunDescription, TaskListDescription } from "../runtime/contract/views.ts"
import { fatalFailure } from "../runtime/decider/fatalFailure.ts"
import { inEffect } from "../runtime/decider/resume.ts"
import { type Call, ofAttempt, ofRetries, tooShort } from "../runtime/findings/attempts.ts"
import { byLikelihood, type Finding, onePerCause } from "../runtime/findings/Finding.ts"
import { ofHistorySize } from "../runtime/findings/history.ts"
import { poisonRun } from "../runtime/findings/poison.ts"
import { ofPause, ofQueue } from "../runtime/findings/queue.ts"
import { tooFast } from "../runtime/findings/settings.ts"
import { factsOf, type FailedAttempt } from "../runtime/model/ActivityError.ts"
import type { QueueFacts } from "../runtime/model/attempt.ts"
import type { Event, EventOf } from "../runtime/model/history.ts"
import { handlerOf } from "../runtime/model/job.ts"
import { isOwnRun } from "../runtime/model/ownRuns.ts"
import type { DiagnosisContext } from "./DiagnosisContext.ts"
import { ofLine } from "./lines.ts"
import { ofRates } from "./rates.ts"
import { longWait } from "./taskList.ts"
import { isWaitingOrStarted, type Lane, laneOf, lanesOf, timeSpent } from "./timeline.ts"
import { ofUnreported } from "./transfers.ts"
import { cutOff, failed, mostlyBackoff, parked, timedOut, timingOut, wasParked } from "./wholeRun.ts"
import { neverRead, notTaken } from "../runtime/findings/signals.ts"

/** What is known about a run. */
export interface RunFacts extends DiagnosisContext {
  readonly run: RunDescription
  readonly events: ReadonlyArray<Event>
  readonly now: number
  /** The task lists that the run uses, as they are now. */
  readonly lists: ReadonlyArray<TaskListDescription>
  /** Whether the run is in the backlog of its own task list. This is only checked if no worker there can run it. */
  readonly isInBacklog: boolean
  /** The signals that are stored for the run and are not in its history yet. They are read only if `isInBacklog`. */
  readonly inbox: ReadonlyArray<{ readonly at: number }>
}

/** Findings, and the children that may have more findings. */
export interface Explanation {
  /** The findings about what ended the run, or blocks it now. */
  readonly decisive: Array<Finding>
  /** The findings about steps that neither ended the run nor block it. */
  readonly others: Array<Finding>
  /** The ids of the children that the run waits for, or whose failure ended it. */
  readonly children: Array<string>
}

type ActivityLane = Lane & { readonly event: EventOf<"ActivityScheduled"> }

const queueNow = ({ lists, names, run }: RunFacts, lane?: ActivityLane): QueueFacts | undefined => {
  const list = lists.find(({ name }) => name === (lane?.event ?? run).taskList)
  const { kind, name } = lane ? ({ kind: "activity", name: lane.name } as const) : handlerOf(run)
  return list && queueFacts(list, names, kind, name, (lane?.event ?? run).priority)
}

/**
 * Adds what has been learned since an attempt failed. A worker that was presumed dead may have come back and reported a
 * blocked event loop. If the engine recorded no queue with a timeout, the present queue is used.
 */
const withLaterFacts = (facts: RunFacts, lane: ActivityLane, attempt: FailedAttempt): FailedAttempt => {
  const queue = attempt.cause._tag === "ScheduleToStartTimeout" && (attempt.queue ?? queueNow(facts, lane))
  if (queue) return { ...attempt, queue }
  const { endedAt, startedAt = endedAt, worker } = attempt
  const stall = facts.lists.flatMap(({ workers }) => workers).find(({ identity }) => identity === worker)?.stall
  const explains = stall !== undefined && stall.endedAt >= startedAt && stall.endedAt - stall.millis <= endedAt
  return explains && attempt.workerSeenAt !== undefined ? { ...attempt, stall: stall.millis } : attempt
}

const ofCall = (facts: RunFacts, lane: ActivityLane, isDecisive: boolean, longest: number): Array<Finding> => {
  const { activity, autoHeartbeat = false, limit, policy = defaultPolicy, timeouts } = lane.event
  const attempts = lane.attempts.map((attempt) => withLaterFacts(facts, lane, attempt))
  const call: Call = { activity, autoHeartbeat, limit, policy, timeouts, attempts, longestSuccess: longest }
  const success = lane.spans.find(({ state }) => state === "succeeded")
  const [took, allowed] = [success ? success.to - success.from : 0, timeouts.startToClose ?? Infinity]
  const close = `"${activity}" succeeded after ${formatMillis(took)}, close to timeouts.startToClose`
  const retries = lane.state === "failed" || lane.state === "open" ? ofRetries(call) : []
  return [
    ...attempts.toReversed().flatMap((attempt) => ofAttempt(call, attempt)),
    ...(took >= 0.8 * allowed ? [tooShort("startToClose", `${close} (${formatMillis(allowed)}).`, took)] : []),
    // A failure that was not retried gives no finding if the body caught it.
    ...retries.filter(({ cause }) => isDecisive || cause !== "NOT_RETRIED"),
    ...(attempts.some(({ verdict }) => verdict.retry) ? tooFast(`"${activity}"`, call) : [])
  ]
}

/** The queue as it is now for a run that goes on, and as it was recorded for a run that has timed out. */
const queueOf = (facts: RunFacts, lane?: ActivityLane): QueueFacts | undefined => {
  const { outcome, status } = facts.run
  if (outcome?._tag === "Aborted" && outcome.waiting)
    return outcome.waiting.find(({ task }) => task === lane?.task)?.queue
  return outcome === undefined || status === "timedOut" ? queueNow(facts, lane) : undefined
}

/**
 * Finds an open attempt whose worker has died. Only another worker can end such an attempt, and there may be no other
 * worker.
 */
const ofDeadWorker = ({ lists }: RunFacts, name: string, taskList: string, worker: string): Array<Finding> => {
  const { workers = [] } = lists.find((list) => list.name === taskList) ?? {}
  if (workers.some(({ identity }) => identity === worker)) return []
  const evidence = `An attempt of "${name}" was claimed by worker "${worker}", whose lease has ended, and task list "${taskList}" now has ${counted(workers.length, "worker")}.`
  return [
    {
      cause: "WORKER_DIED",
      evidence,
      fix: `Check why "${worker}" stopped. Any worker that runs on "${taskList}" takes over.`
    }
  ]
}

const ofWait = (facts: RunFacts, lane: ActivityLane): Array<Finding> => {
  if (facts.run.endedAt === undefined && !isWaitingOrStarted(facts.run, lane.event.step)) return []
  const span = lane.spans.at(-1)
  if (span?.state === "open" && span.attempt?.worker !== undefined)
    return ofDeadWorker(facts, lane.name, lane.event.taskList, span.attempt.worker)
  const queue = lane.state === "open" && (span?.use ?? "queue") === "queue" ? queueOf(facts, lane) : undefined
  const waited = span === undefined ? 0 : span.to - span.from
  const isLong = waited >= Math.min(longWait, ((facts.run.endedAt ?? Infinity) - facts.run.startedAt) / 2)
  return queue !== undefined && (queue.capable === 0 || queue.pause || isLong)
    ? [ofQueue(queue, waited, lane.event.limit)]
    : []
}

/** Since when a run's body has had something to do. Until then it waited for a timer, an attempt or a signal, and for no worker. */
const dueSince = ({ events, inbox, isInBacklog, lists, now, run }: RunFacts): number => {
  const latest = events.findLast(({ _tag }) => _tag !== "RunEnded")!
  const [inputAt = 0] = [
    ...(latest._tag === "RunStarted" ? [latest.startAt ?? latest.at] : latest._tag === "Resumed" ? [latest.at] : []),
    ...inbox.map(({ at }) => at),
    ...run.timers.map(({ fireAt }) => fireAt),
    ...(run.reported ?? []).map(({ endedAt }) => endedAt)
  ]
    .filter((at) => at <= (run.endedAt ?? now))
    .sort((a, b) => a - b)
  // Another input, such as a cancellation, has no time here. But the run has not waited for longer than the oldest
  // waiting run of its workflow.
  const { kind, name } = handlerOf(run)
  const oldest = isInBacklog ? lists[0]!.waiting.find((each) => each.kind === kind && each.name === name) : undefined
  return Math.max(latest.at, (run.inOrder ?? run.debounce)?.dueAt ?? 0, inputAt, now - (oldest?.oldestAge ?? now))
}

/**
 * Finds that no worker can run the workflow's body, or that the workers are too busy to run it. A sleeping or delayed
 * run needs no worker yet.
 */
const ofBody = (facts: RunFacts): Array<Finding> => {
  const { events, isInBacklog, now, run } = facts
  if (run.inOrder?.behind) return ofLine(run)
  if (run.debounce && (run.debounce.follows !== undefined || (run.debounce.dueAt ?? 0) > now)) return []
  // A job's first attempt enters its history only after it has run for a while.
  const worker = events.length === 1 ? run.activities[0]?.worker : undefined
  if (worker !== undefined) return ofDeadWorker(facts, run.workflow, run.taskList, worker)
  const queue = queueOf(facts)
  const isDue = run.outcome !== undefined || isInBacklog
  const isUntouched = events.length === 1
  const isEarly = events[0]?._tag === "RunStarted" && (events[0].startAt ?? 0) > now && run.outcome === undefined
  const waited = (run.endedAt ?? now) - dueSince(facts)
  // A new run waits for a free slot.
  const isLong = waited >= Math.min(longWait, ((run.endedAt ?? Infinity) - run.startedAt) / 2)
  const hasNotBegun = events.every(({ _tag }) => _tag === "RunStarted" || _tag === "RunEnded")
  const isBehindOthers = hasNotBegun && isLong && run.parked === undefined && (queue?.backlog ?? 0) > 0
  return (queue?.capable === 0 || queue?.pause || isBehindOthers) && !isEarly && (isDue || isUntouched)
    ? [ofQueue(queue!, waited)]
    : []
}

/** The pauses that hold back the inner calls of a run's attempts. */
const ofInnerPauses = ({ lists, run }: RunFacts): Array<Finding> =>
  run.activities.flatMap(({ activity, pausedCall, taskList }) => {
    const { pauses = [] } = lists.find(({ name }) => name === taskList) ?? {}
    const pause = pausedCall && pauses.find((each) => each.activity === pausedCall)
    return pause ? ofPause(taskList, pause, `An attempt of "${activity}" waits to call it, and keeps its slot.`) : []
  })

/** The findings about a run, from its own facts alone. */
export const explainRun = (facts: RunFacts): Explanation => {
  const { events, now, run, tallies } = facts
  const { outcome } = run
  const aborted = outcome?._tag === "Aborted" ? outcome : undefined
  // The steps that a timeout has cancelled are explained as they stood at the timeout.
  const timeout = events.findIndex((event) => event._tag === "CancelRequested" && event.timedOut)
  const isPastTimeout = timeout >= 0 && aborted?.reason._tag === "TimedOut"
  const allLanes = lanesOf(run, events, now)
  const lanes = isPastTimeout
    ? lanesOf({ ...run, endedAt: events[timeout]!.at }, events.slice(0, timeout), now)
    : allLanes
  const fatal = run.status === "failed" ? fatalFailure(inEffect(events).events, outcome!)?.[1] : undefined
  const fatalLane = fatal && "step" in fatal ? laneOf(lanes, fatal.step) : undefined
  const isBlocking = (lane: Lane): boolean =>
    lane === fatalLane || (lane.state === "open" && (outcome === undefined || run.status === "timedOut"))
  const explanation: Explanation = { decisive: ofBody(facts), others: [], children: [] }
  const { decisive, others } = explanation

  for (const [activity, own] of Map.groupBy(
    lanes.filter((lane): lane is ActivityLane => lane.use === "attempt"),
    ({ name }) => name
  )) {
    const recorded = tallies.filter((tally) => tally.activity === activity)
    const successes = own.flatMap(({ spans }) =>
      spans.flatMap(({ from, state, to }) => (state === "succeeded" ? to - from : []))
    )
    const longest = [...successes, ...recorded.map((tally) => tally.longest)].reduce((a, b) => Math.max(a, b), 0)
    const [blocking, past] = [own.filter(isBlocking), own.filter((lane) => !isBlocking(lane))]
    // A failure that was not retried, and that the body has caught, is not a problem of the run.
    const troubles = own.flatMap((lane) => lane.attempts.filter(({ verdict }) => verdict.retry || isBlocking(lane)))
    const failing = ofRates(recorded, run.endedAt ?? now, new Set(troubles.map(({ cause }) => factsOf(cause).code)))
    const found = onePerCause([
      ...blocking.flatMap((lane) => [...ofWait(facts, lane), ...ofCall(facts, lane, true, longest)]),
      ...(blocking.length > 0 ? failing : [])
    ])
    decisive.push(...found)
    others.push(
      ...onePerCause([...found, ...past.flatMap((lane) => ofCall(facts, lane, false, longest)), ...failing]).slice(
        found.length
      )
    )
  }

  decisive.push(...onePerCause(ofInnerPauses(facts)), ...ofUnreported(facts.lists, run.id))
  const spent = timeSpent(lanes)
  if (run.parked !== undefined)
    decisive.push(run.quarantined ? poisonRun(run.parked) : parked(run.parked, lanes.length > 0))
  if (aborted?.parked !== undefined) decisive.push(wasParked(aborted.parked))
  const awaited = outcome === undefined ? events.findLast((event) => event._tag === "SignalsAwaited") : undefined
  decisive.push(...(awaited?.abandoned ?? []).map(notTaken))
  if (outcome === undefined) others.push(...ofHistorySize(events.length))
  if (outcome === undefined && timeout >= 0) decisive.push(timingOut)
  const unfinished = allLanes.flatMap(({ name, state }) => (state === "open" ? name : []))
  if (aborted?.reason._tag === "TimedOut") decisive.push(timedOut(aborted.reason, spent, unfinished))
  if (run.status === "terminated" && !isOwnRun(run))
    decisive.push(
      ...cutOff(lanes.flatMap(({ name, state, use }) => (use === "attempt" && state === "open" ? name : [])))
    )
  if (outcome?.unread) (outcome._tag === "Succeeded" ? decisive : others).push(neverRead(outcome.unread))
  if (run.inOrder?.holds) others.push(...ofLine(run))
  if (run.status === "failed" && (fatal === undefined || aborted?.reason._tag === "CompensationFailed"))
    decisive.push(failed(run, outcome!))
  // The waits between the tries of a task that no worker can read are not set by any policy.
  if (lanes.some(({ attempts }) => attempts.length > 0))
    others.push(...mostlyBackoff(spent.backoff, (run.endedAt ?? now) - run.startedAt))
  const children = lanes.flatMap((lane) =>
    lane.event._tag === "ChildRequested" && isBlocking(lane) ? lane.event.id : []
  )
  return { decisive: byLikelihood(decisive), others: byLikelihood(others), children }
}
