// When a schedule ticks. Times are milliseconds since the epoch.
import * as DateTime from "effect/DateTime"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { formatMillis } from "../../internal/duration.ts"
import { countTimes } from "./count.ts"
import { latest, type Next, parse } from "./expression.ts"

/** The part of a plan that says when its ticks are. It has either `cron` or `every`. */
export const Times = Schema.Struct({
  cron: Schema.optionalKey(Schema.String),
  /** In milliseconds. */
  every: Schema.optionalKey(Schema.Finite),
  timeZone: Schema.String,
  /** No tick is before `from`, or after `until`. */
  from: Schema.optionalKey(Schema.Finite),
  until: Schema.optionalKey(Schema.Finite)
})
export type Times = typeof Times.Type

/** A schedule as data. Plans are stored: add optional keys, and change none. */
export const CronPlan = Schema.Struct({
  workflow: Schema.String,
  ...Times.fields,
  overlap: Schema.Literals(["skip", "wait", "cancel", "allow"]),
  missed: Schema.Literals(["latest", "skip", "all"])
})
export type CronPlan = typeof CronPlan.Type

const timeFields = Struct.keys(Times.fields)

/** A plan's times alone. */
export const toTimes = (plan: Times): Times => Struct.pick(plan, timeFields)

/** The most milliseconds that a tick may be late before it counts as missed. */
export const grace = 60_000

const day = 86_400_000

/** An interval of whole days keeps its time of day when the clocks change. Otherwise a date could tick twice, or not at all. */
const everyDays = (every: number, from: number | undefined, timeZone: string): Next => {
  const onClock = (time: number): number => time + DateTime.zonedOffset(DateTime.makeZonedUnsafe(time, { timeZone }))
  const origin = from === undefined ? 0 : onClock(from)
  const nth = (n: number): number =>
    n === 0 && from !== undefined
      ? from
      : DateTime.toEpochMillis(DateTime.makeZonedUnsafe(origin + n * every, { timeZone, adjustForTimeZone: true }))
  return (time) => {
    let n = Math.floor((onClock(time) - origin) / every) - 1
    while (nth(n) <= time) n++
    return nth(n)
  }
}

const ofInterval = (every: number, { from, timeZone }: Times): Next => {
  if (every % day === 0) return everyDays(every, from, timeZone)
  const origin = from ?? 0
  return (time) => origin + (Math.floor((time - origin) / every) + 1) * every
}

/** Gives a plan's ticks, as if it had no `until`. Throws a `RangeError` if the plan is invalid. */
export const nextOf = (times: Times): Next => {
  const { cron = "", every, from, timeZone } = times
  const next = every === undefined ? parse(cron, timeZone) : ofInterval(every, times)
  return from === undefined ? next : (time) => next(Math.max(time, from - 1))
}

/** The first tick after a time, as if the plan had no `until`. */
export const tickAfter = (times: Times, time: number): number => nextOf(times)(time)

/** Whether a plan's `from` is about now, like the time of a subscription that has just been made. */
export const beginsNow = ({ from = -Infinity }: Times, now: number): boolean => Math.abs(now - from) <= grace

/**
 * The first tick of a plan that takes effect now. If its `from` has only just passed, the ticks since then count as
 * late, and still start.
 */
export const firstTick = (times: Times, now: number): number =>
  tickAfter(times, beginsNow(times, now) ? times.from! - 1 : now)

/** A plan's ticks from `first` to `last`, which are both ticks. */
export interface Span {
  readonly first: number
  readonly last: number
}

/** The ticks from `first` up to a time, or `undefined` if there is no such tick. */
export const spanUpTo = (times: Times, first: number, time: number): Span | undefined => {
  const end = Math.min(time, times.until ?? Infinity)
  return first > end ? undefined : { first, last: latest(nextOf(times), first, end) }
}

/** The ticks of a span up to a time, and those after it. */
export const splitSpan = (times: Times, { first, last }: Span, time: number): [Span | undefined, Span | undefined] => {
  if (time < first) return [undefined, { first, last }]
  if (time >= last) return [{ first, last }, undefined]
  return [spanUpTo(times, first, time), { first: tickAfter(times, time), last }]
}

/** Each tick of a span. */
export function* ticksOf(times: Times, { first, last }: Span): Generator<number> {
  const next = nextOf(times)
  for (let tick = first; tick < last; tick = next(tick)) yield tick
  yield last
}

/** How many ticks a span has. */
export const sizeOf = (times: Times, { first, last }: Span): number => {
  if (first === last) return 1
  return times.every === undefined
    ? countTimes(nextOf(times), times.timeZone, first, last)
    : Math.round((last - first) / times.every) + 1
}

/** Whether two plans tick at the same times. */
export const haveSameTicks = (a: Times, b: Times): boolean => timeFields.every((field) => a[field] === b[field])

/** A plan's expression, or its interval in words. */
export const describeTicks = ({ cron, every = 0 }: Times): string => cron ?? `every ${formatMillis(every)}`
