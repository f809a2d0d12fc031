// The ended run of a schedule or a watch may have the only copy of a state that its next run needs. No purge removes it then.
import * as Effect from "effect/Effect"
import { movesTo } from "../../model/moves.ts"
import { scheduleOf, watchOf } from "../../model/ownRuns.ts"
import { isReplaced } from "../../model/replaced.ts"
import { memoryIdOf, remembersFiles, type WatchState } from "../../model/watches.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import { briefly } from "./calls.ts"
import { eventsOf } from "./inspect.ts"
import type { Services } from "./services.ts"

const isMoving = Effect.fnUntraced(function* (run: RunRow) {
  if (run.status !== "terminated") return false
  // A listing has no outcomes.
  const detail = (yield* briefly((store) => store.runById(run.id)))?.detail
  return typeof detail === "string" && movesTo(JSON.parse(detail)) !== undefined
})

/** It gives `undefined` if this process cannot read the state. */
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
  return (yield* isMoving(run)) || (watch !== undefined && (yield* hasOnlyMemory(run, watch)))
})

/** Some ended runs, without those that have yet to start on another task list, or that alone know which files a watch has taken. */
export const withoutOwnStates = (runs: ReadonlyArray<RunRow>): Effect.Effect<Array<RunRow>, StoreError, Services> =>
  Effect.filter(runs, (run) => Effect.map(hasOnlyState(run), (isNeeded) => !isNeeded))
