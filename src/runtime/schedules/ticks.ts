// What a schedule's activity does when the schedule is due.
import * as Effect from "effect/Effect"
import { findSummary } from "../contract/ownRuns.ts"
import { Engine } from "../contract/service.ts"
import { engineTime } from "../contract/time.ts"
import { advanced, isOver, type State } from "../cron/state.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import { idOf, latestOf, runsOf, tickId } from "./ids.ts"
import { findStarted, Pass, type StartRun } from "./Pass.ts"
import { Receipts } from "./receipts.ts"
import { hasUnseenOrder } from "./stored.ts"

/** The most steps in one pass, so that an order need not wait long. */
const mostSteps = 100

/** A failed run may be resumed, so a schedule keeps track of this many of its latest failed runs. */
const mostFailed = 5

/**
 * Reads each run by its id, since a listing may lag. It gives the runs that have not ended, and all runs that the
 * schedule must still track.
 */
const readRuns = Effect.fnUntraced(function* (name: string, state: State) {
  const runs = yield* runsOf(name, state, { status: ["running", "parked"] })
  if (state.plan.overlap === "allow") return { runs, going: [] }
  const found = yield* Effect.forEach(runs, (run) => findSummary(idOf(name, run)), { concurrency: 10 })
  const going = runs.filter((_, index) => found[index] && found[index].endedAt === undefined)
  const failed = runs.filter((_, index) => found[index]?.status === "failed").slice(-mostFailed)
  const kept = new Set([...going, ...failed, runs.at(-1), latestOf(runs)])
  return { runs: runs.filter((run) => kept.has(run)), going }
})

/**
 * Abandons a pass because of an unseen order. The ticks whose runs a lost attempt has started stay ahead of that order.
 */
const held = Effect.fnUntraced(function* (name: string, given: State, passAt: number) {
  const receipts = new Receipts(name, given)
  let state = given
  while (!state.paused && !isOver(state) && state.tick <= passAt) {
    const since = Math.max(state.tick, state.now ?? 0)
    if ((yield* findStarted(receipts, tickId(name, state.tick), since)) === undefined) break
    state = advanced(state, state.tick)
  }
  return { ...state, passAt }
})

/** Does what a schedule has to do by the time of its pass, and gives its next state. */
export const makePass = Effect.fnUntraced(function* (
  name: string,
  { passAt, ...state }: State,
  startRun: StartRun
): Effect.fn.Return<State, StoreError | WorkflowError, Engine> {
  // A body of format 1 or 2 has not looked for earlier orders. The next body will look for them.
  if (passAt === undefined) return state
  if (yield* hasUnseenOrder(name, passAt)) return yield* held(name, state, passAt)
  const { going, runs } = yield* readRuns(name, state)
  // The attempt may come long after the body has asked for it, and ticks are late by the time at which they would start.
  const [now, takesLabels] = [Math.max(passAt, Math.floor(yield* engineTime)), !(yield* Engine).labelsNeedSetup]
  const pass = new Pass(name, { ...advanced(state, passAt), runs, takesLabels }, going, now, startRun)
  let next = yield* pass.step()
  // Finished steps are stored first. A step that has failed becomes the first step of the next pass, which then reports
  // the failure.
  for (let steps = 1; next === "goOn" && steps < mostSteps; steps++)
    next = yield* Effect.catchCause(pass.step(), () => Effect.succeed("stop" as const))
  return pass.state
})
