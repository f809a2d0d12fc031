// A schedule is itself a run, so each tick happens once however many workers have it.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { Engine } from "../contract/service.ts"
import { fromStoredStart } from "../contract/storedStart.ts"
import { allOrdered, fromPlanned, type Order } from "../cron/orders.ts"
import { dueAt, State } from "../cron/state.ts"
import { defineActivity } from "../model/activity.ts"
import { scheduleWorkflow } from "../model/builtIn.ts"
import { CurrentRun } from "../model/CurrentRun.ts"
import type { Handler } from "../model/handler.ts"
import { schedulePrefix } from "../model/ownRuns.ts"
import * as Signal from "../Signal.ts"
import * as Workflow from "../Workflow.ts"
import { aheadOfBacklog } from "./startup.ts"
import { Ordered, Planned } from "./stored.ts"
import { type StartRun, takeTurn } from "./ticks.ts"

/** The code of an attempt at a tick that has failed. */
export const tickFailed = "TICK_FAILED"

/** The workflow of a schedule's own run, with its code. */
export interface Ticker {
  readonly workflow: Workflow.Workflow<State, void, never>
  readonly handlers: ReadonlyArray<Handler>
}

/** A turn that has found an unseen order is held, and the run waits up to so many milliseconds to get that order. */
const afterHeldTurn = 1000

/** The next order, unless none comes in time. */
const orderWithin = (millis: number): Effect.Effect<Array<Order>, never, CurrentRun> =>
  Effect.map(Effect.timeoutOption(Signal.receiveAny([Planned, Ordered]), millis), (next) =>
    Option.toArray(next).map(({ signal, value }) => (signal === "Planned" ? fromPlanned(value) : value))
  )

/** Every order that is stored. After an outage a timer fires before the later ones are delivered. */
const storedOrders = Effect.fnUntraced(function* ({ runs }: State) {
  if (runs !== undefined) return yield* Ordered.receiveAll
  // Format 1 or 2 has stored this state, so signals of both names may wait, and their order counts.
  const orders: Array<Order> = []
  for (let next; (next = yield* orderWithin(1)).length > 0;) orders.push(...next)
  return orders
})

/** Makes the ticker that has a name. */
export const makeTicker = (name: string, startRun: StartRun): Ticker => {
  const workflow = Workflow.make(name, { payload: State })
  const Tick = defineActivity(`${name}.tick`, {
    payload: State,
    success: State,
    classify: () => ({ category: "SERVER_ERROR", code: tickFailed }),
    ...aheadOfBacklog("pulse/ticks")
  })

  const turn = (state: State) => Effect.catch(Tick.execute(state), () => Effect.as(Effect.sleep("1 minute"), state))

  const nextState = Effect.fnUntraced(function* ({ turnAt, ...given }: State) {
    const wait = turnAt === undefined ? dueAt(given) - (yield* Clock.currentTimeMillis) : afterHeldTurn
    if (!(yield* CurrentRun).rules.drainsOrders) {
      const orders = yield* orderWithin(Math.max(1, wait))
      return orders.length > 0 ? allOrdered(given, orders, yield* Clock.currentTimeMillis) : yield* turn(given)
    }
    const orders = [...(wait > 0 ? yield* orderWithin(wait) : []), ...(yield* storedOrders(given))]
    const now = yield* Clock.currentTimeMillis
    const state = allOrdered(given, orders, now)
    return dueAt(state) > now ? state : yield* turn({ ...state, turnAt: Math.max(now, state.now ?? now) })
  })

  const tick = Tick.implement((state, { run }) => takeTurn(run!.id.slice(schedulePrefix.length), state, startRun))
  const body = workflow.implement((state) => Effect.flatMap(nextState(state), workflow.continueAsNew))
  // The cast drops `Engine` from the services, because every worker has one.
  return { workflow, handlers: [body, tick as Handler] }
}

/** The ticker of the schedules that are created at run time. Every worker has it. */
export const builtInTicker: Ticker = makeTicker(scheduleWorkflow, (id, _, { start }) =>
  Engine.use((engine) => engine.start(fromStoredStart(start!, id)))
)
