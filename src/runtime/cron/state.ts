// What a schedule has left to do. Each tick that has come is in `due`, until it has its run or is among the `skips`.
import * as Schema from "effect/Schema"
import { StoredStart } from "../model/StoredStart.ts"
import { CronPlan, spanUpTo, tickAfter, Times } from "./plan.ts"
import { noSkips, Skips, withSkipped } from "./skips.ts"

const [flag, time] = [Schema.optionalKey(Schema.Boolean), Schema.optionalKey(Schema.Finite)]

/** A schedule's options at one time. */
export const Version = Schema.Struct({
  plan: CronPlan,
  /**
   * The start to make at each tick, if the schedule was created at run time. Otherwise the worker's code has that
   * start.
   */
  start: Schema.optionalKey(StoredStart)
})
export type Version = typeof Version.Type

/** A span of ticks that have come, a span of a backfill, or one trigger. */
export const Due = Schema.Struct({
  first: Schema.Finite,
  last: Schema.Finite,
  isTrigger: flag,
  isBackfill: flag,
  /** When the entry became due, if that may be later than its own time. */
  since: time,
  /**
   * The version under which the entry became due, if the schedule has changed since. A backfill uses the current
   * version.
   */
  version: Schema.optionalKey(Version),
  /** The times that produced a backfill's ticks. */
  times: Schema.optionalKey(Times),
  /** Set if the schedule was paused after this backfill was ordered. */
  isHeld: flag,
  /**
   * Set if an operator has skipped the entry. The entry stays until a pass has made sure that no lost attempt has
   * started its run.
   */
  isDropped: flag,
  /** Why the entry's first run could not be started, since when, and when to try again. */
  failure: Schema.optionalKey(Schema.Struct({ message: Schema.String, since: Schema.Finite, retryAt: Schema.Finite }))
})
export type Due = typeof Due.Type

/** A run that a schedule has started: what follows the `@` in its id, and when it began. */
export const Started = Schema.Struct({
  suffix: Schema.String,
  at: Schema.Finite,
  isBackfill: flag,
  /**
   * Present if a backfill has made the run late: by how much, and the first tick after the run's start, which therefore
   * waits for the run.
   */
  delay: Schema.optionalKey(Schema.Struct({ millis: Schema.Finite, nextTick: Schema.Finite }))
})
export type Started = typeof Started.Type

const ticks = Schema.optionalKey(Schema.Array(Schema.Finite))

/** The payload of a schedule's own run. It is stored: add optional keys, and change none. */
export const State = Schema.Struct({
  ...Version.fields,
  /** The first tick that is not due or skipped yet. This tick may be after the plan's `until`. */
  tick: Schema.Finite,
  /** The time up to which all orders are applied. */
  now: time,
  /** The time of a pass that has been asked for, and has not been made. */
  passAt: time,
  paused: flag,
  /** The due entries, in the order in which they became due. */
  due: Schema.optionalKey(Schema.Array(Due)),
  /** When to retry the first due tick, and the first tick of a backfill, while they wait for an earlier run. */
  retryAt: time,
  backfillAt: time,
  /** The runs that may still be running, followed by the schedule's latest run. */
  runs: Schema.optionalKey(Schema.Array(Started)),
  skips: Schema.optionalKey(Skips),
  /** Set once a pass has found that the schedule's own run can have labels. */
  takesLabels: flag,
  /** Where format 2 kept triggers and backfills. */
  triggered: ticks,
  backfill: ticks
})
export type State = typeof State.Type

/** The entry of a trigger. */
export const toTrigger = (at: number): Due => ({ first: at, last: at, isTrigger: true })

/** Whether an entry holds regular ticks, and is neither a trigger nor a backfill. */
export const isLive = ({ isBackfill, isTrigger }: Due): boolean => !isTrigger && !isBackfill

/** The due ticks, without triggers and backfills. */
export const dueTicks = ({ due = [] }: State): Array<Due> => due.filter(isLive)

/** The span of a backfill that goes next. A backfill gives way to the ticks that are due. */
export const nextBackfill = (state: State): Due | undefined =>
  dueTicks(state).length > 0 ? undefined : state.due?.find(({ isBackfill, isHeld }) => isBackfill && !isHeld)

/** The version that an entry starts its runs with. */
export const versionOf = (state: State, due: Due): Version => due.version ?? state

/** The times that produced an entry's ticks. */
export const timesOf = (state: State, due: Due): Times => due.times ?? versionOf(state, due).plan

/** The state at a time, by which all earlier ticks have become due. A paused schedule stays at its tick. */
export const advanced = (given: State, time: number): State => {
  const { due = [], now: since = -Infinity } = given
  const state = { ...given, due, now: Math.max(time, since) }
  const span = state.paused ? undefined : spanUpTo(state.plan, state.tick, state.now)
  if (span === undefined) return state
  const before = due.at(-1)
  const isOpen = before && isLive(before) && !before.version && !before.isDropped
  return {
    ...state,
    due:
      isOpen && tickAfter(state.plan, before.last) === span.first
        ? due.with(-1, { ...before, last: span.last })
        : [...due, span.first < since ? { ...span, since } : span],
    tick: tickAfter(state.plan, span.last)
  }
}

/** Skips the ticks that a pause has passed so far. */
export const pauseSkipped = (state: State): State => {
  const { now = 0, paused, plan, skips = noSkips, tick } = state
  const span = paused && spanUpTo(plan, tick, now)
  return span ? { ...state, tick: tickAfter(plan, span.last), skips: withSkipped(skips, plan, span, "paused") } : state
}

/** Whether the schedule's last tick has come. */
export const isOver = ({ plan, tick }: State): boolean => tick > (plan.until ?? Infinity)

const readyAt = (due: Due | undefined, retryAt = 0): number =>
  due ? Math.max(retryAt, due.failure?.retryAt ?? 0, isLive(due) ? due.first : 0) : Infinity

/** When the schedule next has to look at a tick. */
export const tickDueAt = (state: State): number =>
  Math.min(state.paused || isOver(state) ? Infinity : state.tick, readyAt(dueTicks(state)[0], state.retryAt))

/** When the schedule next has anything to do. */
export const dueAt = (state: State): number =>
  (state.due ?? []).reduce(
    (time, due) => Math.min(time, due.isDropped ? 0 : due.isTrigger ? readyAt(due) : Infinity),
    Math.min(tickDueAt(state), readyAt(nextBackfill(state), state.backfillAt))
  )
