// What an operator sees of a schedule.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import type { Engine } from "../contract/service.ts"
import { engineTime } from "../contract/time.ts"
import { type CronPlan, sizeOf } from "../cron/plan.ts"
import { keepsSkipping, noSkips, type SkippedTicks } from "../cron/skips.ts"
import { advanced, dueTicks, isOver, pauseSkipped, type State, tickDueAt, versionOf } from "../cron/state.ts"
import { scheduleOf, schedulePrefix } from "../model/ownRuns.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import * as Runs from "../Runs.ts"
import { findSummary } from "./startup.ts"
import { readSchedule } from "./stored.ts"
import { idOf, runsOf, triggeredId } from "./ticks.ts"

/** An active schedule, with every order that is stored. Each tick before `nextTickAt` has had its run or is `skipped`. */
export interface Description extends CronPlan {
  readonly name: string
  /** Its first tick that has no run yet. While it is paused, this is the tick at which it stopped. */
  readonly nextTickAt: number
  /** Set while it is paused. */
  readonly paused?: true
  /** Set once no tick is left before its `until`. `nextTickAt` then never comes. */
  readonly finished?: true
  /** Set if that tick should have started its run over five seconds ago. One that waits for an earlier run is not overdue. */
  readonly overdue?: true
  /** Present while that tick waits for an earlier run: the id of that run. */
  readonly waitsFor?: string
  /** What is still to start: how many ticks have come, how many of a backfill are left, and the ids of triggered runs. */
  readonly pending: { readonly ticks: number; readonly backfill: number; readonly triggered: ReadonlyArray<string> }
  /** How many ticks it has skipped since it was made, with the latest 100 spans of them, oldest first. A backfill takes none out. */
  readonly skipped: { readonly count: number; readonly latest: ReadonlyArray<SkippedTicks> }
  /** Set once it has skipped three times, until two ticks in a row start their runs. An outage counts once. */
  readonly keepsSkipping?: true
  /** The run that it started last, unless that has been purged. */
  readonly lastRun: Runs.RunSummary | undefined
}

/** A tick that is this late is overdue. */
export const overdueAfter = 5000

/** A schedule whose plan this process cannot decrypt, with the reason. */
export interface EncryptedSchedule {
  readonly name: string
  readonly encrypted: string
}

/** What a schedule has still to start. */
export const pendingOf = (name: string, state: State): Description["pending"] => ({
  ticks: sumAll(dueTicks(state).map((due) => sizeOf(versionOf(state, due).plan, due))),
  backfill: state.backfill?.length ?? 0,
  triggered: (state.due ?? []).flatMap(({ first, isTrigger }) => (isTrigger ? triggeredId(name, first) : []))
})

/** The schedule with a name, unless it has been removed or its run is not one of a schedule. */
export const describeSchedule = Effect.fnUntraced(function* (
  name: string
): Effect.fn.Return<Description | EncryptedSchedule | undefined, StoreError | WorkflowError, Engine> {
  const stored = yield* readSchedule(name)
  if (stored === undefined || stored.run.endedAt !== undefined) return undefined
  if ("encrypted" in stored) return { name, encrypted: stored.encrypted }
  const now = Math.floor(yield* engineTime)
  const state = advanced(stored.state, now)
  const [[waiting], { skips = noSkips }] = [dueTicks(state), pauseSkipped(state)]
  const runs = yield* runsOf(name, state, { limit: 10 })
  const read = state.retryAt === undefined ? runs.slice(-1) : runs
  const found = yield* Effect.forEach(read, (run) => findSummary(idOf(name, run)), { concurrency: 10 })
  const waitsFor = state.retryAt !== undefined && found.find((run) => run && run.endedAt === undefined)
  return {
    name,
    ...state.plan,
    nextTickAt: waiting?.first ?? state.tick,
    ...(state.paused && { paused: true as const }),
    ...(!waiting && isOver(state) && { finished: true as const }),
    ...(tickDueAt(stored.state) < now - overdueAfter && { overdue: true as const }),
    ...(waitsFor && { waitsFor: waitsFor.id }),
    pending: pendingOf(name, state),
    skipped: { count: skips.count, latest: skips.latest },
    ...(keepsSkipping(skips) && { keepsSkipping: true as const }),
    lastRun: found.at(-1)
  }
})

/** A page of the active runs among which the schedules' own are. `scheduleOf` tells which. */
export const listOwnRuns = (
  options: Runs.ListOptions
): Effect.Effect<ReadonlyArray<Runs.RunSummary>, StoreError, Engine> =>
  Runs.list({ ...options, idPrefix: schedulePrefix, status: ["running", "parked"] })

/** The names of the active schedules, sorted. */
export const scheduleNames: Effect.Effect<Array<string>, StoreError, Engine> = Effect.gen(function* () {
  const [names, limit] = [new Array<string>(), 10_000]
  for (let after: string | undefined; ;) {
    const page = yield* listOwnRuns({ limit, after })
    names.push(...page.flatMap((run) => scheduleOf(run) ?? []))
    if (page.length < limit) return names.sort()
    after = page.at(-1)!.key
  }
})
