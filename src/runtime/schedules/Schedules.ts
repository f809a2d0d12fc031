/**
 * A schedule starts a workflow or a job at the times of a cron expression, or at an interval. It is itself a run, with
 * the id `schedule:NAME`, so each tick happens once however many workers have it.
 */
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { optionsProblem } from "../../internal/options.ts"
import { counted, messageOf, oneLine } from "../../internal/text.ts"
import { runOptionsOf } from "../contract/options.ts"
import type { Engine } from "../contract/service.ts"
import { requestOf, toStoredStart } from "../contract/storedStart.ts"
import { engineTime } from "../contract/time.ts"
import type { Order } from "../cron/orders.ts"
import { nextOf } from "../cron/plan.ts"
import { advanced } from "../cron/state.ts"
import { defaultTaskList } from "../model/definition.ts"
import { combine, type Handler } from "../model/handler.ts"
import { schedulePrefix } from "../model/ownRuns.ts"
import type { StartRequest } from "../model/Starter.ts"
import { type StoreError, WorkflowError } from "../model/WorkflowError.ts"
import * as Runs from "../Runs.ts"
import { describeSchedule, type Description, pendingOf, scheduleNames } from "./describe.ts"
import { install } from "./install.ts"
import { type CreateOptions, type Options, toPlan } from "./options.ts"
import { atStartup } from "./startup.ts"
import { Ordered, readSchedule } from "./stored.ts"
import { builtInTicker, makeTicker } from "./ticker.ts"
import { tickId, triggeredId } from "./ticks.ts"

export type { CronPlan } from "../cron/plan.ts"
export type { SkippedTicks } from "../cron/skips.ts"
export type { Description } from "./describe.ts"
export type { CreateOptions, Options, Payloads, Timing } from "./options.ts"

const invalid = (name: string, message: string): WorkflowError =>
  new WorkflowError({ id: schedulePrefix + oneLine(String(name)), reason: { _tag: "Invalid", message } })

const notFound = (name: string): WorkflowError =>
  new WorkflowError({ id: schedulePrefix + name, reason: { _tag: "NotFound" } })

/**
 * Makes a schedule, to be listed among a worker's handlers. It is active from the first start of such a worker, and
 * a worker with other options changes it. Throws if the name or an option is invalid.
 *
 * @example
 * ```ts
 * import { DateTime, Schema } from "effect"
 * import { Schedules, Workflow } from "effect-pulse"
 *
 * const Report = Workflow.make("Report", { payload: { day: Schema.String } })
 * const nightly = Schedules.make("nightly", {
 *   workflow: Report,
 *   cron: "0 2 * * *",
 *   timeZone: "Europe/Berlin",
 *   payload: (tick) => ({ day: DateTime.formatIsoDate(tick) })
 * })
 * ```
 */
export const make = <Payload>(name: string, options: Options<Payload>): Handler => {
  const plan = toPlan(name, options)
  const { payload, workflow } = options
  const start = (id: string, value: unknown) => workflow.start(value as Payload, { id, ...runOptionsOf(options) })
  const ticker = makeTicker(schedulePrefix + name, (id, tick) =>
    start(id, Predicate.isFunction(payload) ? payload(tick) : payload)
  )
  // A value that does not fit its Schema stops the worker now, and not each tick later.
  const check = Predicate.isFunction(payload) ? Effect.void : Effect.suspend(() => requestOf(start(name, payload)))
  const onStart = (taskList: string) => Effect.andThen(check, install(ticker, name, { plan }, taskList))
  return combine(Effect.succeed([...ticker.handlers, atStartup(onStart)]))
}

const stateOf = Effect.fnUntraced(function* (name: string) {
  const stored = yield* readSchedule(name)
  if (stored === undefined || stored.run.endedAt !== undefined) return yield* notFound(name)
  return "state" in stored ? stored.state : yield* invalid(name, stored.encrypted)
})

/**
 * Creates a schedule at run time, or changes the one that has this name. Any worker on the workflow's task list runs it.
 *
 * @example
 * ```ts
 * import { Schema } from "effect"
 * import { Schedules, Workflow } from "effect-pulse"
 *
 * const Remind = Workflow.make("Remind", { payload: { user: Schema.String } })
 *
 * const remindDaily = (user: string, timeZone: string) =>
 *   Schedules.create(`remind-${user}`, { workflow: Remind, cron: "0 9 * * *", timeZone, payload: { user } })
 * ```
 */
export const create = Effect.fnUntraced(function* <Payload>(
  name: string,
  options: CreateOptions<Payload>
): Effect.fn.Return<void, WorkflowError, Engine> {
  const plan = yield* Effect.try({
    try: () => toPlan(name, options),
    catch: (error) => invalid(name, messageOf(error))
  })
  const first = options.workflow.start(options.payload as Payload, { id: name, ...runOptionsOf(options) })
  const start = toStoredStart(yield* requestOf<StartRequest>(first))
  yield* install(builtInTicker, name, { plan, start }, start.taskList ?? defaultTaskList)
})

/** Stores an order, and gives its time. */
const order = (name: string, toOrder: (now: number) => Order): Effect.Effect<number, WorkflowError, Engine> =>
  Effect.tap(Effect.andThen(stateOf(name), Effect.map(engineTime, Math.floor)), (now) =>
    Ordered.send(schedulePrefix + name, toOrder(now))
  )

/**
 * Skips a schedule's ticks from now until `unpause`. Its runs go on, and the ticks that have come already still start.
 * It fails with `NotFound` if there is no such schedule.
 */
export const pause = (name: string): Effect.Effect<void, WorkflowError, Engine> =>
  Effect.asVoid(order(name, (at) => ({ _tag: "Pause", at })))

/** Lets a paused schedule go on with its next tick. Those of the pause stay skipped, and `backfill` starts them. */
export const unpause = (name: string): Effect.Effect<void, WorkflowError, Engine> =>
  Effect.asVoid(order(name, (at) => ({ _tag: "Unpause", at })))

/** Has a schedule start one run now, also while it is paused or an earlier run goes on. It gives the id that this run will have. */
export const trigger = (name: string): Effect.Effect<string, WorkflowError, Engine> =>
  Effect.map(
    order(name, (at) => ({ _tag: "Trigger", at })),
    (at) => triggeredId(name, at)
  )

/** The ticks at or after `from`, and at or before `to`. */
export interface BackfillOptions {
  readonly from: DateTime.DateTime.Input
  readonly to: DateTime.DateTime.Input
}

const mostTicks = 1000

/**
 * Has a schedule start the runs of some past ticks, and gives their ids. A tick that has its run is left alone. Unless
 * `overlap` is `"allow"`, each run waits for the one before.
 */
export const backfill = Effect.fnUntraced(function* (
  name: string,
  options: BackfillOptions
): Effect.fn.Return<ReadonlyArray<string>, WorkflowError, Engine> {
  const unknown = optionsProblem("a backfill", options, { from: true, to: true })
  if (unknown !== undefined) return yield* invalid(name, unknown)
  const [{ plan }, now] = [yield* stateOf(name), yield* engineTime]
  const [from = Number.NaN, to = Number.NaN] = [options.from, options.to].map((time) =>
    Option.getOrUndefined(Option.map(DateTime.make(time), DateTime.toEpochMillis))
  )
  if (!(from <= to)) return yield* invalid(name, "from and to must be points in time, and from must not be the later.")
  const [next, ticks] = [nextOf(plan), new Array<number>()]
  for (let tick = next(from - 1); tick <= Math.min(to, now, plan.until ?? Infinity); tick = next(tick)) {
    if (ticks.push(tick) > mostTicks)
      return yield* invalid(name, `one backfill may have ${mostTicks} ticks. Choose a shorter time.`)
  }
  yield* Ordered.send(schedulePrefix + name, { _tag: "Backfill", at: Math.floor(now), ticks })
  return ticks.map((tick) => tickId(name, tick))
})

/** The active schedules, sorted by name. */
export const list: Effect.Effect<ReadonlyArray<Description>, StoreError | WorkflowError, Engine> = Effect.gen(
  function* () {
    const found = yield* Effect.forEach(yield* scheduleNames, describeSchedule, { concurrency: 10 })
    for (const each of found)
      if (each && "encrypted" in each)
        yield* Effect.logWarning(`Schedule "${each.name}" is left out. ${each.encrypted}`)
    return found.flatMap((each) => (each === undefined || "encrypted" in each ? [] : each))
  }
)

/**
 * Ends a schedule, and leaves its runs alone. What it had still to start is dropped, and counted in its own run's last
 * event. If it is among the handlers, take it out first, or the next worker brings it back.
 */
export const remove = Effect.fnUntraced(function* (name: string): Effect.fn.Return<boolean, WorkflowError, Engine> {
  const stored = yield* readSchedule(name)
  if (stored === undefined) return yield* notFound(name)
  const pending = "state" in stored && pendingOf(name, advanced(stored.state, Math.floor(yield* engineTime)))
  const left = pending ? pending.ticks + pending.backfill + pending.triggered.length : 0
  const note = `the schedule was removed${left > 0 ? `, with ${counted(left, "run")} still to start` : ""}.`
  return yield* Runs.terminate(stored.run.id, { note })
})
