// A schedule's record of the ticks that have started no run. A run may have been purged, so only this record can tell.
import * as Schema from "effect/Schema"
import { sizeOf, type Span, tickAfter, Times, toTimes } from "./plan.ts"

/** Ticks in a row that were skipped for one reason. */
export const SkippedTicks = Schema.Struct({
  /**
   * The ticks were over a minute late, an earlier run had not ended, the schedule was paused, another run had the id,
   * or `skipPending` skipped them.
   */
  reason: Schema.Literals(["missed", "overlap", "paused", "idTaken", "byHand"]),
  /** The times of the first and the last of these ticks, as `backfill` takes them. */
  from: Schema.Finite,
  to: Schema.Finite,
  count: Schema.Int
})
export type SkippedTicks = typeof SkippedTicks.Type

/** An entry of the record. It keeps the `times` that produced its ticks, because the schedule's times may change. */
export const SkipEntry = Schema.Struct({ ...SkippedTicks.fields, times: Schema.optionalKey(Times) })
export type SkipEntry = typeof SkipEntry.Type

/** A stretch of time, with both ends. */
export const Period = Schema.Struct({ from: Schema.Finite, to: Schema.Finite })
export type Period = typeof Period.Type

/** The record of skipped ticks. It is stored: add optional keys, and change none. */
export const Skips = Schema.Struct({
  count: Schema.Int,
  /** The latest entries, in the order in which their ticks were skipped. */
  latest: Schema.Array(SkipEntry),
  /** How often the schedule has skipped since two ticks in a row last started their runs. An outage counts once. */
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

/** The record of a schedule that is made at `madeAt`, perhaps after a schedule of the same name was removed. */
export const newSkips = (madeAt: number, removedAt?: number): Skips =>
  removedAt === undefined
    ? { ...noSkips, unmade: [{ from: Number.MIN_SAFE_INTEGER, to: madeAt }] }
    : { ...noSkips, unmade: [{ from: removedAt + 1, to: madeAt }], forgottenUpTo: removedAt }

/** The most entries that are kept, because the whole record is stored again with each tick. */
const mostEntries = 100

/** Drops the entries for which a record has no room. */
export const trimmed = (skips: Skips): Skips => {
  const forgotten = [...skips.latest.slice(0, -mostEntries), ...skips.unmade.slice(0, -mostEntries)]
  if (forgotten.length === 0) return skips
  const forgottenUpTo = Math.max(skips.forgottenUpTo ?? -Infinity, ...forgotten.map(({ to }) => to))
  return { ...skips, latest: skips.latest.slice(-mostEntries), unmade: skips.unmade.slice(-mostEntries), forgottenUpTo }
}

/** Whether ticks were skipped against an operator's will. */
export const isMishap = ({ reason }: Pick<SkippedTicks, "reason">): boolean =>
  reason !== "paused" && reason !== "byHand"

/** Records that a span is skipped. `times` are given if they may differ from the times of the schedule's `plan`. */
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

/** Keeps a schedule's old times in the entries of its record, when the schedule gets new times. */
export const withOldTimes = (skips: Skips, plan: Times): Skips => ({
  ...skips,
  latest: skips.latest.map((entry) => ({ times: toTimes(plan), ...entry }))
})

/** Records that a tick has started its run. */
export const withStarted = (skips: Skips): Skips =>
  skips.startedSince === 0 ? { ...skips, startedSince: 1 } : { ...skips, streak: 0 }

/** Whether skipping has become the rule, as when every other tick finds the previous run still running. */
export const keepsSkipping = ({ streak }: Skips): boolean => streak >= 3
