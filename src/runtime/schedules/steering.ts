// The orders that an operator gives a schedule.
import type * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import { optionsProblem } from "../../internal/options.ts"
import { byteSize, messageOf, oneLine } from "../../internal/text.ts"
import { findSummary } from "../contract/ownRuns.ts"
import type { Engine } from "../contract/service.ts"
import { engineTime } from "../contract/time.ts"
import { backfilled } from "../cron/backfill.ts"
import { toBound } from "../cron/bounds.ts"
import { type Order, ordered } from "../cron/orders.ts"
import { dropped, dropSkipped } from "../cron/pass.ts"
import { ticksOf } from "../cron/plan.ts"
import { advanced, type State, timesOf } from "../cron/state.ts"
import { schedulePrefix } from "../model/ownRuns.ts"
import { WorkflowError } from "../model/WorkflowError.ts"
import { installReasons, withDeclaredReasons, type WorkflowErrorOf } from "../contract/reasons.ts"
import { type Description, pendingOf } from "./describe.ts"
import { tickId, triggeredId } from "./ids.ts"
import { isActive, readSchedule, sendOrder } from "./stored.ts"

/** Why a schedule could not be steered. `AlreadyEnded` says that it was removed meanwhile. */
export type SteeringError = WorkflowErrorOf<(typeof steeringReasons)[number]>
/** The reasons of a `SteeringError`. */
export const steeringReasons = [...installReasons, "AlreadyEnded"] as const

/** The error for a call that a schedule refuses. */
const invalid = (name: string, message: string): WorkflowError =>
  new WorkflowError({ id: schedulePrefix + oneLine(String(name)), reason: { _tag: "Invalid", message } })

/** The error for a schedule that does not exist. */
export const notFound = (name: string): WorkflowError =>
  new WorkflowError({ id: schedulePrefix + name, reason: { _tag: "NotFound" } })

/** Turns the `RangeError` of a check into a refusal. */
export const checked = <A>(name: string, check: () => A): Effect.Effect<A, WorkflowError> =>
  Effect.try({ try: check, catch: (error) => invalid(name, messageOf(error)) })

/** The most bytes of a state. A state has to fit in one payload, with room for the record of its skipped ticks. */
const mostBytes = 2_000_000

/**
 * Makes an order from the state at the order's time, or throws a `RangeError`. It also gives the Effect that computes
 * the caller's result.
 */
type Draft<A> = (state: State, at: number) => readonly [Order, Effect.Effect<A, WorkflowError, Engine>]

/** Stores an order. An order with a `key` is taken only once. */
export const give = <A>(name: string, draft: Draft<A>, key?: string): Effect.Effect<A, SteeringError, Engine> =>
  withDeclaredReasons(
    steeringReasons,
    Effect.gen(function* () {
      const stored = yield* readSchedule(name)
      if (stored === undefined || !isActive(stored)) return yield* notFound(name)
      if ("encrypted" in stored) return yield* invalid(name, stored.encrypted)
      const at = Math.floor(yield* engineTime)
      const [order, answer] = yield* checked(name, () => draft(advanced(stored.state, at), at))
      const addsWork = order._tag === "Trigger" || order._tag === "BackfillPeriod"
      if (addsWork && byteSize(JSON.stringify(ordered(stored.state, order, at)), mostBytes) > mostBytes)
        return yield* invalid(
          name,
          `it would have over ${mostBytes} bytes. Let what is pending start first, or skip it.`
        )
      return yield* Effect.tap(answer, sendOrder(name, stored, order, key))
    })
  )

/**
 * Skips a schedule's ticks from now until `unpause`, and holds the backfills that it has. Its runs go on, and the ticks
 * that have come already still start, unless `skipPending` follows. It fails with `NotFound` if there is no such schedule.
 */
export const pause = (name: string): Effect.Effect<void, SteeringError, Engine> =>
  give(name, (_, at) => [{ _tag: "Pause", at }, Effect.void])

/**
 * Lets a paused schedule go on with its next tick. The ticks that came during the pause stay skipped, and `backfill`
 * starts them.
 */
export const unpause = (name: string): Effect.Effect<void, SteeringError, Engine> =>
  give(name, (_, at) => [{ _tag: "Unpause", at }, Effect.void])

/**
 * Makes a schedule start one run now, even while the schedule is paused or an earlier run is running. It gives the id
 * that the new run will have.
 */
export const trigger = (name: string): Effect.Effect<string, SteeringError, Engine> =>
  give(name, (_, at) => [{ _tag: "Trigger", at }, Effect.succeed(triggeredId(name, at))])

const checkNames = (what: string, options: object, names: Record<string, true>): void => {
  const problem = optionsProblem(what, options, names)
  if (problem !== undefined) throw new RangeError(problem)
}

/** Which of a schedule's pending runs to skip. */
export interface SkipOptions {
  /**
   * Skips only the runs up to this time, which is read like a schedule's `until`. By default all pending runs are
   * skipped.
   */
  readonly to?: DateTime.DateTime.Input | undefined
}

/**
 * Skips what a schedule has still to start: ticks that have come, backfills and triggers. It gives what it has skipped.
 * The ticks are on record, so `backfill` can start them after all. A run that a worker is starting at that moment still
 * starts.
 */
export const skipPending = (
  name: string,
  options: SkipOptions = {}
): Effect.Effect<Description["pending"], SteeringError, Engine> =>
  give(name, (state, at) => {
    checkNames("a skip", options, { to: true })
    const to = options.to === undefined ? at : toBound("to", options.to, state.plan.timeZone)
    const { due = [] } = dropped(dropSkipped(state), to)
    const skipped = pendingOf(name, { ...state, due: due.filter(({ isDropped }) => isDropped) })
    return [{ _tag: "SkipPending", at, to }, Effect.succeed(skipped)]
  })

/** The ticks at or after `from`, and at or before `to`. The two times are read like a schedule's `from` and `until`. */
export interface BackfillOptions {
  readonly from: DateTime.DateTime.Input
  readonly to: DateTime.DateTime.Input
  /** Starts every tick of the period whose run is not in the store, and so repeats a run that has been purged. */
  readonly force?: boolean | undefined
}

/** The most ticks in one backfill. A larger backfill fails with `Invalid`. */
const mostTicks = 1000

/**
 * Makes a schedule start the ticks of a period that were skipped, or that came before the schedule was made, and gives
 * the ids of their runs. Unless `overlap` is `"allow"`, each run waits for the previous run. A backfill never causes a
 * tick to be skipped or a run to be cancelled.
 */
export const backfill = (
  name: string,
  options: BackfillOptions
): Effect.Effect<ReadonlyArray<string>, SteeringError, Engine> =>
  give(name, (state, at) => {
    checkNames("a backfill", options, { from: true, to: true, force: true })
    const [{ timeZone }, forgottenUpTo = -Infinity] = [state.plan, state.skips?.forgottenUpTo]
    const [from, to] = [toBound("from", options.from, timeZone), toBound("to", options.to, timeZone)]
    if (from > to) throw new RangeError("from must not be later than to.")
    const order = { _tag: "BackfillPeriod", at, from, to: Math.min(to, at), force: options.force === true } as const
    if (from <= forgottenUpTo && !order.force)
      throw new RangeError(
        `it has no full record of the ticks up to ${new Date(forgottenUpTo).toISOString()}. Begin later, or use force, ` +
          "which also repeats a tick whose run has been purged."
      )
    const ticks = new Set<number>()
    for (const span of backfilled(state, order).added)
      for (const tick of ticksOf(timesOf(state, span), span))
        if (ticks.add(tick).size > mostTicks)
          throw new RangeError(`one backfill may have ${mostTicks} ticks. Choose a shorter time.`)
    const ids = Array.from(ticks, (tick) => tickId(name, tick))
    return [order, Effect.filter(ids, (id) => Effect.map(findSummary(id), (run) => !run), { concurrency: 10 })]
  })
