// A schedule's record of the ticks that have started no run. A run may have been purged, so only this record can tell.
import * as Schema from "effect/Schema"
import { sizeOf, type Span, tickAfter, Times, toTimes } from "./plan.ts"

/** Ticks in a row that were skipped for one reason. */
export const SkippedTicks = Schema.Struct({
  /** They were over a minute late, an earlier run had not ended, it was paused, another run had the id, or by `skipPending`. */
  reason: Schema.Literals(["missed", "overlap", "paused", "idTaken", "byHand"]),
  /** The times of the first and the last of them, as `backfill` takes them. */
  from: Schema.Finite,
  to: Schema.Finite,
  count: Schema.Int
})
export type SkippedTicks = typeof SkippedTicks.Type

/** An entry of the record. It keeps the times that its ticks came by, since the schedule's may change. */
export const SkipEntry = Schema.Struct({ ...SkippedTicks.fields, times: Schema.optionalKey(Times) })
export type SkipEntry = typeof SkipEntry.Type

/** A stretch of time, with both ends. */
export const Period = Schema.Struct({ from: Schema.Finite, to: Schema.Finite })
export type Period = typeof Period.Type

/** It is stored: add optional keys, and change none. */
export const Skips = Schema.Struct({
  count: Schema.Int,
  /** In the order in which they were skipped. */
  latest: Schema.Array(SkipEntry),
  /** How often it has skipped since two ticks in a row last started their runs. An outage counts once. */
  streak: Schema.Int,
  startedSince: Schema.Int,
  /** The time before the schedule was made, without what has been backfilled. */
  unmade: Schema.Array(Period),
  /** Up to this time, ticks may have been skipped that are not on record. */
  forgottenUpTo: Schema.optionalKey(Schema.Finite)
})
export type Skips = typeof Skips.Type

/** An empty record. */
export const noSkips: Skips = { count: 0, latest: [], streak: 0, startedSince: 0, unmade: [] }

/** The record of a schedule that is made at a time, perhaps after one of its name was removed. */
export const newSkips = (madeAt: number, removedAt?: number): Skips =>
  removedAt === undefined
    ? { ...noSkips, unmade: [{ from: Number.MIN_SAFE_INTEGER, to: madeAt }] }
    : { ...noSkips, unmade: [{ from: removedAt + 1, to: madeAt }], forgottenUpTo: removedAt }

/** So many entries are kept, since the record is stored again with each tick. */
const mostEntries = 100

/** A record without the entries that it has no room for. */
export const trimmed = (skips: Skips): Skips => {
  const forgotten = [...skips.latest.slice(0, -mostEntries), ...skips.unmade.slice(0, -mostEntries)]
  if (forgotten.length === 0) return skips
  const forgottenUpTo = Math.max(skips.forgottenUpTo ?? -Infinity, ...forgotten.map(({ to }) => to))
  return { ...skips, latest: skips.latest.slice(-mostEntries), unmade: skips.unmade.slice(-mostEntries), forgottenUpTo }
}

/** Whether ticks were skipped against an operator's will. */
export const isMishap = ({ reason }: Pick<SkippedTicks, "reason">): boolean =>
  reason !== "paused" && reason !== "byHand"

/** Records that a span is skipped. `times` are given if they may not be those of the schedule's `plan`. */
export const withSkipped = (
  skips: Skips,
  plan: Times,
  span: Span,
  reason: SkippedTicks["reason"],
  times?: Times
): Skips => {
  const count = sizeOf(times ?? plan, span)
  const added = { reason, from: span.first, to: span.last, count, ...(times && { times: toTimes(times) }) }
  const before = skips.latest.at(-1)
  const latest =
    before?.reason === reason && !before.times && !times && tickAfter(plan, before.to) === added.from
      ? skips.latest.with(-1, { ...before, to: added.to, count: before.count + count })
      : [...skips.latest, added]
  const streak = skips.streak + (reason === "missed" ? 1 : count)
  return trimmed({ ...skips, count: skips.count + count, latest, ...(isMishap(added) && { streak, startedSince: 0 }) })
}

/** The record of a schedule that gives up its times for others. */
export const withOldTimes = (skips: Skips, plan: Times): Skips => ({
  ...skips,
  latest: skips.latest.map((entry) => ({ times: toTimes(plan), ...entry }))
})

/** Records that a tick has started its run. */
export const withStarted = (skips: Skips): Skips =>
  skips.startedSince === 0 ? { ...skips, startedSince: 1 } : { ...skips, streak: 0 }

/** Whether skipping has become the rule, as when every other tick finds the run before still going. */
export const keepsSkipping = ({ streak }: Skips): boolean => streak >= 3
