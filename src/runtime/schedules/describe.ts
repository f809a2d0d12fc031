// What an operator sees of a schedule.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Struct from "effect/Struct"
import { findRun, findSummary, type Unreadable } from "../contract/ownRuns.ts"
import type { Engine } from "../contract/service.ts"
import { engineTime } from "../contract/time.ts"
import { dropSkipped } from "../cron/pass.ts"
import { type CronPlan, sizeOf } from "../cron/plan.ts"
import { keepsSkipping, noSkips, type SkippedTicks } from "../cron/skips.ts"
import {
  advanced,
  type Due,
  dueTicks,
  isLive,
  isOver,
  nextBackfill,
  pauseSkipped,
  type State,
  tickDueAt,
  timesOf
} from "../cron/state.ts"
import { isBehind } from "../cron/trouble.ts"
import { movesTo } from "../model/moves.ts"
import { hasStopped, scheduleOf, schedulePrefix } from "../model/ownRuns.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import { isReplaced } from "../model/replaced.ts"
import * as Runs from "../Runs.ts"
import { firstId, idOf, latestOf, runsOf } from "./ids.ts"
import { isActive, readSchedule } from "./stored.ts"

/** An active schedule, with every order that is stored. Each tick before `nextTickAt` has had its run or is `skipped`. */
export interface Description extends CronPlan {
  readonly name: string
  /** The first tick that has no run yet. While the schedule is paused, this is the tick at which it stopped. */
  readonly nextTickAt: number
  /** Set while the schedule is paused. */
  readonly paused?: true
  /** Set once no tick is left before the schedule's `until`. `nextTickAt` then never comes. */
  readonly finished?: true
  /**
   * Set if the tick at `nextTickAt` should have started its run over five seconds ago. A tick that waits for an earlier
   * run is not overdue.
   */
  readonly overdue?: true
  /** The id of an earlier run, while the next tick or a backfill waits for that run. */
  readonly waitsFor?: string
  /** Set once several ticks wait for that run, or the wait has lasted an hour. */
  readonly behind?: true
  /** Present while a run cannot be started, as when `payload` throws: its id, the time of its tick, and the error. */
  readonly failure?: { readonly id: string; readonly tick: number; readonly message: string }
  /**
   * Present if a process has died while it moved the schedule to this task list. The schedule starts nothing until its
   * next order.
   */
  readonly movesTo?: string
  /** Set if its own run has failed. It starts nothing until its next order, and then catches up as after an outage. */
  readonly stopped?: true
  /** What is still to start: how many ticks have come, how many of a backfill are left, and the ids of triggered runs. */
  readonly pending: { readonly ticks: number; readonly backfill: number; readonly triggered: ReadonlyArray<string> }
  /** Present while a pause holds backfills: how many of their ticks wait for `unpause`. */
  readonly held?: number
  /**
   * How many ticks the schedule has skipped, with the latest 100 spans of those ticks. A backfill removes the ticks
   * that it starts.
   */
  readonly skipped: { readonly count: number; readonly latest: ReadonlyArray<SkippedTicks> }
  /**
   * Set once the schedule has skipped three times, until two ticks in a row start their runs or a backfill is ordered.
   * An outage counts once.
   */
  readonly keepsSkipping?: true
  /** The run of the latest tick or trigger, unless that run has been purged. */
  readonly lastRun: Runs.RunSummary | undefined
}

/** A tick that is this late is overdue. */
export const overdueAfter = 5000

const countTicks = (state: State, counts: (due: Due) => boolean | undefined): number =>
  sumAll((state.due ?? []).filter(counts).map((due) => sizeOf(timesOf(state, due), due)))

/** What a schedule has still to start. */
export const pendingOf = (name: string, state: State): Description["pending"] => ({
  ticks: countTicks(state, isLive),
  backfill: countTicks(state, ({ isBackfill }) => isBackfill),
  triggered: (state.due ?? []).flatMap((due) => (due.isTrigger ? firstId(name, due) : []))
})

/** How many runs a schedule has still to start. */
export const sizeOfPending = ({ backfill, ticks, triggered }: Description["pending"]): number =>
  ticks + backfill + triggered.length

/** How many runs a schedule will start although it is paused. */
export const startsInPause = ({ held = 0, pending }: Description): number => sizeOfPending(pending) - held

/** Describes the schedule with this name, unless the schedule has been removed or a user's run has its id. */
export const describeSchedule = Effect.fnUntraced(function* (
  name: string
): Effect.fn.Return<Description | Unreadable | undefined, StoreError | WorkflowError, Engine> {
  const stored = yield* readSchedule(name)
  if (stored === undefined || !isActive(stored)) return undefined
  if ("encrypted" in stored) return { name, unreadable: stored.encrypted }
  const now = Math.floor(yield* engineTime)
  const state = dropSkipped(advanced(stored.state, now))
  const [[waiting], { skips = noSkips }] = [dueTicks(state), pauseSkipped(state)]
  const runs = yield* runsOf(name, state, { limit: 10 })
  const waits = (waiting ? state.retryAt : nextBackfill(state) && state.backfillAt) !== undefined
  const latest = latestOf(runs)
  const read = runs.filter((run) => waits || run === latest)
  const found = yield* Effect.forEach(read, (run) => findSummary(idOf(name, run)), { concurrency: 10 })
  const waitsFor = waits && found.find((run) => run && run.endedAt === undefined)
  const [failing, held] = [state.due?.find(({ failure }) => failure), countTicks(state, ({ isHeld }) => isHeld)]
  const isStranded = stored.movesTo !== undefined && (stored.run.endedAt ?? now) < now - overdueAfter
  return {
    name,
    ...state.plan,
    nextTickAt: waiting?.first ?? state.tick,
    ...(state.paused && { paused: true as const }),
    ...(!waiting && isOver(state) && { finished: true as const }),
    ...(tickDueAt(stored.state) < now - overdueAfter && { overdue: true as const }),
    ...(waitsFor && { waitsFor: waitsFor.id }),
    ...(waitsFor && isBehind(state, now) && { behind: true as const }),
    ...(failing && { failure: { id: firstId(name, failing), tick: failing.first, message: failing.failure!.message } }),
    ...(isStranded && { movesTo: stored.movesTo }),
    ...(hasStopped(stored.run) && { stopped: true as const }),
    pending: pendingOf(name, state),
    ...(held > 0 && { held }),
    skipped: { count: skips.count, latest: skips.latest.map((entry) => Struct.omit(entry, ["times"])) },
    ...(keepsSkipping(skips) && { keepsSkipping: true as const }),
    lastRun: latest && found[read.indexOf(latest)]
  }
})

/** A page of active runs that includes the own runs of schedules. `scheduleOf` tells which runs those are. */
export const listOwnRuns = (
  options: Runs.ListOptions
): Effect.Effect<ReadonlyArray<Runs.RunSummary>, StoreError, Engine> =>
  Runs.list({ ...options, idPrefix: schedulePrefix, status: ["running", "parked"] })

/**
 * The names of the schedules that have stopped, or are between two task lists. A listing shows a moving schedule as
 * removed, so the newest removed schedules are read.
 */
export const haltedSchedules = Effect.fnUntraced(function* (
  taskList?: string
): Effect.fn.Return<Array<string>, StoreError, Engine> {
  const filter = { taskList, idPrefix: schedulePrefix }
  const stopped = yield* Runs.list({ ...filter, status: "failed", dismissed: false, limit: 10_000 })
  const ended = yield* Runs.list({ ...filter, status: "terminated", limit: 100 })
  const own = ended.filter((run) => !isReplaced(run))
  const isMoving = ({ id }: Runs.RunSummary) =>
    Effect.match(findRun(id), { onSuccess: (run) => movesTo(run?.outcome) !== undefined, onFailure: () => false })
  return [...stopped, ...(yield* Effect.filter(own, isMoving, { concurrency: 10 }))].flatMap(
    (run) => scheduleOf(run) ?? []
  )
})

/** The names of the active schedules, sorted. */
export const scheduleNames: Effect.Effect<Array<string>, StoreError, Engine> = Effect.gen(function* () {
  const [names, limit] = [yield* haltedSchedules(), 10_000]
  for (let after: string | undefined; ;) {
    const page = yield* listOwnRuns({ limit, after })
    names.push(...page.flatMap((run) => scheduleOf(run) ?? []))
    if (page.length < limit) return [...new Set(names)].sort()
    after = page.at(-1)!.key
  }
})

/** The active schedules, sorted by name. */
export const allSchedules: Effect.Effect<
  Array<Description | Unreadable>,
  StoreError | WorkflowError,
  Engine
> = scheduleNames.pipe(
  Effect.flatMap((names) => Effect.forEach(names, describeSchedule, { concurrency: 10 })),
  Effect.map((found) => found.filter((each) => each !== undefined))
)
