// Reads a schedule from its own run, with the orders that are stored and that no worker has carried out yet.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Engine } from "../contract/service.ts"
import { engineTime } from "../contract/time.ts"
import type { RunSummary } from "../contract/views.ts"
import { allOrdered, fromPlanned, Order } from "../cron/orders.ts"
import { State } from "../cron/state.ts"
import type { SignalMessage } from "../model/history.ts"
import { scheduleOf, schedulePrefix } from "../model/ownRuns.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"
import * as Signal from "../Signal.ts"
import { unlessMissing } from "./startup.ts"

/** An order for a schedule. */
export const Ordered = Signal.make("Ordered", Order)

/** A new version of a schedule, as formats 1 and 2 sent it. */
export const Planned = Signal.make("Planned", State)

/** A schedule's own run, active or not, with its state or else the reason why this process cannot decrypt that. */
export type Stored = { readonly run: RunSummary } & ({ readonly state: State } | { readonly encrypted: string })

const [isState, isOrder] = [Schema.is(State), Schema.is(Order)]

const toOrders = ({ signal, value }: SignalMessage): Array<Order> => {
  if (signal === Planned.name && isState(value)) return [fromPlanned(value)]
  return signal === Ordered.name && isOrder(value) ? [value] : []
}

/** Whether a signal may change which ticks there are up to a time. One that cannot be decrypted may. */
const bearsOnTicks = ({ signal, value }: SignalMessage, time: number): boolean =>
  signal === Ordered.name &&
  (!isOrder(value) || (value._tag !== "Trigger" && value._tag !== "Backfill" && (value.at ?? time) < time))

/**
 * Whether such an order is stored that the body had not got when it asked for its turn, as happens if its owner hears late. The
 * order moves from the inbox to the history, so they are read in that order.
 */
export const hasUnseenOrder = Effect.fnUntraced(function* (
  name: string,
  time: number
): Effect.fn.Return<boolean, WorkflowError, Engine> {
  const [engine, id] = [yield* Engine, schedulePrefix + name]
  const [inbox, history] = [yield* engine.inbox(id), yield* engine.history(id)]
  const since = history.slice(history.findLastIndex((event) => event._tag === "ActivityScheduled") + 1)
  const received = since.filter((event) => event._tag === "SignalReceived")
  return [...inbox, ...received].some((signal) => bearsOnTicks(signal, time))
})

/**
 * Reads a run, unless it is no schedule's. It continues as new once it has taken orders, so its history has only those
 * that its payload lacks. `inbox` must have been read before.
 */
export const readRun = Effect.fnUntraced(function* (
  run: RunSummary,
  inbox: ReadonlyArray<SignalMessage>
): Effect.fn.Return<Stored | undefined, WorkflowError, Engine> {
  if (scheduleOf(run) === undefined) return undefined
  const engine = yield* Engine
  const history = yield* engine.history(run.id)
  const payload = history.findLast((event) => event._tag === "RunStarted" || event._tag === "ContinuedAsNew")?.payload
  if (!isState(payload)) {
    const { encrypted } = yield* engine.describe(run.id)
    return encrypted === undefined ? undefined : { run, encrypted }
  }
  const recorded = history.flatMap((event): ReadonlyArray<SignalMessage> =>
    event._tag === "SignalReceived" ? [event] : event._tag === "ContinuedAsNew" ? event.signals : []
  )
  const signals = new Map([...recorded, ...inbox].map((signal) => [signal.key, signal]))
  return { run, state: allOrdered(payload, [...signals.values()].flatMap(toOrders), yield* engineTime) }
})

/** The schedule with a name, also if it has been removed. */
export const readSchedule = (name: string): Effect.Effect<Stored | undefined, WorkflowError, Engine> =>
  Engine.use((engine) => Effect.all([engine.summary(schedulePrefix + name), engine.inbox(schedulePrefix + name)])).pipe(
    Effect.flatMap(([run, inbox]) => readRun(run, inbox)),
    unlessMissing
  )
