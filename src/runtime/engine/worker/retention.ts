// Purges the runs whose own retention is over, on every task list. It needs no `retention` of the engine.
import * as Effect from "effect/Effect"
import { retentionsIn } from "../../model/handler.ts"
import { briefly, storeNow, syncClock } from "../client/calls.ts"
import { eraseRemoved, page, removeEach, sweepPeriod } from "../client/purge.ts"
import { keptUntil } from "../store/retention.ts"
import { type RunRow, Store } from "../store/Store.ts"
import { Self } from "./Self.ts"
import { Wakeups } from "./Wakeups.ts"

/**
 * Makes one pass, and returns the time at which the next retention ends. It skips runs that must stay for another
 * reason.
 */
const purgeExpired = Effect.gen(function* () {
  yield* syncClock
  const now = yield* storeNow
  let [removed, runs]: [number, ReadonlyArray<RunRow>] = [0, []]
  while (true) {
    runs = yield* briefly((store) => store.keptRuns(runs.at(-1), page))
    const expired = runs.filter((run) => keptUntil(run)! <= now)
    removed += yield* removeEach(expired, now)
    if (expired.length === page) continue
    if (removed > 0) yield* eraseRemoved
    const next = runs[expired.length]
    return next && keptUntil(next)!
  }
})

/**
 * Purges until it is interrupted, at most once per `sweepPeriod` of the worker's shortest retention. On a shared store
 * it polls at that period, because a plain batch ends a run without reading its retention, and so sends no notice. On
 * other stores it sets a timer only while a retention is running.
 */
export const keepPurging = Effect.gen(function* () {
  const [{ registry }, { shared }, { purge: wakeup }] = [yield* Self.Service, yield* Store, yield* Wakeups]
  const period = sweepPeriod(Math.min(...retentionsIn(registry).flatMap(([, retention]) => Object.values(retention))))
  while (true) {
    yield* wakeup.wait
    const next = yield* Effect.orElseSucceed(purgeExpired, () => -Infinity)
    const soonest = (yield* storeNow) + period
    if (shared) wakeup.at(soonest)
    else if (next !== undefined) wakeup.at(Math.max(next, soonest))
  }
})
