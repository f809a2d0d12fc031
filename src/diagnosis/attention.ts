// What needs attention across all runs, beside their failures.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import { counted } from "../internal/text.ts"
import { pauseOver, queueFacts } from "../runtime/contract/description.ts"
import { covers, type PauseTarget } from "../runtime/contract/pauses.ts"
import type { Engine } from "../runtime/contract/service.ts"
import { anyHandler, type RunSummary, type TaskListDescription } from "../runtime/contract/views.ts"
import { scheduleOf, schedulePrefix } from "../runtime/model/ownRuns.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"
import { overdueAfter } from "../runtime/schedules/describe.ts"
import { tickFailed } from "../runtime/schedules/ticker.ts"

/**
 * The part of a task list's backlog for which no worker has the handler, and its size. Paused work needs no handler.
 */
export const unservedOn = (list: TaskListDescription): { waiting: TaskListDescription["waiting"]; size: number } => {
  const waiting = list.waiting.filter(
    (each) => !pauseOver(list, each) && queueFacts(list, [], each.kind, each.name).capable === 0
  )
  return { waiting, size: sumAll(waiting.map(({ size }) => size)) }
}

/**
 * What a pause holds back, as a sentence. Any name can be paused, so the sentence points out a name that no worker and
 * no work has.
 */
export const effectOfPause = (list: TaskListDescription, pause: PauseTarget): string => {
  const held = list.waiting.filter(({ kind, name }) => kind === "activity" && covers(pause, list.name, name))
  if (held.length > 0) return `It holds back ${counted(sumAll(held.map(({ size }) => size)), "attempt")}.`
  // An engine that does not know its workers' handlers has no backlog for each activity either.
  if (list.workers.some(({ activities }) => activities.includes(anyHandler)))
    return "This engine does not count the attempts that it holds back."
  const isKnown =
    pause.activity === undefined
      ? list.workers.length + list.backlog > 0
      : queueFacts(list, [], "activity", pause.activity).capable > 0
  return isKnown ? "No attempt waits yet." : "No worker or work has that name. Is it misspelt?"
}

/** The most runs that are counted by listing them. */
export const mostCounted = 10_000

/** The parked runs, or `undefined` on an engine that cannot list them. */
export const parkedRuns: Effect.Effect<ReadonlyArray<RunSummary> | undefined, StoreError, Engine> = Effect.catchIf(
  Runs.list({ status: "parked", limit: mostCounted }),
  ({ permanent }) => permanent === true,
  () => Effect.undefined
)

/**
 * The names of the schedules that may be overdue: the schedules in an old backlog, and the parked or failing schedules.
 */
export const doubtfulSchedules = (
  lists: ReadonlyArray<TaskListDescription>,
  parked: ReadonlyArray<RunSummary>
): Effect.Effect<Array<string>, StoreError, Engine> => {
  const late = lists.flatMap(({ name, oldestAge = 0 }) => (oldestAge >= overdueAfter ? { waitingOn: name } : []))
  const found = Effect.forEach([...late, { code: tickFailed }], (filter) =>
    Runs.list({ ...filter, idPrefix: schedulePrefix, limit: mostCounted })
  )
  return Effect.map(found, (pages) => {
    const active = [...pages.flat(), ...parked].filter(({ endedAt }) => endedAt === undefined)
    return [...new Set(active.flatMap((run) => scheduleOf(run) ?? []))]
  })
}
