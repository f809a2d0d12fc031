// A workflow that is ended from outside keeps its line waiting until its descendants have stopped. store/lines.ts gives it a
// task for that, and the rescuer ends the task.
import * as Effect from "effect/Effect"
import { persistently } from "../client/calls.ts"
import type { Services } from "../client/services.ts"
import { descendantsTask } from "../store/lines.ts"
import type { TaskRow } from "../store/Store.ts"

/** How many runs are read at a time. */
const runsAtOnce = 500

/**
 * How many milliseconds the clock of the process that ended a parent may be ahead. That clock set the orphans'
 * deadlines.
 */
const clockMargin = 60_000

/**
 * Finds the overdue `descendantsTask`s that must stay, because a descendant has not ended or may still run an attempt.
 */
export const findStillStopping = Effect.fnUntraced(function* (
  overdue: ReadonlyArray<TaskRow>,
  now: number
): Effect.fn.Return<ReadonlySet<TaskRow>, never, Services> {
  const tasks = overdue.filter(({ id }) => id === descendantsTask.id)
  if (tasks.length === 0) return new Set()
  const stopping = new Set(yield* persistently((store) => store.stoppingRuns(now + clockMargin)))
  for (const unread = [...stopping]; unread.length > 0;) {
    const keys = unread.splice(0, runsAtOnce)
    for (const { parent } of yield* persistently((store) => store.runsByKey(keys)))
      if (parent?.attached && !stopping.has(parent.key)) {
        stopping.add(parent.key)
        unread.push(parent.key)
      }
  }
  return new Set(tasks.filter(({ run }) => stopping.has(run)))
})
