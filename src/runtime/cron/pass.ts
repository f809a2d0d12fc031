// What `missed`, `overlap` and an operator make of the ticks that are due.
import * as Struct from "effect/Struct"
import { grace, type Span, spanUpTo, splitSpan, tickAfter } from "./plan.ts"
import { noSkips, type SkippedTicks, withSkipped } from "./skips.ts"
import { type Due, dueTicks, isOver, type Started, type State, timesOf } from "./state.ts"

/** The ticks to skip, which are at the start or at the end of a due entry. */
export interface Skip {
  readonly of: Due
  readonly span: Span
  readonly reason: SkippedTicks["reason"]
}

/** Removes a trigger from the due entries, or removes some ticks at the start or at the end of an entry. */
export const without = (state: State, entry: Due, { first, last }: Span): State => {
  const times = timesOf(state, entry)
  const [[before], [, after]] = [splitSpan(times, entry, first - 1), splitSpan(times, entry, last)]
  const rest = before ? { ...entry, ...before } : after ? { ...Struct.omit(entry, ["failure"]), ...after } : []
  const due = (state.due ?? []).flatMap((each) => (each === entry ? rest : each))
  if (entry.isBackfill) return { ...Struct.omit(state, ["backfillAt"]), due }
  const endsWait = entry === dueTicks(state)[0] && before === undefined
  return { ...(endsWait ? Struct.omit(state, ["retryAt"]) : state), due }
}

/**
 * The state in which some due ticks are on record as skipped. A trigger is no tick, so an operator's skip only removes
 * it.
 */
export const skipped = (state: State, { of, reason, span }: Skip): State => {
  const rest = without(state, of, span)
  if (of.isTrigger && reason === "byHand") return rest
  return { ...rest, skips: withSkipped(state.skips ?? noSkips, state.plan, span, reason, of.times ?? of.version?.plan) }
}

/** Marks what is due up to a time as skipped by an operator. */
export const dropped = (state: State, upTo: number): State => ({
  ...state,
  due: (state.due ?? []).flatMap((entry) => {
    const [gone, kept] = splitSpan(timesOf(state, entry), entry, upTo)
    if (gone === undefined) return entry
    const rest = Struct.omit(entry, ["failure"])
    return [{ ...rest, ...gone, isDropped: true }, ...(kept ? [{ ...rest, ...kept }] : [])]
  })
})

/** Moves the entries that an operator has skipped to the record of skipped ticks. */
export const dropSkipped = (state: State): State =>
  (state.due ?? []).reduce((now, of) => (of.isDropped ? skipped(now, { of, span: of, reason: "byHand" }) : now), state)

/**
 * The ticks after this time overlap a run that has not ended. An earlier tick is only late, and waits for that run.
 * Every tick waits for the run of a backfill, because a backfill must not make the schedule skip a tick.
 */
export const overlapsAfter = ({ at, delay, isBackfill }: Started): number =>
  isBackfill ? Infinity : (delay?.nextTick ?? at)

/** The next ticks to skip because they came while one of these runs was running. */
export const overlapping = (state: State, going: ReadonlyArray<Started>): Skip | undefined => {
  const since = Math.min(...going.map(overlapsAfter))
  const of = dueTicks(state).find(({ last }) => last > since)
  if (of === undefined || state.plan.overlap !== "skip") return undefined
  return { of, span: splitSpan(timesOf(state, of), of, since)[1]!, reason: "overlap" }
}

/** The next ticks to skip because they are missed. A tick that has begun to wait for an earlier run is never missed. */
export const missed = (state: State, now: number): Skip | undefined => {
  const [of, later] = dueTicks(state)
  if (of === undefined || state.plan.missed === "all" || state.retryAt !== undefined) return undefined
  // A pass that has waited for a slot does not have the ticks that have come meanwhile.
  const hasNewer = later !== undefined || (!state.paused && !isOver(state) && state.tick <= now)
  const end = Math.min(now - grace - 1, state.plan.missed === "latest" && !hasNewer ? of.last - 1 : of.last)
  const span = spanUpTo(timesOf(state, of), of.first, end)
  return span && { of, span, reason: "missed" }
}

/** What the schedule remembers of an entry's first run, which began at the given time. */
export const toStarted = (state: State, due: Due, suffix: string, at: number): Started => {
  if (due.isBackfill) return { suffix, at, isBackfill: true }
  const [before, millis] = [state.runs?.at(-1), at - due.first]
  // A delay that grows is caused by slow runs, and no longer by the backfill.
  const catchesUp = before?.isBackfill || millis < (before?.delay?.millis ?? -Infinity)
  const isDelayed = !due.isTrigger && state.retryAt !== undefined && catchesUp
  return { suffix, at, ...(isDelayed && { delay: { millis, nextTick: tickAfter(state.plan, at) } }) }
}

/** When to retry an entry that has waited `since` a time: soon at first, and then once a minute. */
export const later = (now: number, since: number): number =>
  now + Math.min(Math.max(Math.round((now - since) / 10), 250), grace)

/** The state in which an entry's first run could not be started. */
export const failed = (state: State, entry: Due, message: string, now: number): State => {
  const since = entry.failure?.since ?? now
  const failure = { message, since, retryAt: later(now, since) }
  return { ...state, due: (state.due ?? []).map((each) => (each === entry ? { ...entry, failure } : each)) }
}
