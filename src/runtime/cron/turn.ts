// What `missed` and `overlap` make of the ticks that are due.
import * as Struct from "effect/Struct"
import { type Span, spanUpTo, tickAfter } from "./plan.ts"
import { noSkips, type SkippedTicks, withSkipped } from "./skips.ts"
import { type Due, dueTicks, type State, versionOf } from "./state.ts"

/** A tick that is later than this has been missed. */
const grace = 60_000

/** Some ticks at the start or at the end of an entry, which are to be skipped. */
export interface Skip {
  readonly of: Due
  readonly span: Span
  readonly reason: SkippedTicks["reason"]
}

/** Takes a trigger out of what is due, or some ticks at the start or at the end of an entry. */
export const without = (state: State, entry: Due, { first, last }: Span): State => {
  const { plan } = versionOf(state, entry)
  const before = spanUpTo(plan, entry.first, first - 1)
  const rest = before ?? (last < entry.last ? { first: tickAfter(plan, last) } : undefined)
  const due = (state.due ?? []).flatMap((each) => (each !== entry ? each : rest ? { ...entry, ...rest } : []))
  const endsWait = entry === dueTicks(state)[0] && before === undefined
  return { ...(endsWait ? Struct.omit(state, ["retryAt"]) : state), due }
}

/** The state in which some due ticks are on record as skipped. */
export const skipped = (state: State, { of, reason, span }: Skip): State => ({
  ...without(state, of, span),
  skips: withSkipped(state.skips ?? noSkips, versionOf(state, of).plan, span, reason)
})

/**
 * The next ticks to skip because they came while a run was going, which began at `since` and has not ended. A tick that
 * came before that run began is only late, and takes its turn behind it.
 */
export const overlapping = (state: State, since: number): Skip | undefined => {
  const of = dueTicks(state).find(({ last }) => last > since)
  if (of === undefined || state.plan.overlap !== "skip") return undefined
  const first = Math.max(of.first, tickAfter(versionOf(state, of).plan, since))
  return { of, span: { first, last: of.last }, reason: "overlap" }
}

/** The next ticks to skip because they are missed. A tick that has begun to wait for an earlier run is never missed. */
export const missed = (state: State, now: number): Skip | undefined => {
  const [of, later] = dueTicks(state)
  if (of === undefined || state.plan.missed === "all" || state.retryAt !== undefined) return undefined
  const keepsLast = state.plan.missed === "latest" && later === undefined
  const end = Math.min(now - grace - 1, keepsLast ? of.last - 1 : of.last)
  const span = spanUpTo(versionOf(state, of).plan, of.first, end)
  return span && { of, span, reason: "missed" }
}

/** When to try again what has waited `since` a time: soon at first, and then once a minute. */
export const later = (now: number, since: number): number =>
  now + Math.min(Math.max(Math.round((now - since) / 10), 250), grace)
