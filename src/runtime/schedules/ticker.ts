// A schedule is itself a run, so each tick happens once however many workers have it.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { Engine } from "../contract/service.ts"
import { fromStoredStart } from "../contract/storedStart.ts"
import { fromFormat2, isOfFormat2 } from "../cron/formats/format2.ts"
import { allOrdered, fromPlanned, type Order } from "../cron/orders.ts"
import { dueAt, State } from "../cron/state.ts"
import { labelsFor } from "../cron/trouble.ts"
import { defineActivity } from "../model/activity.ts"
import { scheduleWorkflow } from "../model/builtIn.ts"
import { CurrentRun } from "../model/CurrentRun.ts"
import type { Handler } from "../model/handler.ts"
import { passSuffix, schedulePrefix } from "../model/ownRuns.ts"
import { aheadOfBacklog } from "../model/precedence.ts"
import * as Signal from "../Signal.ts"
import * as Workflow from "../Workflow.ts"
import type { StartRun } from "./Pass.ts"
import { Ordered, Planned } from "./stored.ts"
import { makePass } from "./ticks.ts"

/** The code of an attempt at a tick that has failed. */
export const tickFailed = "TICK_FAILED"

/** The workflow of a schedule's own run, with its code. */
export interface Ticker {
  readonly workflow: Workflow.Workflow<State, void, never>
  readonly handlers: ReadonlyArray<Handler>
}

/** A pass that has found an unseen order is held, and the run waits up to this many milliseconds to get that order. */
const afterHeldPass = 1000

/** The next order, unless none comes in time. */
const orderWithin = (millis: number): Effect.Effect<Array<Order>, never, CurrentRun> =>
  Effect.map(Effect.timeoutOption(Signal.receiveAny([Planned, Ordered]), millis), (next) =>
    Option.toArray(next).map(({ signal, value }) => (signal === "Planned" ? fromPlanned(value) : value))
  )

/** Every order that is stored. After an outage a timer fires before the later orders are delivered. */
const storedOrders = Effect.fnUntraced(function* (state: State) {
  if (!isOfFormat2(state)) return yield* Ordered.receiveAll
  // Format 1 or 2 has stored this state, so signals of both names may wait, and their order counts.
  const orders: Array<Order> = []
  for (let next; (next = yield* orderWithin(1)).length > 0;) orders.push(...next)
  return orders
})

/** Makes the ticker that has a name. */
export const makeTicker = (name: string, startRun: StartRun): Ticker => {
  const workflow = Workflow.make(name, { payload: State })
  const Tick = defineActivity(name + passSuffix, {
    payload: State,
    success: State,
    classify: () => ({ category: "SERVER_ERROR", code: tickFailed }),
    ...aheadOfBacklog("pulse/ticks")
  })

  const pass = (state: State) => Effect.catch(Tick.execute(state), () => Effect.as(Effect.sleep("1 minute"), state))

  const nextState = Effect.fnUntraced(function* ({ passAt, ...given }: State) {
    const before = fromFormat2(given)
    // A test's clock has fractions, and a wait of less than a nanosecond would end at once, again and again.
    const wait = passAt === undefined ? Math.ceil(dueAt(before) - (yield* Clock.currentTimeMillis)) : afterHeldPass
    if (!(yield* CurrentRun).rules.drainsOrders) {
      const orders = yield* orderWithin(Math.max(1, wait))
      return orders.length > 0 ? allOrdered(before, orders, yield* Clock.currentTimeMillis) : yield* pass(given)
    }
    const orders = [...(wait > 0 ? yield* orderWithin(wait) : []), ...(yield* storedOrders(given))]
    const now = yield* Clock.currentTimeMillis
    const state = allOrdered(before, orders, now)
    return dueAt(state) > now ? state : yield* pass({ ...state, passAt: Math.max(now, state.now ?? now) })
  })

  const tick = Tick.implement((state, { run }) => makePass(run!.id.slice(schedulePrefix.length), state, startRun))
  const body = workflow.implement(
    Effect.fnUntraced(function* (given) {
      const state = yield* nextState(given)
      if (state.takesLabels) yield* Workflow.label(labelsFor(state, yield* Workflow.labels))
      return yield* workflow.continueAsNew(state)
    })
  )
  // The cast drops `Engine` from the services, because every worker has one.
  return { workflow, handlers: [body, tick as Handler] }
}

/** The ticker of the schedules that are created at run time. Every worker has it. */
export const builtInTicker: Ticker = makeTicker(scheduleWorkflow, (id, _, { start }) =>
  Engine.use((engine) => engine.start(fromStoredStart(start!, id)))
)
