// A schedule whose ticks start no runs, or start them ever later, looks like any run that sleeps.
import * as Effect from "effect/Effect"
import { counted } from "../internal/text.ts"
import type { Unreadable } from "../runtime/contract/ownRuns.ts"
import { Engine } from "../runtime/contract/service.ts"
import { isMishap, type SkippedTicks } from "../runtime/cron/skips.ts"
import { troubled } from "../runtime/cron/trouble.ts"
import type { Finding } from "../runtime/findings/Finding.ts"
import { scheduleOf, schedulePrefix } from "../runtime/model/ownRuns.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import { describeSchedule, type Description, listOwnRuns, haltedSchedules } from "../runtime/schedules/describe.ts"
import { mostCounted } from "./attention.ts"
import { utc } from "./narrate.ts"

/** Why ticks were skipped, in words. */
export const skipReasons: Readonly<Record<SkippedTicks["reason"], string>> = {
  missed: "over a minute late",
  overlap: "an earlier run had not ended",
  paused: "paused",
  idTaken: "another run had the id",
  byHand: "skipped by an operator"
}

const skipFixes: Readonly<Record<SkippedTicks["reason"], string>> = {
  missed: 'Keep a worker with a free slot running on its task list, or set missed to "all".',
  overlap:
    'End or mend a run that is stuck. If its runs are only slow, tick less often, or set overlap to "wait" or "allow".',
  paused: "Unpause it.",
  idTaken: "Give your own runs other ids, or the schedule another name.",
  byHand: "Backfill them."
}

const ofSkipping = ({ keepsSkipping, lastRun, name, skipped }: Description): Array<Finding> => {
  const last = skipped.latest.findLast(isMishap)
  if (!keepsSkipping || last === undefined) return []
  const going = lastRun && lastRun.endedAt === undefined ? lastRun : undefined
  const evidence =
    `Schedule "${name}" keeps skipping ticks, ${skipped.count} in all. The latest was at ${utc(last.to)}: ` +
    `${skipReasons[last.reason]}.${going ? ` Its run "${going.id}" is ${going.status}.` : ""}`
  const fix = `${skipFixes[last.reason]} A backfill starts the ticks that were skipped.`
  return [{ cause: "SCHEDULE_SKIPPING", evidence, fix, runs: going ? [going.id] : [schedulePrefix + name] }]
}

const ofBehind = ({ behind, name, nextTickAt, pending, waitsFor = "" }: Description): Array<Finding> => {
  if (!behind) return []
  const evidence =
    pending.ticks > 0
      ? `Schedule "${name}" has ${counted(pending.ticks, "tick")} waiting for "${waitsFor}", the first since ${utc(nextTickAt)}.`
      : `Schedule "${name}" has ${counted(pending.backfill, "tick")} of a backfill waiting for "${waitsFor}".`
  const fix =
    'End or mend that run if it is stuck. If its runs are only slow, tick less often, or set overlap to "allow".'
  return [{ cause: "SCHEDULE_BEHIND", evidence, fix, runs: [waitsFor] }]
}

const failing = (name: string, problem: string, fix: string): Finding => ({
  cause: "SCHEDULE_FAILING",
  evidence: `Schedule "${name}" ${problem}`,
  fix,
  runs: [schedulePrefix + name]
})

const ofFailing = ({ failure, movesTo, name, stopped }: Description): Array<Finding> => {
  if (stopped)
    return [
      failing(
        name,
        "starts nothing, because the run behind it has failed.",
        "Create it again, start a worker that has it, or run pulse schedules unpause."
      )
    ]
  if (movesTo !== undefined)
    return [
      failing(
        name,
        `starts nothing, because its move to task list "${movesTo}" was interrupted.`,
        "Start a worker that has it, or create it again."
      )
    ]
  if (failure === undefined) return []
  const upTo = new Date(failure.tick).toISOString()
  // A name that a shell would read differently is left for the operator to quote.
  const word = /^\w[\w.:@-]*$/.test(name) ? name : "NAME"
  const fix = `Mend its payload, and it goes on within a minute. Or skip that run: pulse schedules skip ${word} --to ${upTo}`
  return [failing(name, `cannot start "${failure.id}". ${failure.message}`, fix)]
}

/** The findings about a schedule. An encrypted schedule is known to be in trouble by its label. */
const ofSchedule = (schedule: Description | Unreadable): Array<Finding> =>
  "unreadable" in schedule
    ? [
        failing(
          schedule.name,
          "skips ticks, is behind or cannot start a run.",
          `To see which, give its key. ${schedule.unreadable}`
        )
      ]
    : [...ofFailing(schedule), ...ofSkipping(schedule), ...ofBehind(schedule)]

/** Some schedules, without those that cannot be read. */
export const readSchedules = (names: Iterable<string>): Effect.Effect<Array<Description | Unreadable>, never, Engine> =>
  Effect.map(
    Effect.forEach(names, (name) => Effect.orElseSucceed(describeSchedule(name), () => undefined), { concurrency: 10 }),
    (found) => found.flatMap((each) => each ?? [])
  )

/**
 * The findings about the schedules on one task list, or with one name, or about all. Each finding has its schedule's
 * name.
 */
export const ofSchedules = Effect.fnUntraced(function* (
  only: { readonly taskList?: string; readonly name?: string } = {}
): Effect.fn.Return<Array<readonly [string, Finding]>, StoreError, Engine> {
  const [{ name, taskList }, { labelsNeedSetup }] = [only, yield* Engine]
  // On an engine where schedules have no labels, each schedule has to be read.
  const runs = yield* listOwnRuns({ taskList, limit: mostCounted, ...(!labelsNeedSetup && { labels: troubled }) })
  const listed = new Set(runs.flatMap((run) => scheduleOf(run) ?? []))
  const found = yield* readSchedules(
    name === undefined ? new Set([...listed, ...(yield* haltedSchedules(taskList))]) : [name]
  )
  return found
    .filter((schedule) => !("unreadable" in schedule) || (!labelsNeedSetup && listed.has(schedule.name)))
    .flatMap((schedule) => ofSchedule(schedule).map((finding) => [schedule.name, finding] as const))
})
