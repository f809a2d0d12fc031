// `pulse schedules` and its verbs.
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import { inZone, utc } from "../diagnosis/narrate.ts"
import { skipReasons } from "../diagnosis/schedules.ts"
import { counted, oneLine } from "../internal/text.ts"
import { runOptionsOf } from "../runtime/contract/options.ts"
import { useStarter } from "../runtime/contract/service.ts"
import { CronPlan, describeTicks } from "../runtime/cron/plan.ts"
import { allSchedules, describeSchedule, sizeOfPending, startsInPause } from "../runtime/schedules/describe.ts"
import * as Schedules from "../runtime/schedules/Schedules.ts"
import { definitionFlags, publishedRequest } from "./definitions.ts"
import { table } from "./format.ts"
import { duration, json, localTime, name, optional, runOptions, text, toggle } from "./inputs.ts"
import { printResult, withEngine, withReader } from "./root.ts"

const schedule = Argument.String("name").pipe(Argument.withDescription("The name of the schedule"))

const create = Command.make(
  "create",
  {
    name: schedule,
    workflow: name("workflow"),
    payload: json("payload"),
    ...definitionFlags,
    cron: text("cron", 'When it ticks, such as "30 2 * * *" or @daily'),
    every: optional(duration("every", "In place of --cron, an interval such as 90m")),
    from: text("from", "No tick is earlier, such as 2026-03-02T09:00 in its time zone"),
    until: text("until", "No tick is later; a date includes that day"),
    timeZone: text("time-zone", "An IANA name such as Europe/Berlin; UTC by default"),
    overlap: optional(
      Flag.Literals("overlap", CronPlan.fields.overlap.literals).pipe(
        Flag.withDescription("If an earlier run has not ended")
      )
    ),
    missed: optional(
      Flag.Literals("missed", CronPlan.fields.missed.literals).pipe(
        Flag.withDescription("For ticks that are over a minute late")
      )
    ),
    ...runOptions
  },
  Effect.fnUntraced(function* ({ job, limitKey, name, payload, unchecked, workflow, ...options }) {
    const request = yield* publishedRequest({ workflow, payload, job, limitKey, unchecked }, runOptionsOf(options))
    const start = () =>
      useStarter((starter) => Effect.map(starter.start(request), ({ id }) => ({ id, result: Effect.never })))
    yield* Schedules.create<void>(name, { ...options, workflow: { name: workflow, start } })
    yield* printResult({ name }, ["Stored."])
  }, withEngine)
).pipe(Command.withDescription("Create a schedule, or change one that was created so"))

const pause = Command.make(
  "pause",
  { name: schedule },
  Effect.fnUntraced(function* ({ name }) {
    const found = yield* Effect.andThen(Schedules.pause(name), describeSchedule(name))
    const stillToStart = found && "pending" in found ? startsInPause(found) : 0
    const rest = ` ${counted(stillToStart, "run")} will still start, unless "pulse schedules skip" follows.`
    yield* printResult({ name, paused: true, stillToStart }, [`Paused.${stillToStart > 0 ? rest : ""}`])
  }, withEngine)
).pipe(Command.withDescription("Stop its ticks, and hold its backfills"))

const unpause = Command.make("unpause", { name: schedule }, ({ name }) =>
  withEngine(Effect.andThen(Schedules.unpause(name), printResult({ name, paused: false }, ["Unpaused."])))
).pipe(Command.withDescription("Go on with its next tick"))

const skip = Command.make(
  "skip",
  { name: schedule, to: optional(localTime("to", "Only those up to this time, or this long ago")) },
  Effect.fnUntraced(function* ({ name, to }) {
    const skipped = yield* Schedules.skipPending(name, { to })
    const size = sizeOfPending(skipped)
    yield* printResult(
      { name, skipped },
      [size > 0 ? `Skipped ${counted(size, "run")}.` : "Nothing was pending."],
      size > 0
    )
  }, withEngine)
).pipe(Command.withDescription("Skip the ticks, backfills and triggers that it has still to start"))

const trigger = Command.make("trigger", { name: schedule }, ({ name }) =>
  withEngine(Effect.flatMap(Schedules.trigger(name), (id) => printResult({ name, id }, [id])))
).pipe(Command.withDescription("Start one of its runs now, and print that run's id"))

const backfill = Command.make(
  "backfill",
  {
    name: schedule,
    from: localTime("from", "The first time, or this long ago"),
    to: localTime("to", "The last time, or this long ago; a date includes that day"),
    force: toggle("force", "Start every tick whose run is not in the store, also if that run has been purged")
  },
  Effect.fnUntraced(function* ({ name, ...range }) {
    const ids = yield* Schedules.backfill(name, range)
    yield* printResult({ name, ids }, ids.length === 0 ? ["It has no skipped tick in that time."] : ids, ids.length > 0)
  }, withEngine)
).pipe(Command.withDescription("Start the runs of skipped ticks, and print their ids"))

const remove = Command.make(
  "remove",
  { name: schedule },
  Effect.fnUntraced(function* ({ name }) {
    const removed = yield* Schedules.remove(name)
    yield* printResult({ name, removed }, [removed ? "Removed." : "It had been removed already."], removed)
  }, withEngine)
).pipe(Command.withDescription("End a schedule, until it is created again or a worker that has it starts"))

const nextTick = (schedule: Schedules.Description): string => {
  const { behind, failure, finished, movesTo, nextTickAt, overdue, paused, timeZone } = schedule
  if (schedule.stopped) return "stopped"
  const notes = [overdue && " (overdue)", behind && " (behind)", (failure ?? movesTo) && " (failing)"]
    .filter(Boolean)
    .join("")
  return (paused ? "paused" : finished ? "finished" : inZone(nextTickAt, timeZone)) + notes
}

const stillToStart = ({ held, pending: { backfill, ticks, triggered } }: Schedules.Description): string =>
  [
    ticks > 0 && counted(ticks, "tick"),
    triggered.length > 0 && `${triggered.length} triggered`,
    backfill > 0 && `${backfill} to backfill${held ? ` (${held} held)` : ""}`
  ]
    .filter(Boolean)
    .join(", ") || "-"

const skippedTicks = ({ keepsSkipping, skipped: { count, latest } }: Schedules.Description): string => {
  const last = latest.at(-1)
  if (last === undefined) return "0"
  return `${count} (${keepsSkipping ? "keeps skipping; " : ""}last at ${utc(last.to)}: ${skipReasons[last.reason]})`
}

/** Lists the schedules, unless a verb follows. */
export const schedules = Command.make(
  "schedules",
  {},
  Effect.fnUntraced(function* () {
    const all = yield* allSchedules
    const rows = all.map((each) =>
      "unreadable" in each
        ? [each.name, "-", "-", "-", "unreadable", "-", "-", "-"]
        : [
            each.name,
            each.workflow,
            describeTicks(each),
            each.timeZone,
            nextTick(each),
            stillToStart(each),
            each.lastRun ? `${each.lastRun.id} (${each.lastRun.status})` : "-",
            skippedTicks(each)
          ]
    )
    const head = ["NAME", "WORKFLOW", "TICKS", "TIME ZONE", "NEXT", "TO START", "LAST RUN", "SKIPPED"]
    const reasons = new Set(all.flatMap((each) => ("unreadable" in each ? oneLine(each.unreadable) : [])))
    yield* printResult(all, all.length === 0 ? ["No schedules."] : [...table([head, ...rows]), ...reasons])
  }, withReader)
).pipe(
  Command.withDescription("List the schedules"),
  Command.withSubcommands([create, pause, unpause, skip, trigger, backfill, remove])
)
