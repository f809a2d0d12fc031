// A schedule's record of the ticks that have started no run.
import * as Schema from "effect/Schema"
import { type CronPlan, sizeOf, type Span, tickAfter } from "./plan.ts"

/** Ticks in a row that were skipped for one reason. */
export const SkippedTicks = Schema.Struct({
  /** They were over a minute late, an earlier run had not ended, the schedule was paused, or another run had the id. */
  reason: Schema.Literals(["missed", "overlap", "paused", "idTaken"]),
  /** The times of the first and the last of them, as `backfill` takes them. */
  from: Schema.Finite,
  to: Schema.Finite,
  count: Schema.Int
})
export type SkippedTicks = typeof SkippedTicks.Type

/** It is stored: add optional keys, and change none. */
export const Skips = Schema.Struct({
  count: Schema.Int,
  /** Oldest first. */
  latest: Schema.Array(SkippedTicks),
  /** How often it has skipped since two ticks in a row last started their runs. An outage counts once, and a pause not at all. */
  streak: Schema.Int,
  startedSince: Schema.Int,
  /** When the schedule's times last changed. No entry grows past that, since it would then cover ticks of another plan. */
  changedAt: Schema.optionalKey(Schema.Finite)
})
export type Skips = typeof Skips.Type

/** The record of a schedule that has skipped no tick. */
export const noSkips: Skips = { count: 0, latest: [], streak: 0, startedSince: 0 }

/** So many entries are kept, since the record is stored again with each tick. */
const mostEntries = 100

/** Records that a span of a plan's ticks is skipped. */
export const withSkipped = (skips: Skips, plan: CronPlan, span: Span, reason: SkippedTicks["reason"]): Skips => {
  const added = { reason, from: span.first, to: span.last, count: sizeOf(plan, span) }
  const before = skips.latest.at(-1)
  const latest =
    before?.reason === reason && before.to > (skips.changedAt ?? 0) && tickAfter(plan, before.to) === added.from
      ? skips.latest.with(-1, { ...before, to: added.to, count: before.count + added.count })
      : [...skips.latest, added].slice(-mostEntries)
  const streak = skips.streak + (reason === "missed" ? 1 : added.count)
  return { ...skips, count: skips.count + added.count, latest, ...(reason !== "paused" && { streak, startedSince: 0 }) }
}

/** Records that a tick has started its run. */
export const withStarted = (skips: Skips): Skips =>
  skips.startedSince === 0 ? { ...skips, startedSince: 1 } : { ...skips, streak: 0 }

/** Whether skipping has become the rule, as when every other tick finds the run before still going. */
export const keepsSkipping = ({ streak }: Skips): boolean => streak >= 3
