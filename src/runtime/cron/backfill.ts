// Which ticks a backfill starts. The backfill takes them off the record of skipped ticks, so no tick is started twice.
import { sumAll } from "effect/Number"
import { dropSkipped } from "./pass.ts"
import { haveSameTicks, sizeOf, type Span, spanUpTo, splitSpan, tickAfter, type Times, toTimes } from "./plan.ts"
import { isMishap, noSkips, type Period, type SkipEntry, trimmed } from "./skips.ts"
import { type Due, pauseSkipped, type State } from "./state.ts"

/**
 * The period of a backfill. With `force` the backfill takes every tick of that period, whatever the record of skipped
 * ticks says.
 */
export interface Backfill extends Period {
  readonly force?: boolean
}

/** Splits an entry of skipped ticks into the part within a period and the parts outside it. */
const partition = (
  entry: SkipEntry,
  plan: Times,
  { from, to }: Period
): Record<"within" | "outside", Array<SkipEntry>> => {
  if (entry.to < from || entry.from > to) return { within: [], outside: [entry] }
  const times = entry.times ?? plan
  const [before, rest] = splitSpan(times, { first: entry.from, last: entry.to }, from - 1)
  const [within, after] = splitSpan(times, rest!, to)
  const toEntries = (...spans: Array<Span | undefined>): Array<SkipEntry> =>
    spans.flatMap((span) => (span ? { ...entry, from: span.first, to: span.last, count: sizeOf(times, span) } : []))
  return { within: toEntries(within), outside: toEntries(before, after) }
}

const isEmpty = ({ from, to }: Period): boolean => from > to

const outside = ({ from, to }: Period, taken: Period): Array<Period> =>
  [
    { from, to: Math.min(to, taken.from - 1) },
    { from: Math.max(from, taken.to + 1), to }
  ].filter((period) => !isEmpty(period))

/** The spans that a backfill adds to what is due, oldest first, and the state that has them. */
export const backfilled = (given: State, backfill: Backfill): { readonly added: Array<Due>; readonly state: State } => {
  const state = pauseSkipped(dropSkipped(given))
  const { due = [], now: since = 0, plan, skips = noSkips } = state
  const parts = skips.latest.map((entry) => partition(entry, plan, backfill))
  const taken = parts.flatMap(({ within }) => within)
  const periods = backfill.force
    ? [backfill]
    : skips.unmade.map(({ from, to }) => ({ from: Math.max(from, backfill.from), to: Math.min(to, backfill.to) }))
  const added = [
    ...periods.flatMap(({ from, to }) => spanUpTo(plan, tickAfter(plan, from - 1), to) ?? []),
    ...taken.flatMap(({ from, times = plan, to }) =>
      backfill.force && haveSameTicks(times, plan) ? [] : { first: from, last: to, times: toTimes(times) }
    )
  ]
    .map((span): Due => ({ times: toTimes(plan), ...span, isBackfill: true, since }))
    .sort((a, b) => a.first - b.first)
  const countOf = (entries: Array<SkipEntry>): number => sumAll(entries.map(({ count }) => count))
  const left = trimmed({
    ...skips,
    count: skips.count - countOf(taken),
    latest: parts.flatMap((part) => part.outside),
    streak: Math.max(0, skips.streak - countOf(taken.filter(isMishap))),
    unmade: skips.unmade.flatMap((period) => outside(period, backfill))
  })
  return { added, state: { ...state, due: [...due, ...added], skips: left } }
}
