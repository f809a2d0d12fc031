// A run's history as lanes of time, one for each step.
import type { RunDescription } from "../runtime/contract/views.ts"
import { parkedRetry } from "../runtime/decider/Steps.ts"
import type { AttemptTiming, FailedAttempt } from "../runtime/model/ActivityError.ts"
import { type Event, type EventOf, positioned } from "../runtime/model/history.ts"
import { awaitedIn } from "../runtime/model/update.ts"

/** What a run's time is spent on. Where two uses overlap, the use that comes first in this list counts. */
export const uses = ["attempt", "queue", "backoff", "child", "signal", "timer"] as const

/** One use of time. */
export type Use = (typeof uses)[number]

/** The state of a step or an attempt. */
export type State = "open" | "succeeded" | "failed" | "cancelled"

/** A stretch of one lane. */
export interface Span {
  readonly use: Use
  readonly from: number
  readonly to: number
  readonly state?: State
  readonly attempt?: Partial<FailedAttempt>
}

/** One step, or one wait for signals. */
export interface Lane {
  readonly name: string
  readonly use: Use
  /** The event that began the lane, and that event's position in history. */
  readonly event: Event
  readonly position: number
  readonly spans: Array<Span>
  /** The lane's failed attempts. */
  readonly attempts: Array<FailedAttempt>
  state: State
  /** While the lane is open: the position of the event that scheduled its current task. */
  task: number
  /** The time at which the lane's last span ended, and its next span begins. */
  since: number
  /** When the lane's next attempt is due. */
  dueAt: number
}

const addSpan = (lane: Lane, span: Span): void => {
  if (span.to > span.from || span.state !== undefined) lane.spans.push(span)
}

const addAttempt = (lane: Lane, attempt: Partial<AttemptTiming> & { readonly endedAt: number }, state: State): void => {
  const { endedAt, startedAt } = attempt
  const dueAt = Math.min(lane.dueAt, startedAt ?? endedAt)
  addSpan(lane, { use: "backoff", from: lane.since, to: dueAt })
  const hasTimedOut = startedAt === undefined && state === "failed"
  addSpan(lane, { use: "queue", from: dueAt, to: startedAt ?? endedAt, ...(hasTimedOut && { state, attempt }) })
  if (startedAt !== undefined) addSpan(lane, { use: "attempt", from: startedAt, to: endedAt, state, attempt })
  lane.since = lane.dueAt = endedAt
}

const close = (lane: Lane, to: number, state: State): void => {
  addSpan(lane, { use: lane.use, from: lane.since, to, state })
  lane.state = state
}

const applyEvent = (lane: Lane, position: number, event: Event): void => {
  switch (event._tag) {
    case "AttemptFailed":
    case "ActivityFailed": {
      const { attempt } = event
      addAttempt(lane, attempt, "failed")
      lane.attempts.push(attempt)
      if (attempt.verdict.retry)
        return void Object.assign(lane, { task: position, dueAt: attempt.endedAt + attempt.verdict.wait })
      return void (lane.state = "failed")
    }
    case "AttemptHandedOver":
      addAttempt(lane, event.attempt, "cancelled")
      if (event.quarantined) lane.dueAt = Infinity
      if (event.unreadable !== undefined) lane.dueAt += event.wait ?? parkedRetry
      return void (lane.task = position)
    case "ActivitySucceeded":
      // A resume records a success a second time.
      if (!lane.spans.some(({ state }) => state === "succeeded")) addAttempt(lane, event.attempt, "succeeded")
      return void (lane.state = "succeeded")
    case "ActivityCancelled":
      addAttempt(
        lane,
        { endedAt: event.at, ...(event.startedAt !== undefined && { startedAt: event.startedAt }) },
        "cancelled"
      )
      return void (lane.state = "cancelled")
    case "BackoffSkipped":
      return void (lane.dueAt = event.at)
    case "ActivityReopened":
    case "ChildReopened":
      return void Object.assign(lane, { state: "open", task: position, since: event.at, dueAt: event.at })
    case "TimerFired":
    case "SignalSent":
      return close(lane, event.at, "refusal" in event ? "failed" : "succeeded")
    case "TimerCancelled":
      return close(lane, event.at, "cancelled")
    case "ChildRefused":
      return close(lane, event.at, "failed")
    case "ChildEnded": {
      const { outcome } = event
      const isCancelled = outcome._tag === "Aborted" && outcome.reason._tag === "Cancelled"
      return close(lane, event.at, outcome._tag === "Succeeded" ? "succeeded" : isCancelled ? "cancelled" : "failed")
    }
    // These events begin a lane, which `laneBegunBy` names.
    case "ActivityScheduled":
    case "TimerStarted":
    case "ChildRequested":
    case "SignalRequested":
    case "SignalsAwaited":
      return
    // These events change no lane.
    case "RunStarted":
    case "ActivityCancelRequested":
    case "ChildStarted":
    case "ChildCancelRequested":
    case "SignalReceived":
    case "Patched":
    case "RequestAnswered":
    case "CancelRequested":
    case "Resumed":
    case "ContinuedAsNew":
    case "RunEnded":
      return
    default:
      event satisfies never
  }
}

const laneBegunBy = (event: Event): readonly [Use, name: string] | undefined => {
  switch (event._tag) {
    case "ActivityScheduled":
      return ["attempt", event.activity]
    case "TimerStarted":
      return ["timer", "timer"]
    case "ChildRequested":
      return ["child", event.workflow]
    case "SignalRequested":
      return ["signal", `send ${event.signal}`]
    case "SignalsAwaited":
      return awaitedIn(event).length === 0
        ? undefined
        : [
            "signal",
            `wait for ${awaitedIn(event)
              .map(({ signal }) => signal)
              .join(" or ")}`
          ]
  }
}

/**
 * The latest known state of an open attempt: from its worker if the run goes on, or as recorded when the run timed out.
 */
const lastSeen = (run: RunDescription, lane: Lane): Partial<AttemptTiming> => {
  const { step } = lane.event as EventOf<"ActivityScheduled">
  const { lastHeartbeatAt, startedAt, worker } = run.activities.find((pending) => pending.step === step) ?? {}
  const recorded =
    run.outcome?._tag === "Aborted" ? run.outcome.waiting?.find(({ task }) => task === lane.task) : undefined
  return {
    number: lane.attempts.length + 1,
    ...(startedAt !== undefined && { startedAt }),
    ...(worker !== undefined && { worker }),
    ...(lastHeartbeatAt !== undefined && { lastBeatAt: lastHeartbeatAt }),
    ...recorded
  }
}

/** Whether a step's attempt is known to wait or to run. The attempt of a run which has just moved on may do neither. */
export const isWaitingOrStarted = ({ activities }: RunDescription, step: number): boolean =>
  activities.some((each) => each.step === step && (each.state !== "running" || each.startedAt !== undefined))

/** Adds what history does not have yet: the attempt that waits or runs, or that has just ended. */
const addLastAttempt = (run: RunDescription, lane: Lane, endedAt: number): void => {
  const { step } = lane.event as EventOf<"ActivityScheduled">
  const report = run.reported?.find((each) => each.step === step)
  if (report !== undefined) {
    const { attempt: number, result, startedAt, worker } = report
    const timing = {
      number,
      endedAt: report.endedAt,
      ...(startedAt !== undefined && { startedAt }),
      ...(worker && { worker })
    }
    addAttempt(lane, timing, result)
    if (result === "succeeded") lane.state = result
  } else if (run.endedAt !== undefined || isWaitingOrStarted(run, step))
    addAttempt({ ...lane }, { ...lastSeen(run, lane), endedAt }, "open")
}

/** The lanes of a run, in the order in which they began, up to its end or to `now`. */
export const lanesOf = (run: RunDescription, events: ReadonlyArray<Event>, now: number): Array<Lane> => {
  const lanes: Array<Lane> = []
  // Steps count from 1, so 0 is free for the lane that waits for signals.
  const byStep = new Map<number, Lane>()
  for (const [task, event] of positioned(events)) {
    const step = "step" in event ? event.step : 0
    const [lane, begun] = [byStep.get(step), laneBegunBy(event)]
    if (event._tag === "SignalsAwaited" && lane?.state === "open") close(lane, event.at, "succeeded")
    if (begun !== undefined) {
      const [use, name] = begun
      byStep.set(step, {
        name,
        use,
        event,
        position: task,
        spans: [],
        attempts: [],
        state: "open",
        task,
        since: event.at,
        dueAt: event.at
      })
      lanes.push(byStep.get(step)!)
    } else if (lane !== undefined) applyEvent(lane, task, event)
  }
  const endedAt = run.endedAt ?? now
  for (const lane of lanes) {
    if (lane.state !== "open") continue
    if (lane.use === "attempt") addLastAttempt(run, lane, endedAt)
    else addSpan(lane, { use: lane.use, from: lane.since, to: endedAt, state: "open" })
  }
  return lanes
}

/** How many milliseconds went to each use. No moment counts twice. */
export const timeSpent = (lanes: ReadonlyArray<Lane>): Record<Use, number> => {
  const spent = { attempt: 0, queue: 0, backoff: 0, child: 0, signal: 0, timer: 0 }
  const active = { ...spent }
  const edges = lanes.flatMap(({ spans }) =>
    spans.flatMap(({ from, to, use }) => [[from, use, 1] as const, [to, use, -1] as const])
  )
  let before = 0
  for (const [at, use, change] of edges.sort((a, b) => a[0] - b[0])) {
    const first = uses.find((each) => active[each] > 0)
    if (first !== undefined) spent[first] += at - before
    active[use] += change
    before = at
  }
  return spent
}

/** The lane of a step. After a resume several lanes may have the step's number, and the last lane counts. */
export const laneOf = (lanes: ReadonlyArray<Lane>, step: number | null | undefined): Lane | undefined =>
  lanes.findLast(({ event }) => "step" in event && event.step === step)
