import * as Effect from "effect/Effect"
import type { PauseTarget } from "../../contract/pauses.ts"
import { readWorkerInfo } from "../../contract/views.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { isInForce, nameOfTarget, type PauseRow } from "../store/pauses.ts"
import { Store } from "../store/Store.ts"
import { briefly, submit, syncClock } from "./calls.ts"
import { LocalWorkers } from "./LocalWorkers.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"

/** How often `pause` reads the records of the workers that it waits for, in milliseconds. */
const checkEvery = 50

const findPause = (target: PauseTarget): Effect.Effect<PauseRow | undefined, StoreError, Services> =>
  Effect.map(
    briefly((store) => store.pauses()),
    (pauses) => pauses.find((pause) => isInForce(pause) && nameOfTarget(pause) === nameOfTarget(target))
  )

const tellLocalWorkers = LocalWorkers.use((workers) =>
  Effect.forEach([...workers.values()], ({ readPauses }) => briefly(() => readPauses), { discard: true })
)

/**
 * Whether every worker of the task list either obeys the pause or has no lease. A worker reads the pauses when it gains
 * its lease.
 */
const isObeyed = Effect.fnUntraced(function* ({ id, taskList }: PauseRow) {
  if (!(yield* Store).shared) return true
  const [workers, local] = [yield* briefly((store) => store.workers()), yield* LocalWorkers]
  return workers
    .filter((worker) => worker.alive && worker.taskList === taskList)
    .every((worker) => (local.get(worker.id)?.info() ?? readWorkerInfo(worker.info)).pauses?.includes(id))
})

/** Stores a pause, and waits until no worker can start an attempt that it covers. Says whether the pause is new. */
export const pause = Effect.fnUntraced(function* (
  target: PauseTarget
): Effect.fn.Return<boolean, StoreError, Services> {
  yield* syncClock
  const time = yield* StoreTime
  const id = time.nextKey()
  yield* submit({ _tag: "BeginPause", pause: { ...target, id, since: time.now(), endedAt: null } })
  let stored = yield* findPause(target)
  const isNew = stored?.id === id
  yield* tellLocalWorkers
  while (stored !== undefined && !(yield* isObeyed(stored))) stored = yield* Effect.delay(findPause(target), checkEvery)
  return isNew
})

/** Ends a pause, and says whether there was one. */
export const unpause = Effect.fnUntraced(function* (
  target: PauseTarget
): Effect.fn.Return<boolean, StoreError, Services> {
  yield* syncClock
  const pause = yield* findPause(target)
  if (pause === undefined) return false
  yield* submit({ _tag: "EndPause", pause, at: (yield* StoreTime).now() })
  yield* tellLocalWorkers
  return true
})
