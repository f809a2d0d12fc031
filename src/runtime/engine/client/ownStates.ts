// The ended run of a schedule or a watch may have the only copy of a state that its next run needs. A purge must then
// keep that run.
import * as Effect from "effect/Effect"
import { movesTo } from "../../model/moves.ts"
import { hasStopped, scheduleOf, watchOf } from "../../model/ownRuns.ts"
import { isReplaced } from "../../model/replaced.ts"
import { memoryIdOf, remembersFiles, type WatchState } from "../../model/watches.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import { briefly } from "./calls.ts"
import { eventsOf, summary } from "./inspect.ts"
import type { Services } from "./services.ts"

const isMoving = Effect.fnUntraced(function* (run: RunRow) {
  if (run.status !== "terminated") return false
  // The rows of a listing have no outcomes, so the run is read again.
  const detail = (yield* briefly((store) => store.runById(run.id)))?.detail
  return typeof detail === "string" && movesTo(JSON.parse(detail)) !== undefined
})

/** A watch's latest state, or `undefined` if this process cannot read it. */
const stateOf = (run: RunRow): Effect.Effect<WatchState | undefined, never, Services> =>
  Effect.match(eventsOf(run), {
    onSuccess: (events) =>
      events.findLast((event) => event._tag === "RunStarted" || event._tag === "ContinuedAsNew")
        ?.payload as unknown as WatchState,
    onFailure: () => undefined
  })

const hasOnlyMemory = Effect.fnUntraced(function* (run: RunRow, watch: string) {
  const memoryRun = yield* briefly((store) => store.runById(memoryIdOf(watch)))
  if (memoryRun?.endedAt === null && (yield* stateOf(memoryRun))?.endedRun === run.key) return false
  const state = yield* stateOf(run)
  return state?.memory === undefined || remembersFiles(state)
})

const hasOnlyState = Effect.fnUntraced(function* (run: RunRow) {
  const watch = watchOf(run)
  if ((watch ?? scheduleOf(run)) === undefined || isReplaced(run)) return false
  if (hasStopped(summary(run))) return true
  return (yield* isMoving(run)) || (watch !== undefined && (yield* hasOnlyMemory(run, watch)))
})

/**
 * Leaves out the ended runs that must not be purged yet: a schedule or watch that has stopped or has yet to start
 * on another task list, and a run that alone knows which files a watch has taken.
 */
export const withoutOwnStates = (runs: ReadonlyArray<RunRow>): Effect.Effect<Array<RunRow>, StoreError, Services> =>
  Effect.filter(runs, (run) => Effect.map(hasOnlyState(run), (isNeeded) => !isNeeded))
