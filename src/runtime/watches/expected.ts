// The times by which a watch expects a file, and which of them have been missed.
import * as Schema from "effect/Schema"
import { nextOf, tickAfter } from "../cron/plan.ts"
import type { Plan, State } from "./model.ts"

/** The payload of the run that a watch starts when no file has come. Times are in milliseconds since the epoch. */
export const Missed = Schema.Struct({
  watch: Schema.String,
  /** The folder. */
  path: Schema.String,
  /** The previous expected time, or the time at which the watch began to expect files. */
  since: Schema.Finite,
  expectedAt: Schema.Finite
})
export type Missed = typeof Missed.Type

const sinceOf = ({ expected, plan }: State): number => expected?.since ?? plan.expect?.from ?? 0

/** The first expected time that is not settled, or `Infinity`. */
export const expectedAt = (state: State): number =>
  state.plan.expect === undefined ? Infinity : tickAfter(state.plan.expect, sinceOf(state))

/**
 * Gives the state a new plan. Unchanged expected times keep their progress, and changed times count from the change.
 */
export const replanned = (state: State, plan: Plan): State => {
  const { expected, ...rest } = state
  const [before, after] = [state.plan.expect, plan.expect]
  if (before === undefined || after === undefined) return { ...rest, plan }
  const expect =
    before.cron === after.cron && before.timeZone === after.timeZone ? { ...after, from: before.from } : after
  return { ...rest, plan: { ...plan, expect }, expected: { since: sinceOf(state), arrivals: expected?.arrivals ?? [] } }
}

/**
 * Notes the files that a look has just taken. After an outage several periods are open, and a file counts for the
 * period of its own modification time. Otherwise Monday's file would raise an alarm for Monday, and silence the alarm
 * for Tuesday.
 */
export const withArrivals = (state: State, now: number): State => {
  if (state.plan.expect === undefined || state.ready.length === 0) return state
  const [since, next] = [sinceOf(state), nextOf(state.plan.expect)]
  const times = state.ready.map(({ modifiedAt }) => Math.max(since + 1, Math.min(modifiedAt || now, now)))
  const byPeriod = new Map(
    [...new Set([...(state.expected?.arrivals ?? []), ...times])].map((at) => [next(at - 1), at])
  )
  return { ...state, expected: { since, arrivals: [...byPeriod.values()] } }
}

/** The first open period, and the state in which that period is settled. */
export const firstPeriod = (state: State): { since: number; expectedAt: number; hasFile: boolean; settled: State } => {
  const [end, arrivals] = [expectedAt(state), state.expected?.arrivals ?? []]
  return {
    since: sinceOf(state),
    expectedAt: end,
    hasFile: arrivals.some((at) => at <= end),
    settled: { ...state, expected: { since: end, arrivals: arrivals.filter((at) => at > end) } }
  }
}

/** When the watch has to look next for the sake of its expected times. */
export const judgedAt = (state: State): number => Math.max(expectedAt(state), state.graceUntil ?? 0)

/**
 * Whether a successful look that `began` at some time may declare periods missed, and the state with its grace. A file
 * that waits for `stableFor` may have come in time, so it gets one such wait to prove complete.
 */
export const afterGrace = (given: State, began: number, now: number): readonly [isOver: boolean, State] => {
  const { graceUntil = now + given.plan.stableFor, ...state } = given
  const isSettling = state.left?.waiting?.first.some(({ waitsFor }) => waitsFor === "stability") ?? false
  return isSettling && expectedAt(state) <= began && began < graceUntil
    ? [false, { ...state, graceUntil }]
    : [true, state]
}
