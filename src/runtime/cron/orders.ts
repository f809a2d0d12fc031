// What an order does to a schedule. It takes effect at its own time, after the ticks that came before it.
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { isSameData } from "../../internal/roundTrip.ts"
import { haveSameTicks, tickAfter } from "./plan.ts"
import { noSkips } from "./skips.ts"
import { advanced, dueTicks, pauseSkipped, type State, toTrigger, Version } from "./state.ts"

const at = Schema.Finite

/** What an operator or a deploy asks of a schedule. It is stored: add optional keys, and change none. */
export const Order = Schema.Union([
  Schema.TaggedStruct("Replan", { at, version: Version }),
  Schema.TaggedStruct("Pause", { at: Schema.optionalKey(at) }),
  Schema.TaggedStruct("Unpause", { at }),
  Schema.TaggedStruct("Trigger", { at }),
  Schema.TaggedStruct("Backfill", { at: Schema.optionalKey(at), ticks: Schema.Array(Schema.Finite) })
])
export type Order = typeof Order.Type

/** Formats 1 and 2 sent a new version as a state, with its first tick in place of a time. */
export const fromPlanned = ({ plan, start, tick }: State): Order => ({
  _tag: "Replan",
  at: tick - 1,
  version: { plan, ...(start && { start }) }
})

/** What is due already keeps the times and the payload that it came with. `overlap` and `missed` change for it too. */
const replanned = (state: State, version: Version, now: number): State => {
  const before = Struct.pick(state, ["plan", "start"])
  if (isSameData(before, version)) return state
  const due = (state.due ?? []).map((each) => ({ version: before, ...each }))
  if (haveSameTicks(state.plan, version.plan)) return { ...state, ...version, due }
  const skips = { ...(pauseSkipped(state).skips ?? noSkips), changedAt: now }
  return { ...state, ...version, due, skips, tick: tickAfter(version.plan, now) }
}

/** The state that an order leads to. It has been received by the time `latest`, whatever its sender's clock said. */
export const ordered = (given: State, order: Order, latest: number): State => {
  const time = Math.max(given.now ?? 0, Math.min(("at" in order && order.at) || 0, latest))
  const state = advanced(given, time)
  switch (order._tag) {
    case "Replan":
      return replanned(state, order.version, time)
    case "Pause":
      return { ...state, paused: true }
    case "Unpause":
      return Struct.omit(pauseSkipped(state), dueTicks(state).length > 0 ? ["paused"] : ["paused", "retryAt"])
    case "Trigger":
      return { ...state, due: [...(state.due ?? []), { ...toTrigger(order.at), since: time }] }
    case "Backfill": {
      const { backfill = [] } = state
      const since = backfill.length === 0 && { backfillSince: time }
      return { ...state, ...since, backfill: [...new Set([...backfill, ...order.ticks])] }
    }
  }
}

/** `ordered` for several, in the order in which they were stored. */
export const allOrdered = (state: State, orders: ReadonlyArray<Order>, latest: number): State =>
  orders.reduce((before, order) => ordered(before, order, latest), state)
