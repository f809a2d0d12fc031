// A schedule whose ticks start no runs, or start them ever later, looks like any run that sleeps.
import * as Effect from "effect/Effect"
import { counted } from "../internal/text.ts"
import { Engine } from "../runtime/contract/service.ts"
import type { SkippedTicks } from "../runtime/cron/skips.ts"
import type { Finding } from "../runtime/findings/Finding.ts"
import { scheduleOf, schedulePrefix } from "../runtime/model/ownRuns.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import { describeSchedule, type Description, listOwnRuns } from "../runtime/schedules/describe.ts"
import { utc } from "./narrate.ts"

/** Why ticks were skipped, in words. */
export const skipReasons: Readonly<Record<SkippedTicks["reason"], string>> = {
  missed: "over a minute late",
  overlap: "an earlier run had not ended",
  paused: "paused",
  idTaken: "another run had the id"
}

const skipFixes: Readonly<Record<SkippedTicks["reason"], string>> = {
  missed: 'Keep a worker with a free slot running on its task list, or set missed to "all".',
  overlap:
    'End or mend a run that is stuck. If its runs are only slow, tick less often, or set overlap to "wait" or "allow".',
  paused: "Unpause it.",
  idTaken: "Give your own runs other ids, or the schedule another name."
}

/** Whether a second tick has come while the first still waits for an earlier run. */
export const isBehind = ({ pending, waitsFor }: Description): boolean => waitsFor !== undefined && pending.ticks > 1

const ofSkipping = ({ keepsSkipping, lastRun, name, skipped }: Description): Array<Finding> => {
  const last = skipped.latest.findLast(({ reason }) => reason !== "paused")
  if (!keepsSkipping || last === undefined) return []
  const going = lastRun && lastRun.endedAt === undefined ? lastRun : undefined
  const evidence =
    `Schedule "${name}" keeps skipping ticks, ${skipped.count} in all. The latest was at ${utc(last.to)}: ` +
    `${skipReasons[last.reason]}.${going ? ` Its run "${going.id}" is ${going.status}.` : ""}`
  const fix = `${skipFixes[last.reason]} A backfill starts the ticks that were skipped.`
  return [{ cause: "SCHEDULE_SKIPPING", evidence, fix, runs: going ? [going.id] : [schedulePrefix + name] }]
}

const ofBehind = (schedule: Description): Array<Finding> => {
  const { name, nextTickAt, pending, waitsFor = "" } = schedule
  if (!isBehind(schedule)) return []
  const evidence = `Schedule "${name}" has ${counted(pending.ticks, "tick")} waiting for "${waitsFor}", the first since ${utc(nextTickAt)}.`
  const fix =
    'End or mend that run if it is stuck. If its runs are only slow, tick less often, or set overlap to "allow".'
  return [{ cause: "SCHEDULE_BEHIND", evidence, fix, runs: [waitsFor] }]
}

/** The findings about a schedule. */
export const ofSchedule = (schedule: Description): Array<Finding> => [...ofSkipping(schedule), ...ofBehind(schedule)]

/** Each schedule has to be read to tell how it does, so only so many are. */
export const mostSchedules = 50

/** The names of the newest schedules, on one task list or on any. */
export const newestSchedules = (taskList?: string): Effect.Effect<Array<string>, StoreError, Engine> =>
  Effect.map(listOwnRuns({ taskList, limit: mostSchedules }), (runs) => runs.flatMap((run) => scheduleOf(run) ?? []))

/** The names of the schedules among workers' handlers, which thousands that are created at run time must not hide. */
export const deployedSchedules: Effect.Effect<Array<string>, StoreError, Engine> = Effect.map(
  Engine.use((engine) => engine.workflows),
  (workflows) => workflows.flatMap((workflow) => scheduleOf({ workflow, id: workflow }) ?? [])
)

/** The first of some schedules, without those that cannot be read. */
export const someSchedules = (names: ReadonlyArray<string>): Effect.Effect<Array<Description>, never, Engine> =>
  Effect.map(
    Effect.forEach(
      names.slice(0, mostSchedules),
      (name) => Effect.orElseSucceed(describeSchedule(name), () => undefined),
      { concurrency: 10 }
    ),
    (found) => found.flatMap((each) => (each === undefined || "encrypted" in each ? [] : each))
  )
