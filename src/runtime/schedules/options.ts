// The options of a schedule, and the plan that they give.
import type * as DateTime from "effect/DateTime"
import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { checkName } from "../../internal/checks.ts"
import { positiveMillis } from "../../internal/duration.ts"
import { checkOptionNames, type OptionNames } from "../../internal/options.ts"
import { runOptionNames } from "../contract/options.ts"
import { cronProblem, timeZoneProblem } from "../cron/ambiguity.ts"
import { toBound } from "../cron/bounds.ts"
import { CronPlan, tickAfter } from "../cron/plan.ts"
import { checkLabels } from "../model/labels.ts"
import { checkPrecedence } from "../model/precedence.ts"
import type * as Workflow from "../Workflow.ts"
import { triggeredId } from "./ids.ts"

/** What a schedule starts, and when. Each run has the id `NAME@TICK`, with the tick's time in UTC. */
export type Options<Payload> = Timing<Payload> &
  (void extends NoInfer<Payload> ? Partial<Payloads<Payload>> : Payloads<Payload>)

/** Not needed for a workflow that has no payload. */
export interface Payloads<Payload> {
  /**
   * The payload of every run, or a function that makes it from the time of a tick, which stays the same however late the
   * run starts. A function says that each tick matters, so `missed` is then `"all"` and `overlap` is `"wait"` by default.
   */
  readonly payload: ((tick: DateTime.Zoned) => NoInfer<Payload>) | NoInfer<Payload>
}

/** The rest of a schedule's options. */
export interface Timing<Payload> extends Workflow.RunOptions {
  /** A workflow, or an activity to start as a job. A job takes no `timeout`. */
  readonly workflow: Workflow.Target<Payload>
  /**
   * Five fields, six with seconds first, or a name such as `"@daily"`. What AWS or Quartz would read differently is
   * refused.
   *
   * - `*`, `5`, `1-5`, `1,15`, `JAN`, `MON` and steps with `/` work as in any cron. If both the day and the weekday
   *   name some days, a day that fits either field matches. In those two fields `?` means `*`.
   * - `L` is the month's last day, alone or in a list, and `MON#2` is its second Monday.
   * - A range such as `FRI-MON` may pass the end of the week.
   * - The names are `@hourly`, `@daily`, `@midnight`, `@weekly` (on Sunday), `@monthly`, `@yearly` and `@annually`.
   *
   * An expression that never matches is refused.
   */
  readonly cron?: string | undefined
  /**
   * In place of `cron`: a fixed interval in whole seconds. It counts from `from`, or else from 1970, so a restart does
   * not move it. Whole days are days of the calendar in `timeZone`, and keep their time of day when the clocks change.
   */
  readonly every?: Duration.Input | undefined
  /** An IANA name such as `"Europe/Berlin"`, and no abbreviation. `"UTC"` if left out. */
  readonly timeZone?: string | undefined
  /**
   * No tick is earlier. A time with no offset is read in `timeZone`. If `from` is over a minute ago, the ticks from
   * before the schedule was made need `backfill`. Among the handlers, `new Date()` means the first start of a worker,
   * and not each start.
   */
  readonly from?: DateTime.DateTime.Input | undefined
  /** No tick is later. A time with no offset is read in `timeZone`, and a date such as `"2026-03-31"` includes that day. */
  readonly until?: DateTime.DateTime.Input | undefined
  /**
   * If a tick comes while an earlier run has not ended: `"skip"` it, `"wait"` for that run, `"cancel"` that run, or
   * `"allow"` both. By default `"wait"` if `payload` is a function and `missed` is `"all"`, and otherwise `"skip"`.
   *
   * Except under `"allow"`, late and backfilled ticks start one after another, each within a minute of the end of the
   * run before.
   */
  readonly overlap?: CronPlan["overlap"] | undefined
  /**
   * What to do with the ticks that are over a minute late: start `"all"`, `"skip"` them, or start the `"latest"` unless
   * a newer tick is due. `"latest"` by default, unless `payload` is a function.
   */
  readonly missed?: CronPlan["missed"] | undefined
}

/** What a schedule that is created at run time starts, and when. */
export type CreateOptions<Payload> = Timing<Payload> &
  (void extends NoInfer<Payload> ? { readonly payload?: NoInfer<Payload> } : { readonly payload: NoInfer<Payload> })

const decodePlan = Schema.decodeUnknownSync(CronPlan)

const optionNames: OptionNames<Options<never>> = {
  workflow: true,
  cron: true,
  every: true,
  timeZone: true,
  from: true,
  until: true,
  payload: true,
  overlap: true,
  missed: true,
  ...runOptionNames
}

/** The longest interval, in milliseconds. The tick after a longer interval might not be a valid date. */
const longestInterval = 100 * 366 * 86_400_000

const toInterval = (every: Duration.Input): number => {
  const millis = positiveMillis("every", every)
  if (millis % 1000 === 0 && millis <= longestInterval) return millis
  throw new RangeError(
    `every must be whole seconds and at most 100 years, such as "90 minutes", but is ${String(every)}.`
  )
}

/** Throws if the name or an option is invalid. */
export const toPlan = <Payload>(name: string, options: Timing<Payload> & { readonly payload?: unknown }): CronPlan => {
  checkOptionNames("A schedule", options, optionNames)
  const { cron, every, from, timeZone = "UTC", until, workflow } = options
  const eachMatters = typeof options.payload === "function"
  const { missed = eachMatters ? "all" : "latest", overlap = eachMatters && missed === "all" ? "wait" : "skip" } =
    options
  if ((cron === undefined) === (every === undefined))
    throw new RangeError('A schedule needs either cron, such as "0 2 * * *", or every, such as "90 minutes".')
  const problem = timeZoneProblem(timeZone) ?? (typeof cron === "string" ? cronProblem(cron) : undefined)
  if (problem !== undefined) throw new RangeError(problem)
  if (options.timeout !== undefined && "execute" in workflow && !("startOrSignal" in workflow))
    throw new RangeError(`A job takes no timeout. Give activity "${workflow.name}" timeouts.scheduleToClose.`)
  const plan = decodePlan({
    workflow: workflow.name,
    ...(every === undefined ? { cron } : { every: toInterval(every) }),
    timeZone,
    // Ticks fall on whole seconds.
    ...(from !== undefined && { from: Math.ceil(toBound("from", from, timeZone) / 1000) * 1000 }),
    ...(until !== undefined && { until: toBound("until", until, timeZone) }),
    overlap,
    missed
  })
  if (tickAfter(plan, -1) > (plan.until ?? Infinity)) throw new RangeError("There is no tick between from and until.")
  checkPrecedence(options)
  checkLabels(options.labels ?? {})
  checkName("The id of a schedule's run", triggeredId(checkName("A schedule's name", name), 0))
  return plan
}
