// A run's events in words, for a terminal or a page. Stored text comes out on one line, with no control characters.
import * as DateTime from "effect/DateTime"
import { formatMillis } from "../internal/duration.ts"
import { counted, oneLine, quoted } from "../internal/text.ts"
import { explain } from "../policy/verdict.ts"
import type { PendingActivity, ReportedAttempt, RunDescription, RunSummary } from "../runtime/contract/views.ts"
import { problemOf } from "../runtime/decider/outcome.ts"
import { never } from "../runtime/decider/suspicion.ts"
import { describeUnread, notTaken } from "../runtime/findings/signals.ts"
import { type AttemptTiming, factsOf, type FailedAttempt } from "../runtime/model/ActivityError.ts"
import { secretPrefix } from "../runtime/model/admission.ts"
import {
  droppedPrefix,
  type Event,
  fetchPrefix,
  longPrefix,
  type Outcome,
  refusedPrefix
} from "../runtime/model/history.ts"
import { watchWorkflow } from "../runtime/model/builtIn.ts"
import { memoryIdOf } from "../runtime/model/watches.ts"
import type { RunOf } from "../runtime/model/job.ts"
import type { PrecedenceOptions } from "../runtime/model/precedence.ts"
import { transferOf } from "../runtime/model/progress.ts"
import { awaitedIn, describeSignal } from "../runtime/model/update.ts"

/** A stored value, cut short. */
export const brief = (value: unknown, limit = 120): string => oneLine(JSON.stringify(value), limit)

/** A time in UTC, to the second. */
export const utc = (time: number): string => `${new Date(Math.min(time, 8.64e15)).toISOString().slice(0, -5)}Z`

/** A time to the second, as the clocks of a zone show it. */
export const inZone = (time: number, timeZone: string): string => {
  const zoned = DateTime.makeZonedUnsafe(Math.min(time, 8.64e15), { timeZone })
  return DateTime.zonedOffset(zoned) === 0 ? utc(time) : DateTime.formatIsoOffset(zoned).replace(/\.\d+/, "")
}

const timing = ({ beats, dueAt, endedAt, startedAt, worker }: AttemptTiming): string => {
  if (startedAt === undefined) return `after ${formatMillis(Math.max(0, endedAt - dueAt))} in the queue`
  const queued = startedAt - dueAt >= 100 ? `, queued ${formatMillis(startedAt - dueAt)}` : ""
  return `after ${formatMillis(endedAt - startedAt)} on ${worker}${queued}${beats ? `, ${counted(beats, "heartbeat")}` : ""}`
}

/** A failed attempt in words: when and why it failed, and whether it is retried. */
export const describeFailure = (attempt: FailedAttempt): string => {
  const { cause, number, verdict } = attempt
  const facts = factsOf(cause)
  const message = cause._tag === "Failed" ? `: ${oneLine(cause.message, 200).replace(/\.$/, "")}` : ""
  return `attempt ${number} failed ${timing(attempt)}, with ${facts.code}${message}. ${explain(verdict, facts)}`
}

const describeOutcome = (id: string, outcome: Outcome): string =>
  outcome._tag === "Succeeded" ? `succeeded with ${brief(outcome.value)}` : `ended: ${problemOf(id, outcome)}`

const describeEvent = (event: Event, id: string): string | undefined => {
  switch (event._tag) {
    case "RunStarted":
      return `started with ${brief(event.payload)}${event.startAt === undefined ? "" : `, to begin at ${utc(event.startAt)}`}`
    case "ActivityScheduled":
      return `scheduled ${event.compensation ? "as compensation " : ""}on "${event.taskList}" with ${brief(event.payload)}`
    case "AttemptFailed":
    case "ActivityFailed":
      return describeFailure(event.attempt)
    case "AttemptHandedOver":
      if (event.unreadable !== undefined) return `attempt ${event.attempt.number} was handed over. ${event.unreadable}`
      if (event.attempt.suspects === undefined)
        return `attempt ${event.attempt.number} was handed over ${timing(event.attempt)}`
      return `attempt ${event.attempt.number} lost its worker ${timing(event.attempt)}, and ${event.quarantined ? "waits for an operator" : "runs again at no cost"}`
    case "ActivitySucceeded":
      return `attempt ${event.attempt.number} succeeded ${timing(event.attempt)}`
    case "BackoffSkipped":
      return "is retried now"
    case "ActivityCancelled":
    case "TimerCancelled":
      return "cancelled"
    case "ActivityReopened":
    case "ChildReopened":
      return "reopened by a resume"
    case "TimerStarted":
      return `set for ${formatMillis(event.fireAt - event.at)}`
    case "TimerFired":
      return "fired"
    case "ChildRequested":
      return `starts as ${event.compensation ? "compensating " : ""}child "${event.id}" with ${brief(event.payload)}`
    case "ChildRefused":
      return `could not start: ${event.reason._tag}`
    case "ChildEnded":
      return describeOutcome(id, event.outcome)
    case "SignalSent":
      return event.refusal ? `could not be sent: ${event.refusal._tag}` : `sent to "${id}"`
    case "SignalReceived":
      return `received ${describeSignal(event)} with ${brief(event.value)}`
    case "SignalsAwaited":
      if (event.abandoned) return notTaken(event.abandoned[0]!).evidence
      return awaitedIn(event).length === 0
        ? undefined
        : `waits for ${awaitedIn(event).map(describeSignal).join(" or ").replaceAll(" or signal ", " or ")}`
    case "RequestAnswered":
      if (event.withdrawn) return `dropped ${describeSignal(event)}, whose caller was told that the run had ended`
      return `${event.refused ? "refused" : "answered"} ${describeSignal(event)}`
    case "Patched":
      if (event.name.startsWith(secretPrefix) || event.name.startsWith(fetchPrefix)) return undefined
      if (event.name.startsWith(longPrefix)) return "was told that it should continue as new"
      if (event.name.startsWith(refusedPrefix)) return `${event.name}, because storing would have changed it`
      return event.name.startsWith(droppedPrefix)
        ? `${event.name}, which did not fit its Schema`
        : `passed the version marker "${event.name}"`
    case "CancelRequested":
      if (event.timedOut) return "has reached its timeout, and is being cancelled"
      return `is being cancelled${event.note ? `: ${event.note}` : ""}`
    case "Resumed":
      return "resumed after its failure"
    case "ContinuedAsNew":
      return `continued as new with ${brief(event.payload)}`
    case "RunEnded":
      return (
        describeOutcome(id, event.outcome) + (event.outcome.unread ? ` (${describeUnread(event.outcome.unread)})` : "")
      )
    case "ActivityCancelRequested":
    case "ChildStarted":
    case "ChildCancelRequested":
    case "SignalRequested":
      return undefined
    default:
      event satisfies never
  }
}

/** One event in words: when it happened, to which step or run, and what it was. */
export interface Line {
  readonly at: number
  readonly who: string
  readonly what: string
  /** The other run that the step is about, if any. */
  readonly run?: string
}

/** Makes a function that describes a run's events, which it must be given in order. Some events give no line. */
export const narrator = (run: Pick<RunDescription, "id" | "workflow">): ((event: Event) => Array<Line>) => {
  const subjects = new Map<number, readonly [name: string, id: string]>([[0, [run.workflow, run.id]]])
  // A task that no worker can read is tried hundreds of times a day. Its reason is given once, until it changes.
  const unreadable = new Map<number, string>()
  return (event) => {
    if ("step" in event && event._tag !== "BackoffSkipped") {
      const reason = event._tag === "AttemptHandedOver" ? event.unreadable : undefined
      if (reason !== undefined && reason === unreadable.get(event.step)) return []
      if (reason === undefined) unreadable.delete(event.step)
      else unreadable.set(event.step, reason)
    }
    if (event._tag === "ActivityScheduled") subjects.set(event.step, [event.activity, ""])
    if (event._tag === "TimerStarted") subjects.set(event.step, ["timer", ""])
    if (event._tag === "ChildRequested") subjects.set(event.step, [event.workflow, event.id])
    if (event._tag === "SignalRequested") subjects.set(event.step, [event.signal, event.to])
    const [who = "", id = ""] = subjects.get("step" in event ? event.step : 0) ?? []
    const words = describeEvent(event, id)
    return words === undefined
      ? []
      : [{ at: event.at, who: oneLine(who, 60), what: oneLine(words), ...(id !== "" && id !== run.id && { run: id }) }]
  }
}

const describePending = (activity: PendingActivity, now: number): string => {
  const {
    attempt,
    checkpoint,
    dueAt,
    lastHeartbeatAt,
    startedAt = now,
    state,
    taskList,
    worker = "a worker"
  } = activity
  const subject = `attempt ${attempt} of ${activity.activity}`
  const last = activity.attempts.at(-1)
  const after = last === undefined ? "" : `, after ${factsOf(last.cause).code}`
  const transfer = transferOf(checkpoint)?.words
  if (dueAt === never) return `${subject}, waits for an operator`
  if (state === "backoff")
    return `${subject}, due in ${formatMillis(Math.max(0, dueAt - now))}${after}${transfer ? `, ${transfer}` : ""}`
  if (state === "queued") return `${subject}, queued on "${taskList}" for ${formatMillis(Math.max(0, now - dueAt))}`
  const beat =
    lastHeartbeatAt === undefined ? "" : `, last heartbeat ${formatMillis(Math.max(0, now - lastHeartbeatAt))} ago`
  const progress = checkpoint === undefined ? "" : `, ${transfer ?? `checkpoint ${brief(checkpoint)}`}`
  return `${subject}, running on ${worker} for ${formatMillis(Math.max(0, now - startedAt))}${beat}${progress}`
}

/** One thing that a run is waiting for, with the child or the checkpoint that its words are about. */
export interface Wait {
  readonly words: string
  readonly run?: string
  readonly checkpoint?: unknown
}

const describeReported = ({ activity, attempt, result }: ReportedAttempt): string =>
  `its body to take note that attempt ${attempt} of ${activity} has ${result === "cancelled" ? "been interrupted" : result}`

const lineAwaited = ({ inOrder }: RunDescription): Array<Wait> => {
  if (inOrder?.behind === undefined) return []
  const { ahead, holds, id, status } = inOrder.behind
  const first = holds ? `${status}, and holds the line` : status
  return [{ words: `its turn, at place ${ahead + 1} in the line behind "${id}" (${first})`, run: id }]
}

const startsAwaited = ({ debounce: { dueAt = 0, follows } = {} }: RunDescription, now: number): Array<Wait> => [
  ...(follows === undefined ? [] : [{ words: `the end of "${follows}", which it follows`, run: follows }]),
  ...(dueAt > now ? [{ words: `its starts to pause, due in ${formatMillis(dueAt - now)}` }] : [])
]

/** What a run is waiting for. */
export const waitingFor = (run: RunDescription, now: number): Array<Wait> =>
  [
    ...lineAwaited(run),
    ...startsAwaited(run, now),
    ...run.activities.map((activity) => ({ words: describePending(activity, now), checkpoint: activity.checkpoint })),
    ...(run.reported ?? []).map((attempt) => ({ words: describeReported(attempt) })),
    ...run.children.map(({ id, workflow }) => ({ words: `child "${id}" of ${workflow}`, run: id })),
    ...run.awaitedSignals.map((signal) => ({ words: `signal ${signal}` })),
    ...(run.awaitedUpdates ?? []).map((update) => ({ words: `request ${update}` })),
    ...run.timers.map(({ fireAt }) => ({ words: `a timer at ${utc(fireAt)}` }))
  ].map((wait) => ({ ...wait, words: oneLine(wait.words, 2100) }))

/** The signals that a run waits for, as a sentence. */
export const signalsAwaited = (signals: ReadonlyArray<string>): string =>
  `It waits for ${signals.length === 0 ? "no signal" : quoted(signals)} now.`

/** A run's workflow, or a job's activity. */
export const nameOfRun = ({ id, job, workflow }: RunOf & { readonly id?: string }): string => {
  if (job) return `${workflow} (job)`
  return workflow === watchWorkflow && id?.startsWith(memoryIdOf("")) ? `${workflow} (memory only)` : workflow
}

/** A run's priority, fairness key and `inOrder` key as the end of a sentence, if it has any. */
export const precedenceOf = ({
  fairness,
  inOrder,
  priority
}: PrecedenceOptions & Pick<RunDescription, "inOrder">): string =>
  (priority === undefined ? "" : `, priority ${priority}`) +
  (fairness === undefined ? "" : `, fairness "${fairness}"`) +
  (inOrder === undefined ? "" : `, in order of "${inOrder.key}"`)

/** A run's latest failure, for a cell of a table. */
export const lastFailureOf = ({ lastFailure, ownCode = "" }: RunSummary): string =>
  lastFailure === undefined ? ownCode : `${lastFailure.activity}: ${lastFailure.code}`
