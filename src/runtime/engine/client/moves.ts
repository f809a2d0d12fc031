import * as Effect from "effect/Effect"
import { movesTo } from "../../model/moves.ts"
import { scheduleOf, watchOf } from "../../model/ownRuns.ts"
import { isReplaced } from "../../model/replaced.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import { briefly } from "./calls.ts"
import type { Services } from "./services.ts"

const isMoving = Effect.fnUntraced(function* (run: RunRow) {
  if (run.status !== "terminated" || isReplaced(run) || (scheduleOf(run) ?? watchOf(run)) === undefined) return false
  // A listing has no outcomes.
  const detail = (yield* briefly((store) => store.runById(run.id)))?.detail
  return typeof detail === "string" && movesTo(JSON.parse(detail)) !== undefined
})

/** Some ended runs, without those that have yet to start again on another task list. */
export const withoutMoving = (runs: ReadonlyArray<RunRow>): Effect.Effect<Array<RunRow>, StoreError, Services> =>
  Effect.filter(runs, (run) => Effect.map(isMoving(run), (moves) => !moves))
