/**
 * A schedule starts a workflow or a job at the times of a cron expression, or at an interval. The schedule is itself a
 * run, with the id `schedule:NAME`, so each tick happens once however many workers have it.
 */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { counted } from "../../internal/text.ts"
import { runOptionsOf } from "../contract/options.ts"
import { allReadable } from "../contract/ownRuns.ts"
import { Engine } from "../contract/service.ts"
import { requestOf, toStoredStart } from "../contract/storedStart.ts"
import { apartFromHooks } from "../model/hook.ts"
import { engineTime } from "../contract/time.ts"
import { outsideTransaction } from "../contract/transaction.ts"
import { dropSkipped } from "../cron/pass.ts"
import { advanced } from "../cron/state.ts"
import { defaultTaskList } from "../model/definition.ts"
import { combine, type Handler } from "../model/handler.ts"
import { hasStopped, schedulePrefix } from "../model/ownRuns.ts"
import type { StartRequest } from "../model/Starter.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import {
  type AccessReason,
  accessReasons,
  type InstallReason,
  installReasons,
  withDeclaredReasons,
  type WorkflowErrorOf
} from "../contract/reasons.ts"
import * as Runs from "../Runs.ts"
import { atStartup } from "./startup.ts"
import { allSchedules, type Description, pendingOf, sizeOfPending } from "./describe.ts"
import { install } from "./install.ts"
import { type CreateOptions, type Options, toPlan } from "./options.ts"
import { checked, notFound, pause, type SteeringError, steeringReasons } from "./steering.ts"
import { readSchedule } from "./stored.ts"
import { builtInTicker, makeTicker } from "./ticker.ts"

export type { CronPlan } from "../cron/plan.ts"
export type { SkippedTicks } from "../cron/skips.ts"
export type { Description } from "./describe.ts"
export type { CreateOptions, Options, Payloads, Timing } from "./options.ts"
export {
  backfill,
  type BackfillOptions,
  pause,
  type SkipOptions,
  skipPending,
  type SteeringError,
  trigger,
  unpause
} from "./steering.ts"

/**
 * Makes a schedule, to be listed among a worker's handlers. It is active from the first start of such a worker, and
 * a worker with other options changes it. Throws if the name or an option is invalid.
 *
 * A tick takes the next free slot, ahead of any backlog, and its run has its own priority and trace. A schedule is
 * refused if another run has the id `schedule:NAME`.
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
  // A payload that does not fit its Schema stops the worker now, instead of failing each tick later.
  const check = Predicate.isFunction(payload) ? Effect.void : Effect.suspend(() => requestOf(start(name, payload)))
  const onStart = (taskList: string) => Effect.andThen(check, install(ticker, name, { plan }, taskList))
  return combine(Effect.succeed([...ticker.handlers, atStartup(onStart)]))
}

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
export const create = Effect.fnUntraced(
  function* <Payload>(name: string, options: CreateOptions<Payload>): Effect.fn.Return<void, WorkflowError, Engine> {
    const plan = yield* checked(name, () => toPlan(name, options))
    const first = options.workflow.start(options.payload as Payload, { id: name, ...runOptionsOf(options) })
    const start = toStoredStart(yield* apartFromHooks(requestOf<StartRequest>(first)))
    yield* install(builtInTicker, name, { plan, start }, start.taskList ?? defaultTaskList)
  },
  (effect): Effect.Effect<void, WorkflowErrorOf<InstallReason>, Engine> => withDeclaredReasons(installReasons, effect)
)

/** The active schedules, sorted by name. It fails with a `StoreError` that names any schedule whose key this process lacks. */
export const list: Effect.Effect<
  ReadonlyArray<Description>,
  StoreError | WorkflowErrorOf<AccessReason>,
  Engine
> = withDeclaredReasons(
  accessReasons,
  Effect.flatMap(allSchedules, (all) => allReadable("schedules", all))
)

/**
 * Ends a schedule, and leaves its runs alone. Its pending ticks are dropped, and counted in the last event of its own
 * run. If the schedule is among the handlers, take it out first, or the next worker brings it back.
 */
export const remove = Effect.fnUntraced(
  function* (name: string): Effect.fn.Return<boolean, WorkflowError, Engine> {
    const stored = yield* readSchedule(name)
    if (stored === undefined) return yield* notFound(name)
    const { id, key } = stored.run
    if (hasStopped(stored.run))
      return yield* outsideTransaction(
        id,
        Engine.use((engine) => engine.dismiss(id, key))
      )
    // Only an active run can be ended for good, and any order completes a move.
    if (stored.movesTo !== undefined) yield* pause(name)
    const now = Math.floor(yield* engineTime)
    const left = "state" in stored ? sizeOfPending(pendingOf(name, dropSkipped(advanced(stored.state, now)))) : 0
    const note = `the schedule was removed${left > 0 ? `, with ${counted(left, "run")} still to start` : ""}.`
    return yield* Runs.terminate(id, { note })
  },
  (effect): Effect.Effect<boolean, SteeringError, Engine> => withDeclaredReasons(steeringReasons, effect)
)
