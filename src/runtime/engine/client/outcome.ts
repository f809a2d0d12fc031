// Waits for a run to end.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Outcome } from "../../model/history.ts"
import { decoding, read } from "../../model/messages.ts"
import { withoutSecrets } from "../../model/sealed.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import { submitPersistently } from "./calls.ts"
import { countIfEnded } from "./endings.ts"
import { expire } from "./expiry.ts"
import { reread } from "./inspect.ts"
import { makeQueueSnapshot } from "./queueSnapshot.ts"
import { forRun, Recovery } from "./Recovery.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"
import { type Watcher, Watchers } from "./Watchers.ts"

/** Called when a run that someone waits for is parked. `TestEngine` fails its test through this. */
export const OnParked = Context.Reference<(id: string, reason: string) => Effect.Effect<void>>(
  "effect-pulse/OnParked",
  {
    defaultValue: () => (id, reason) => Effect.logWarning(`Run "${id}" is parked, so waiting for it goes on. ${reason}`)
  }
)

/** A caller that waits for a run also fires the run's timeout, because there may be no worker to do it. */
const expireIfDue = Effect.fnUntraced(function* (waited: RunRow): Effect.fn.Return<void, WorkflowError, Services> {
  const [run, time] = [yield* reread(waited), yield* StoreTime]
  if (time.isStale) yield* (yield* Recovery).retryForever(time.measure)
  if (run.endedAt !== null || (run.deadline ?? Infinity) > time.now()) return
  const write = yield* expire(run, makeQueueSnapshot())
  if (yield* forRun(run.id, submitPersistently(write))) yield* countIfEnded(run, write)
})

/** Waits until a run may have changed, or its deadline has passed. */
const awaitChange = (run: RunRow, { changed }: Watcher): Effect.Effect<void, WorkflowError, Services> =>
  run.deadline === null
    ? changed
    : StoreTime.use((time) =>
        // If the store's clock has not been measured recently, the computed wait could be far too long, so it is
        // skipped.
        Effect.flatMap(Effect.timeoutOption(changed, time.isStale ? 0 : run.deadline! - time.now()), (hasChanged) =>
          Option.isSome(hasChanged) ? Effect.void : expireIfDue(run)
        )
      )

/** Waits for the outcome of a stored run. `watcher` must have been registered before `run` was read. */
export const untilEnded = Effect.fnUntraced(function* (
  run: RunRow,
  watcher: Watcher
): Effect.fn.Return<Outcome, WorkflowError, Services> {
  let parked: string | null = null
  while (run.endedAt === null) {
    if (run.detail !== null && run.detail !== parked)
      yield* Effect.forkDetach((yield* OnParked)(run.id, withoutSecrets(run.detail)), { startImmediately: true })
    parked = run.detail ?? parked
    yield* awaitChange(run, watcher)
    if (watcher.outcome !== undefined) break
    run = yield* reread(run)
  }
  return yield* decoding(run.id, () => read.outcome(run.endedAt === null ? watcher.outcome!() : run.detail!))
})

/** Waits for the outcome of a run that may have ended since its row was read. */
export const outcomeOf = (run: RunRow): Effect.Effect<Outcome, WorkflowError, Services> =>
  Watchers.use((watchers) =>
    watchers.watch(run.key, "result", (watcher) =>
      Effect.flatMap(reread(run), (current) => untilEnded(current, watcher))
    )
  )
