// What a schedule has left to do. Each tick that has come is in `due`, until it has its run or is among the `skips`.
import * as Schema from "effect/Schema"
import { StoredStart } from "../model/StoredStart.ts"
import { CronPlan, spanUpTo, tickAfter } from "./plan.ts"
import { noSkips, Skips, withSkipped } from "./skips.ts"

/** A schedule's options at one time. */
export const Version = Schema.Struct({
  plan: CronPlan,
  /** What it starts, if it was created at run time. Otherwise its worker knows. */
  start: Schema.optionalKey(StoredStart)
})
export type Version = typeof Version.Type

/** A span of ticks that have come, or one trigger. */
export const Due = Schema.Struct({
  first: Schema.Finite,
  last: Schema.Finite,
  isTrigger: Schema.optionalKey(Schema.Boolean),
  /** When a trigger became due. That is later than its own time if its order was held up. */
  since: Schema.optionalKey(Schema.Finite),
  /** The version that it came under, if the schedule has changed since. */
  version: Schema.optionalKey(Version)
})
export type Due = typeof Due.Type

/** A run that a schedule has started: what follows the `@` in its id, and when it began. */
export const Started = Schema.Struct({ suffix: Schema.String, at: Schema.Finite })
export type Started = typeof Started.Type

const times = Schema.optionalKey(Schema.Array(Schema.Finite))

/** The payload of a schedule's own run. It is stored: add optional keys, and change none. */
export const State = Schema.Struct({
  ...Version.fields,
  /** The first tick that is not due or skipped yet. It may be after the plan's `until`. */
  tick: Schema.Finite,
  /** The time up to which all orders are applied. Formats 1 and 2 have none. */
  now: Schema.optionalKey(Schema.Finite),
  /** The time of a turn that has been asked for, and has not been taken. */
  turnAt: Schema.optionalKey(Schema.Finite),
  paused: Schema.optionalKey(Schema.Boolean),
  /** In the order in which they came. */
  due: Schema.optionalKey(Schema.Array(Due)),
  /** When to try the first due tick again, if it waits for an earlier run. */
  retryAt: Schema.optionalKey(Schema.Finite),
  /** The past ticks that are still to start, since when there have been any, and when to try the first. */
  backfill: times,
  backfillSince: Schema.optionalKey(Schema.Finite),
  backfillAt: Schema.optionalKey(Schema.Finite),
  /** Its latest run, after those that may still be going. Formats 1 and 2 did not keep them. */
  runs: Schema.optionalKey(Schema.Array(Started)),
  skips: Schema.optionalKey(Skips),
  /** Where format 2 kept triggers. */
  triggered: times
})
export type State = typeof State.Type

/** The entry of a trigger. */
export const toTrigger = (at: number): Due => ({ first: at, last: at, isTrigger: true })

/** The due ticks, without the triggers. */
export const dueTicks = ({ due = [] }: State): Array<Due> => due.filter(({ isTrigger }) => !isTrigger)

/** The version that a tick or a trigger starts its run with. */
export const versionOf = (state: State, due: Due): Version => due.version ?? state

/** The state at a time, by which all earlier ticks have become due. A paused schedule stays at its tick. */
export const advanced = ({ triggered = [], ...given }: State, time: number): State => {
  const due = [...triggered.map(toTrigger), ...(given.due ?? [])]
  const state = { ...given, due, now: Math.max(time, given.now ?? time) }
  const span = state.paused ? undefined : spanUpTo(state.plan, state.tick, state.now)
  if (span === undefined) return state
  const before = due.at(-1)
  const follows = before && !before.isTrigger && !before.version && tickAfter(state.plan, before.last) === span.first
  return {
    ...state,
    due: follows ? due.with(-1, { ...before, last: span.last }) : [...due, span],
    tick: tickAfter(state.plan, span.last)
  }
}

/** Skips the ticks that a pause has passed so far. */
export const pauseSkipped = (state: State): State => {
  const { now = 0, paused, plan, skips = noSkips, tick } = state
  const span = paused && spanUpTo(plan, tick, now)
  return span ? { ...state, tick: tickAfter(plan, span.last), skips: withSkipped(skips, plan, span, "paused") } : state
}

/** Whether its last tick has come. */
export const isOver = ({ plan, tick }: State): boolean => tick > (plan.until ?? Infinity)

/** When it next has to look at a tick. */
export const tickDueAt = (state: State): number => {
  const [waiting] = dueTicks(state)
  return Math.min(
    state.paused || isOver(state) ? Infinity : state.tick,
    waiting ? (state.retryAt ?? waiting.first) : Infinity
  )
}

/** When it next has anything to do. A backfill gives way to the ticks that are due. */
export const dueAt = (state: State): number => {
  const { backfill = [], backfillAt = 0, due = [], triggered = [] } = state
  if (triggered.length > 0 || due.some(({ isTrigger }) => isTrigger)) return 0
  return Math.min(tickDueAt(state), backfill.length > 0 && due.length === 0 ? backfillAt : Infinity)
}
