// Converts a run's decisions into tasks and writes, with the deadlines after which other workers take over.
import * as Effect from "effect/Effect"
import type { Mutable } from "effect/Types"
import { oneLine, storable } from "../../../internal/text.ts"
import { heartbeatThrottle, interruptGrace, nextDeadline } from "../../../policy/timeouts.ts"
import type { Advance } from "../../decider/Advance.ts"
import { type OpenActivity, parkedRetry, type Steps } from "../../decider/Steps.ts"
import { timeoutsInQueue, whyUnreadable } from "../../decider/unreadable.ts"
import { activityKills } from "../../findings/poison.ts"
import { limitName } from "../../model/limit.ts"
import type { Message, Report, TaskSpec } from "../../model/messages.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { startDeadline } from "../../supervisor/deadlines.ts"
import { submitPersistently } from "../client/calls.ts"
import type { Services } from "../client/services.ts"
import { limitOfSuspects, rankOf } from "../store/queues.ts"
import type { Claim, RunRow, TaskLimit, TaskRow } from "../store/Store.ts"
import type { AdvanceRun, EndTask, Write } from "../store/writes.ts"
import { entriesOf, releasedBy } from "../store/entries.ts"

/** A stored time, where `null` is never. */
export const orNever = (time: number): number | null => (time === Infinity ? null : time)

/**
 * When other workers may end a running attempt. The attempt's own worker fires its timeouts, so this deadline is later:
 * it allows for heartbeats that are not stored yet, and for the time that an interrupted attempt has to stop.
 */
export const storedDeadline = (spec: TaskSpec, startedAt: number, lastBeatAt: number): number =>
  nextDeadline(spec.timeouts, startedAt, lastBeatAt + heartbeatThrottle(spec.timeouts), spec.closeAt ?? Infinity).at +
  interruptGrace

/** What a task needs to know of its run. */
export type RunOfRow = Pick<RunRow, "key" | "deadline">

/**
 * A run as its tasks see it. A cancelled run has no deadline here, because its timeout must not stop its compensations.
 */
export const forTasks = (run: RunRow, { cancelRequested }: Steps): RunOfRow =>
  cancelRequested ? { key: run.key, deadline: null } : run

/** The time until which a call's next attempt may wait for a worker. */
const queueDeadline = (run: RunOfRow, open: OpenActivity): number | null =>
  orNever(Math.min(startDeadline({ ...open, timeouts: timeoutsInQueue(open) }), run.deadline ?? Infinity))

/**
 * A call's limit. Suspects go on trial in small groups, counted by the call's own limit or else by `limitOfSuspects`.
 */
export const limitOf = ({ scheduled: { limit }, suspicion }: OpenActivity): TaskLimit | null => {
  const suspects = orNever(suspicion?.groupSize ?? Infinity)
  if (limit === undefined) return suspects === null ? null : { ...limitOfSuspects, suspects }
  const { concurrency = null, ratePerSecond = Infinity } = limit
  return { name: limitName(limit), concurrency, spacing: 1000 / ratePerSecond, suspects }
}

/** The task for an activity's next attempt. With a `claim` it is stored as started. */
export const toTask = (
  run: RunOfRow,
  open: OpenActivity,
  spec: TaskSpec,
  claim: Claim | null,
  now: number
): TaskRow => {
  const { dueAt, scheduled } = open
  const [{ pin }, { fairness, priority }] = [scheduled, rankOf(scheduled)]
  return {
    run: run.key,
    id: open.task,
    taskList: scheduled.taskList,
    activity: scheduled.activity,
    dueAt,
    deadline: claim === null ? queueDeadline(run, open) : orNever(storedDeadline(spec, now, now)),
    deadlineAfterClaim: orNever(storedDeadline(spec, dueAt, dueAt) - dueAt),
    startWithin: orNever(timeoutsInQueue(open).scheduleToStart ?? Infinity),
    claim,
    startedAt: claim === null ? null : now,
    cancelled: false,
    limit: limitOf(open),
    pin: typeof pin === "string" ? pin : claim === null ? (open.heir ?? null) : null,
    priority,
    fairness,
    spec: JSON.stringify(spec),
    progress: null
  }
}

/** The write that ends a task and tells its run. */
const endTask = (task: TaskRow, report: Report, seen: EndTask["seen"]): EndTask => ({
  _tag: "EndTask",
  key: task.run,
  id: task.id,
  token: task.claim?.token ?? null,
  seen,
  hasLimit: task.limit !== null,
  at: report.at,
  message: JSON.stringify(report)
})

/** The end of a task that cannot be read from the store. The run makes a new task from its history. */
export const unreadableTask = (problem: string): Report["end"] => ({ _tag: "Interrupted", unreadable: problem })

/** The end of a task whose data the store can never accept. */
export const unstorable = (what: "checkpoint" | "outcome" | "feed values", { message }: StoreError): Report["end"] => ({
  _tag: "Failed",
  cause: {
    _tag: "Failed",
    category: "VALIDATION",
    code: "UNSTORABLE",
    message: `The store can never take its ${what}. ${oneLine(message)}`
  }
})

/** Makes a write that nobody waits for. If the write can never succeed, it is logged and the result is `false`. */
export const storeOrLog = (
  write: Extract<Write, { readonly key: string }>,
  onAccepted: Effect.Effect<void> = Effect.void
): Effect.Effect<boolean, never, Services> =>
  Effect.matchEffect(submitPersistently(write), {
    onSuccess: (isAccepted) => Effect.as(isAccepted ? onAccepted : Effect.void, true),
    onFailure: ({ message }) =>
      Effect.as(Effect.logError(`The store can never take a write to the run with key ${write.key}. ${message}`), false)
  })

/** `storeOrLog` for a report. If the store can never accept the report, the run gets a failure that says why. */
export const storeReport = (
  task: TaskRow,
  report: Report,
  seen: EndTask["seen"] = null
): Effect.Effect<boolean, never, Services> =>
  Effect.catch(Effect.as(submitPersistently(endTask(task, report, seen)), true), (error) => {
    const { checkpoint: _, ...rest } = report
    return storeOrLog(endTask(task, { ...rest, end: unstorable("outcome", error) }, seen))
  })

/** The reason to park a run whose body could go on: a quarantined call or an unreadable task. */
const blockedBy = (steps: Steps): string | null => {
  const { quarantined } = steps
  if (quarantined.size === 0) return whyUnreadable(steps) ?? null
  const [open] = quarantined
  return activityKills(open!.scheduled.activity, open!.suspicion!.losses)
}

/** Puts what a run has decided into a write, apart from its new tasks and its ending. */
export const recordAdvance = (
  write: Mutable<AdvanceRun>,
  run: RunRow,
  steps: Steps,
  advance: Advance,
  takeoverAfter: number
): void => {
  const { cancelChildren, continued, hastenTasks, outcome } = advance
  const { at } = write
  // No task or message stands for this work, so `wakeAt` has to bring the run back if its worker dies.
  const hasPendingWork = advance.isPartial || continued !== undefined || steps.outbound.size > 0
  // A run with an unreadable task is woken now and then, so that a newer worker can take it over and retry the task.
  const lookAgainAt = hasPendingWork ? at + takeoverAfter : steps.unreadable.size > 0 ? at + parkedRetry : Infinity
  write.wakeAt = orNever(Math.min(steps.timers.first?.at ?? Infinity, lookAgainAt))
  write.events = advance.events
  write.cancelTasks = advance.cancelTasks
  const entries = entriesOf(advance, at)
  if (entries !== undefined) write.entries = entries
  const released = releasedBy(run.id, advance, steps.signalKeys)
  if (released !== undefined) write.released = released
  write.forget = continued !== undefined
  if (hastenTasks.length > 0) {
    write.hastenTasks = hastenTasks.flatMap((id) => {
      const open = steps.byTask.get(id)
      return open === undefined ? [] : { id, deadline: queueDeadline(forTasks(run, steps), open) }
    })
  }
  if (cancelChildren.length > 0) {
    const message = JSON.stringify({ _tag: "Cancel", at, note: "its parent no longer waits for it." } satisfies Message)
    write.outbox = cancelChildren.map((child) => ({ key: child.key!, message, isCancel: true }))
  }
  // The reason for parking is the one stored text that is neither a name nor JSON, and it may quote data.
  const reason = outcome === undefined ? blockedBy(steps) : null
  write.parked = reason && storable(reason)
}
