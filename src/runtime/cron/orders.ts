// What an order does to a schedule. An order takes effect at its own time, after the ticks that came before it.
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { isSameData } from "../../internal/roundTrip.ts"
import { backfilled } from "./backfill.ts"
import { fromBackfillTicks } from "./formats/format2.ts"
import { dropped } from "./pass.ts"
import { beginsNow, type CronPlan, firstTick, grace, haveSameTicks, spanUpTo, tickAfter } from "./plan.ts"
import { noSkips, Period, withOldTimes } from "./skips.ts"
import { advanced, dueTicks, pauseSkipped, type State, toTrigger, Version } from "./state.ts"

const at = Schema.Finite

/** What an operator or a deploy asks of a schedule. It is stored: add optional keys, and change none. */
export const Order = Schema.Union([
  Schema.TaggedStruct("Replan", { at, version: Version }),
  Schema.TaggedStruct("Pause", { at: Schema.optionalKey(at) }),
  Schema.TaggedStruct("Unpause", { at }),
  Schema.TaggedStruct("Trigger", { at }),
  Schema.TaggedStruct("SkipPending", { at, to: Schema.Finite }),
  Schema.TaggedStruct("BackfillPeriod", { at, ...Period.fields, force: Schema.Boolean }),
  // Only format 2 sent this order.
  Schema.TaggedStruct("Backfill", { ticks: Schema.Array(Schema.Finite) })
])
export type Order = typeof Order.Type

/** Formats 1 and 2 sent a new version as a state, with its first tick in place of a time. */
export const fromPlanned = ({ plan, start, tick }: State): Order => ({
  _tag: "Replan",
  at: tick - 1,
  version: { plan, ...(start && { start }) }
})

/**
 * Among the handlers, `from: new Date()` is a different time in each process. An interval must not begin anew with each
 * process.
 */
const keepingPhase = (before: CronPlan, version: Version, now: number): Version => {
  const { plan, start } = version
  const isRestart = start === undefined && beginsNow(plan, now) && before.every === plan.every
  return isRestart && before.from !== undefined && before.from <= now + grace
    ? { plan: { ...plan, from: before.from } }
    : version
}

/** The first tick after a schedule's times have changed. It comes after every tick of the old times. */
const tickOnChange = (before: CronPlan, plan: CronPlan, now: number): number => {
  const lastOld = spanUpTo(before, tickAfter(before, now - grace - 1), now)?.last
  return Math.max(firstTick(plan, now), lastOld === undefined ? -Infinity : tickAfter(plan, lastOld))
}

/**
 * Ticks that are due already keep their times and their payload. A change of `overlap` or `missed` applies to them too.
 */
const replanned = (state: State, given: Version, now: number): State => {
  const [before, version] = [Struct.pick(state, ["plan", "start"]), keepingPhase(state.plan, given, now)]
  if (isSameData(before, version)) return state
  const due = (state.due ?? []).map((each) => (each.isBackfill ? each : { version: before, ...each }))
  if (haveSameTicks(state.plan, version.plan)) return { ...state, ...version, due }
  const skips = withOldTimes(pauseSkipped(state).skips ?? noSkips, state.plan)
  return { ...state, ...version, due, skips, tick: tickOnChange(state.plan, version.plan, now) }
}

/**
 * The state that an order leads to. The order has been received by the time `latest`, whatever its sender's clock said.
 */
export const ordered = (given: State, order: Order, latest: number): State => {
  const time = Math.max(given.now ?? 0, Math.min(("at" in order && order.at) || 0, latest))
  const state = advanced(given, time)
  const { due = [] } = state
  switch (order._tag) {
    case "Replan":
      return replanned(state, order.version, time)
    case "Pause":
      return { ...state, paused: true, due: due.map((each) => (each.isBackfill ? { ...each, isHeld: true } : each)) }
    case "Unpause":
      return {
        ...Struct.omit(pauseSkipped(state), dueTicks(state).length > 0 ? ["paused"] : ["paused", "retryAt"]),
        due: due.map((each) => Struct.omit(each, ["isHeld"]))
      }
    case "Trigger":
      return { ...state, due: [...due, { ...toTrigger(order.at), since: time }] }
    case "SkipPending":
      return dropped(state, order.to)
    case "BackfillPeriod":
      return backfilled(state, order).state
    case "Backfill":
      return { ...state, due: [...due, ...fromBackfillTicks(order.ticks, time)] }
  }
}

/** Applies several orders, in the sequence in which they were stored. */
export const allOrdered = (state: State, orders: ReadonlyArray<Order>, latest: number): State =>
  orders.reduce((before, order) => ordered(before, order, latest), state)
