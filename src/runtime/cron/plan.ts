// When a schedule ticks, and what a tick does. Times are milliseconds since the epoch.
import * as Cron from "effect/Cron"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"

/** A schedule as data. It is stored, so as in history: add optional keys, and change none. */
export const CronPlan = Schema.Struct({
  workflow: Schema.String,
  cron: Schema.String,
  timeZone: Schema.String,
  overlap: Schema.Literals(["skip", "wait", "cancel", "allow"]),
  missed: Schema.Literals(["latest", "skip", "all"])
})
export type CronPlan = typeof CronPlan.Type

/** A schedule with its next tick. `retryAt` is when to try that tick again, if it waits for an earlier run. */
export const State = Schema.Struct({ plan: CronPlan, tick: Schema.Finite, retryAt: Schema.optionalKey(Schema.Finite) })
export type State = typeof State.Type

/** A tick that is later than this has been missed. */
const grace = 60_000

/**
 * Parses the cron expression, or throws a `RangeError`. When clocks go back, a daily time ticks once and an hourly one
 * goes on ticking.
 */
const cronOf = ({ cron, timeZone }: CronPlan): Cron.Cron => {
  const parsed = Result.getOrThrowWith(
    Cron.parse(cron, timeZone),
    ({ message }) =>
      new RangeError(`${message}: cron is ${JSON.stringify(cron)}, and timeZone is ${JSON.stringify(timeZone)}.`)
  )
  return parsed.hours.size % 24 === 0 ? Cron.parseUnsafe(cron, timeZone, { onDstOverlap: "both" }) : parsed
}

/** The state that waits for the first tick after a time. */
export const after = (plan: CronPlan, time: number): State => ({ plan, tick: Cron.next(cronOf(plan), time).getTime() })

/** The tick to start now, or `undefined` if all that are due are to be skipped. */
export const dueTick = ({ plan, retryAt, tick }: State, now: number): number | undefined => {
  if (plan.missed === "all" || retryAt !== undefined) return tick
  const nextSecond = now - (now % 1000) + 1000
  const latest = Math.max(tick, Cron.prev(cronOf(plan), nextSecond).getTime())
  return plan.missed === "skip" && now - latest > grace ? undefined : latest
}

/** What to do about a tick, given when each earlier run that has not ended was started. */
export const onOverlap = (
  { missed, overlap }: CronPlan,
  tick: number,
  startedAt: ReadonlyArray<number>
): "start" | "skip" | "wait" | "cancel" => {
  if (startedAt.length === 0 || overlap === "allow") return "start"
  // A run that began after this tick is catching up, and the tick takes its turn behind it.
  return missed === "all" && startedAt.every((time) => time > tick) ? "wait" : overlap
}

/** The state that tries a tick again later: soon at first, and then once a minute. */
export const later = (plan: CronPlan, tick: number, now: number, since: number): State => ({
  plan,
  tick,
  retryAt: now + Math.min(Math.max(Math.round((now - since) / 10), 1000), grace)
})
