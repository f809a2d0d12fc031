import * as Effect from "effect/Effect"
import type { Engine } from "../runtime/contract/service.ts"
import type { RunDescription } from "../runtime/contract/views.ts"
import { toFailingWatch } from "../runtime/contract/watches.ts"
import { byLikelihood, type Finding } from "../runtime/findings/Finding.ts"
import type { Event } from "../runtime/model/history.ts"
import { scheduleOf, watchOf } from "../runtime/model/ownRuns.ts"
import type { StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import { explainFamily } from "./family.ts"
import { ofSchedules } from "./schedules.ts"
import { ofFailingWatch, ofWatch } from "./watches.ts"

/**
 * All findings about a run that has been read. The own run of a schedule or a watch also gets the findings about that
 * schedule or watch.
 */
export const diagnoseRun = Effect.fnUntraced(function* (
  run: RunDescription,
  events: ReadonlyArray<Event>
): Effect.fn.Return<Array<Finding>, WorkflowError | StoreError, Engine> {
  const [found, watch, schedule] = [yield* explainFamily(run, events), toFailingWatch(run), scheduleOf(run)]
  if (watch !== undefined) return ofFailingWatch(watch, found)
  if (watchOf(run) !== undefined) return byLikelihood([...found, ...(yield* ofWatch(watchOf(run)!))])
  if (schedule === undefined) return found
  return byLikelihood([...found, ...(yield* ofSchedules({ name: schedule })).map(([, finding]) => finding)])
})
