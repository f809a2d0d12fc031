// Reads a schedule from its own run, with the orders that are stored and that no worker has carried out yet.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { findRun, unlessMissing } from "../contract/ownRuns.ts"
import { Engine } from "../contract/service.ts"
import { engineTime } from "../contract/time.ts"
import type { RunSummary } from "../contract/views.ts"
import { fromFormat2 } from "../cron/formats/format2.ts"
import { allOrdered, fromPlanned, Order } from "../cron/orders.ts"
import { State } from "../cron/state.ts"
import type { Event, SignalMessage } from "../model/history.ts"
import { movesTo } from "../model/moves.ts"
import { hasStopped, scheduleOf, schedulePrefix } from "../model/ownRuns.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"
import * as Signal from "../Signal.ts"
import { apartFromHooks } from "../model/hook.ts"
import * as Workflow from "../Workflow.ts"

/** An order for a schedule. */
export const Ordered = Signal.make("Ordered", Order)

/** A new version of a schedule, as formats 1 and 2 sent it. */
export const Planned = Signal.make("Planned", State)

/** A schedule's own run, active or not, with its state or else the reason why this process cannot decrypt the state. */
export type Stored = {
  readonly run: RunSummary
  /** The task list on which the run has yet to start again, if it has been ended for a move. */
  readonly movesTo: string | undefined
} & ({ readonly state: State } | { readonly encrypted: string })

/** The task list on which the next order starts a schedule's run again, if that run has failed or was ended for a move. */
const restartsOn = ({ movesTo, run }: Stored): string | undefined => (hasStopped(run) ? run.taskList : movesTo)

/** Whether a schedule has not been removed. */
export const isActive = (stored: Stored): boolean =>
  stored.run.endedAt === undefined || restartsOn(stored) !== undefined

const [isState, isOrder] = [Schema.is(State), Schema.is(Order)]

const toOrders = ({ signal, value }: SignalMessage): Array<Order> => {
  if (signal === Planned.name && isState(value)) return [fromPlanned(value)]
  return signal === Ordered.name && isOrder(value) ? [value] : []
}

/**
 * Whether a signal may stop runs from starting, or change which ticks there are up to a time. A signal that cannot be
 * decrypted is assumed to do so.
 */
const bearsOnTicks = ({ signal, value }: SignalMessage, time: number): boolean => {
  if (signal !== Ordered.name) return false
  if (!isOrder(value) || value._tag === "Pause" || value._tag === "SkipPending") return true
  return (value._tag === "Replan" || value._tag === "Unpause") && value.at < time
}

/**
 * Whether an order that bears on ticks is stored, but had not reached the body when the body asked for its pass. That
 * happens if the run's owner hears of the order late. An order moves from the inbox to the history, so the inbox is
 * read first.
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
 * A schedule's state with all stored orders, unless it cannot be read. Its run continues as new once it has taken
 * orders, so its history has only the orders that its payload lacks.
 */
export const stateIn = (
  history: ReadonlyArray<Event>,
  inbox: ReadonlyArray<SignalMessage>,
  now: number
): State | undefined => {
  const payload = history.findLast((event) => event._tag === "RunStarted" || event._tag === "ContinuedAsNew")?.payload
  if (!isState(payload)) return undefined
  const recorded = history.flatMap((event): ReadonlyArray<SignalMessage> =>
    event._tag === "SignalReceived" ? [event] : event._tag === "ContinuedAsNew" ? event.signals : []
  )
  const signals = new Map([...recorded, ...inbox].map((signal) => [signal.key, signal]))
  return allOrdered(fromFormat2(payload), [...signals.values()].flatMap(toOrders), now)
}

/** Reads a schedule's own run, and gives `undefined` for any other run. `inbox` must have been read before. */
const readRun = Effect.fnUntraced(function* (
  run: RunSummary,
  inbox: ReadonlyArray<SignalMessage>
): Effect.fn.Return<Stored | undefined, WorkflowError, Engine> {
  if (scheduleOf(run) === undefined) return undefined
  const engine = yield* Engine
  const state = stateIn(yield* engine.history(run.id), inbox, yield* engineTime)
  if (state === undefined) {
    const { encrypted, outcome } = yield* engine.describe(run.id)
    return encrypted === undefined ? undefined : { run, movesTo: movesTo(outcome), encrypted }
  }
  if (run.endedAt === undefined) return { run, movesTo: undefined, state }
  const now = yield* findRun(run.id)
  // The run that takes its place may have started since the summary was read.
  return now?.key === run.key ? { run, movesTo: movesTo(now.outcome), state } : yield* readSchedule(scheduleOf(run)!)
})

/** The schedule with this name, even if it has been removed. */
export const readSchedule = (name: string): Effect.Effect<Stored | undefined, WorkflowError, Engine> =>
  Engine.use((engine) => Effect.all([engine.summary(schedulePrefix + name), engine.inbox(schedulePrefix + name)])).pipe(
    Effect.flatMap(([run, inbox]) => readRun(run, inbox)),
    unlessMissing
  )

/** Stores an order, and starts the schedule's run from a state unless that run is active. */
export const startOrOrder = (
  { id, taskList, workflow }: Pick<RunSummary, "id" | "taskList" | "workflow">,
  state: State,
  order: Order,
  key?: string
): Effect.Effect<unknown, WorkflowError, Engine> =>
  // The run never ends, and neither would its trace.
  Effect.withTracerEnabled(
    Workflow.make(workflow, { payload: State }).startOrSignal(state, {
      id,
      taskList,
      signal: Ordered,
      value: order,
      key
    }),
    false
  ).pipe(apartFromHooks)

/**
 * Stores an order for an active schedule. If the schedule has stopped or is between two task lists, the order starts its
 * run again.
 */
export const sendOrder = (
  name: string,
  stored: Stored,
  order: Order,
  key?: string
): Effect.Effect<unknown, WorkflowError, Engine> => {
  const taskList = restartsOn(stored)
  if (taskList !== undefined && "state" in stored)
    return startOrOrder({ ...stored.run, taskList }, stored.state, order, key)
  return Effect.catchReason(Ordered.send(stored.run.id, order, { key }), "WorkflowError", "AlreadyEnded", (_, error) =>
    Effect.flatMap(readSchedule(name), (now) =>
      now !== undefined && isActive(now) ? sendOrder(name, now, order, key) : Effect.fail(error)
    )
  )
}
