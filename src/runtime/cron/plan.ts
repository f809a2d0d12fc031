// When a schedule ticks. Times are milliseconds since the epoch.
import * as Schema from "effect/Schema"
import { formatMillis } from "../../internal/duration.ts"
import { countTimes } from "./count.ts"
import { latest, type Next, parse } from "./expression.ts"

/** A schedule as data. It has either `cron` or `every`. It is stored, so as in history: add optional keys, and change none. */
export const CronPlan = Schema.Struct({
  workflow: Schema.String,
  cron: Schema.optionalKey(Schema.String),
  /** In milliseconds. */
  every: Schema.optionalKey(Schema.Finite),
  timeZone: Schema.String,
  /** No tick is before `from`, or after `until`. */
  from: Schema.optionalKey(Schema.Finite),
  until: Schema.optionalKey(Schema.Finite),
  overlap: Schema.Literals(["skip", "wait", "cancel", "allow"]),
  missed: Schema.Literals(["latest", "skip", "all"])
})
export type CronPlan = typeof CronPlan.Type

/** Gives a plan's ticks, as if it had no `until`. Throws a `RangeError` if the plan is invalid. */
export const nextOf = ({ cron = "", every, from, timeZone }: CronPlan): Next => {
  const origin = from ?? 0
  const next: Next =
    every === undefined ? parse(cron, timeZone) : (time) => origin + (Math.floor((time - origin) / every) + 1) * every
  return from === undefined ? next : (time) => next(Math.max(time, from - 1))
}

/** The first tick after a time, as if the plan had no `until`. */
export const tickAfter = (plan: CronPlan, time: number): number => nextOf(plan)(time)

/** A plan's ticks from `first` to `last`, which are both ticks. */
export interface Span {
  readonly first: number
  readonly last: number
}

/** The ticks from `first` up to a time, unless there are none. */
export const spanUpTo = (plan: CronPlan, first: number, time: number): Span | undefined => {
  const end = Math.min(time, plan.until ?? Infinity)
  return first > end ? undefined : { first, last: latest(nextOf(plan), first, end) }
}

/** How many ticks a span has. */
export const sizeOf = (plan: CronPlan, { first, last }: Span): number => {
  if (first === last) return 1
  return plan.every === undefined
    ? countTimes(nextOf(plan), plan.timeZone, first, last)
    : (last - first) / plan.every + 1
}

/** Whether two plans tick at the same times. */
export const haveSameTicks = (a: CronPlan, b: CronPlan): boolean =>
  (["cron", "every", "timeZone", "from", "until"] as const).every((field) => a[field] === b[field])

/** A plan's expression, or its interval in words. */
export const describeTicks = ({ cron, every = 0 }: CronPlan): string => cron ?? `every ${formatMillis(every)}`
