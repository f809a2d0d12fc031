// The actions on a schedule.
import * as Effect from "effect/Effect"
import { counted } from "../internal/text.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { schedulePrefix } from "../runtime/model/ownRuns.ts"
import { WorkflowError } from "../runtime/model/WorkflowError.ts"
import * as Schedules from "../runtime/schedules/Schedules.ts"
import { describeSchedule, sizeOfPending, startsInPause } from "../runtime/schedules/describe.ts"
import { triggeredId } from "../runtime/schedules/ids.ts"
import { give } from "../runtime/schedules/steering.ts"
import type { Action } from "./action.ts"
import type { Read, Reading } from "./layout.ts"
import { address } from "./links.ts"
import { section } from "./parts.ts"
import type { Report } from "./report.ts"
import { schedulesTable } from "./schedules.ts"

const find = Effect.fnUntraced(function* (name: string) {
  const found = yield* describeSchedule(name)
  if (found && !("unreadable" in found)) return found
  return yield* new WorkflowError({
    id: schedulePrefix + name,
    reason: found ? { _tag: "Invalid", message: found.unreadable } : { _tag: "NotFound" }
  })
})

const toAction = (
  verb: string,
  effect: (schedule: Schedules.Description, now: number) => string,
  perform: (name: string, shownAt: number) => Read<Report>
): Action => ({
  back: () => address("schedules"),
  preview: Effect.fnUntraced(function* (query) {
    const [schedule, at] = [yield* find(query.get("name") ?? ""), Math.floor(yield* engineTime)]
    return {
      title: `${verb}: ${schedule.name}`,
      effect: effect(schedule, at),
      confirm: verb,
      touches: section("schedules", "", schedulesTable([schedule], at, false)),
      shown: { at }
    }
  }),
  perform: (query, { shown }) => perform(query.get("name") ?? "", Number(shown.get("at")))
})

const setPaused = (paused: boolean) =>
  Effect.fnUntraced(function* (name: string): Reading<Report> {
    yield* (paused ? Schedules.pause : Schedules.unpause)(name)
    const left = paused ? startsInPause(yield* find(name)) : 0
    const rest = left > 0 ? ` ${counted(left, "run")} will still start, unless you skip what is pending.` : ""
    return { verdict: "done", words: `Schedule "${name}" is ${paused ? "paused" : "unpaused"}.${rest}` }
  })

/** Skips a schedule's pending runs, but no tick that has come since the preview. */
const skip = Effect.fnUntraced(function* (name: string, shownAt: number): Reading<Report> {
  const skipped = sizeOfPending(yield* Schedules.skipPending(name, { to: shownAt }))
  return { verdict: "done", words: `Schedule "${name}" skips ${counted(skipped, "run")}.` }
})

/**
 * A triggered run's payload is made from the time of its preview, so a preview expires after this many milliseconds.
 */
const previewLife = 10 * 60_000

/** The run gets the id that was shown. */
const trigger = Effect.fnUntraced(function* (name: string, at: number): Reading<Report> {
  const age = (yield* engineTime) - at
  if (!(Math.abs(age) < previewLife)) throw new RangeError("That preview was too old. Here is a new one.")
  yield* give(name, () => [{ _tag: "Trigger", at }, Effect.void], `trigger ${at}`)
  const id = triggeredId(name, at)
  return {
    verdict: "done",
    words: `Schedule "${name}" starts run "${id}" as soon as a worker runs it.`,
    lists: [{ id: "changed", heading: "", runs: [{ id }] }]
  }
})

/** The actions on a schedule, by their pages. */
export const scheduleActions: Readonly<Record<string, Action>> = {
  pause: toAction(
    "Pause",
    ({ pending }) =>
      "Its ticks are skipped and its backfills held until it is unpaused. Its runs go on, and " +
      `${counted(pending.ticks + pending.triggered.length, "run")} from before the pause will still start.`,
    setPaused(true)
  ),
  unpause: toAction(
    "Unpause",
    () => "It goes on with its next tick. The ticks of its pause stay skipped.",
    setPaused(false)
  ),
  skip: toAction(
    "Skip pending",
    ({ pending }) =>
      `It skips the ${counted(sizeOfPending(pending), "run")} that it has still to start. A backfill can start those of ticks later.`,
    skip
  ),
  trigger: toAction(
    "Trigger",
    ({ name, workflow }, at) =>
      `It starts one run of ${workflow} now, as "${triggeredId(name, at)}", even if it is paused or an earlier run goes on.`,
    trigger
  )
}
