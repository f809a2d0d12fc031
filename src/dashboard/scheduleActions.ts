// The actions on a schedule.
import * as Effect from "effect/Effect"
import { engineTime } from "../runtime/contract/time.ts"
import { schedulePrefix } from "../runtime/model/ownRuns.ts"
import { WorkflowError } from "../runtime/model/WorkflowError.ts"
import * as Schedules from "../runtime/schedules/Schedules.ts"
import { describeSchedule } from "../runtime/schedules/describe.ts"
import { Ordered } from "../runtime/schedules/stored.ts"
import { triggeredId } from "../runtime/schedules/ticks.ts"
import type { Action, Report } from "./action.ts"
import type { Read } from "./layout.ts"
import { address, runLink } from "./links.ts"
import { paragraph, section } from "./parts.ts"
import { schedulesTable } from "./schedules.ts"

const find = Effect.fnUntraced(function* (name: string) {
  const found = yield* describeSchedule(name)
  if (found && !("encrypted" in found)) return found
  return yield* new WorkflowError({
    id: schedulePrefix + name,
    reason: found ? { _tag: "Invalid", message: found.encrypted } : { _tag: "NotFound" }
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
  perform: (query, form) => perform(query.get("name") ?? "", Number(form.get("at")))
})

const setPaused = (paused: boolean) =>
  Effect.fnUntraced(function* (name: string) {
    yield* (paused ? Schedules.pause : Schedules.unpause)(name)
    return { isDone: true, words: `Schedule "${name}" is ${paused ? "paused" : "unpaused"}.` }
  })

/** A run's payload is made from the time of its preview, which must not be much older than this. */
const previewLife = 10 * 60_000

/** The run gets the id that was shown, so a form that is posted twice starts one. */
const trigger = Effect.fnUntraced(function* (name: string, at: number) {
  const age = (yield* engineTime) - at
  if (!(Math.abs(age) < previewLife)) throw new RangeError("That preview was too old. Here is a new one.")
  yield* find(name)
  yield* Ordered.send(schedulePrefix + name, { _tag: "Trigger", at }, { key: `trigger ${at}` })
  const id = triggeredId(name, at)
  return {
    isDone: true,
    words: `Schedule "${name}" starts run "${id}" as soon as a worker runs it.`,
    details: paragraph(runLink(id))
  }
})

/** The actions on a schedule, by their pages. */
export const scheduleActions: Readonly<Record<string, Action>> = {
  pause: toAction(
    "Pause",
    () => "Its ticks are skipped until it is unpaused. Its runs go on, and ticks that have come already still start.",
    setPaused(true)
  ),
  unpause: toAction(
    "Unpause",
    () => "It goes on with its next tick. The ticks of its pause stay skipped.",
    setPaused(false)
  ),
  trigger: toAction(
    "Trigger",
    ({ name, workflow }, at) =>
      `It starts one run of ${workflow} now, as "${triggeredId(name, at)}", even if it is paused or an earlier run goes on.`,
    trigger
  )
}
