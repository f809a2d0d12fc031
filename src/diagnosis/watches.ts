// A watch that cannot look takes no file, however well the other work on its task list goes.
import * as Effect from "effect/Effect"
import type { Engine } from "../runtime/contract/service.ts"
import type { FailingWatch } from "../runtime/contract/views.ts"
import { byLikelihood, type Cause, type Finding } from "../runtime/findings/Finding.ts"
import * as Runs from "../runtime/Runs.ts"

/** The finding about a watch whose latest look has failed. */
const cannotLook = ({ id, message }: FailingWatch): Finding => ({
  cause: "WATCH_CANNOT_LOOK",
  evidence: message,
  fix: `Mend its login, its folder or its server. It tries again by itself, and at once after a retryNow of "${id}".`,
  runs: [id]
})

/** The causes that lie with the workers. The others advise a retry policy or timeouts, which a watch's user cannot set. */
const ofWorkers: ReadonlyArray<Cause> = [
  "POISON_RUN",
  "RUN_PARKED",
  "PAUSED",
  "MISSING_POLLERS",
  "MISSING_HANDLER",
  "BACKLOG",
  "EVENT_LOOP_BLOCKED",
  "WORKER_DIED"
]

/** The findings about a failing watch's own run, given those that any run with its history would have. */
export const ofFailingWatch = (watch: FailingWatch, found: ReadonlyArray<Finding>): Array<Finding> =>
  byLikelihood([cannotLook(watch), ...found.filter(({ cause }) => ofWorkers.includes(cause))])

/** The findings about the watches on a task list, where the engine can list failures. */
export const ofWatchesOn = (taskList: string): Effect.Effect<Array<Finding>, never, Engine> =>
  Effect.map(
    Effect.orElseSucceed(Runs.failures, () => []),
    (failures) =>
      failures.flatMap(({ watches = [] }) => watches.filter((watch) => watch.taskList === taskList).map(cannotLook))
  )
