// Starts and awaits runs. None of it needs a worker in this process.
import * as Effect from "effect/Effect"
import type { Outcome, Trace } from "../../model/history.ts"
import type { StartRequest } from "../../model/Starter.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import { callFor, syncClock } from "./calls.ts"
import { debounce, debounceAll } from "./debouncing.ts"
import { outcomeOf, untilEnded } from "./outcome.ts"
import { asOneCall, forRun } from "./Recovery.ts"
import type { Services } from "./services.ts"
import { createOrFind, createOrFindAll, type Origin } from "./starting.ts"
import { StoreTime } from "./StoreTime.ts"
import { Watchers } from "./Watchers.ts"

type Call<A> = Effect.Effect<A, WorkflowError, Services>

/** Names a start in errors. A run without an id gets its key as its id, and that key is not known yet. */
const nameOf = ({ id, workflow }: StartRequest): string => id ?? workflow

const startOne = (request: StartRequest, origin: Origin): Call<RunRow> =>
  request.debounce ? debounce(request, origin) : createOrFind(request, origin)

/** Starts a run. Returns the new run, or the existing run that has the id. */
export const start = (request: StartRequest, trace: Trace | undefined): Call<RunRow> =>
  callFor(
    nameOf(request),
    StoreTime.use((time) => startOne(request, { key: time.nextKey(), trace }))
  )

/** `start` for many runs. `starts` must not be empty. */
export const startMany = Effect.fnUntraced(function* (
  starts: ReadonlyArray<StartRequest>
): Effect.fn.Return<Array<RunRow>, WorkflowError, Services> {
  yield* forRun(nameOf(starts[0]!), syncClock)
  const plain = (yield* createOrFindAll(starts.filter((request) => !request.debounce))).values()
  const debounced = (yield* debounceAll(starts.filter((request) => request.debounce))).values()
  return starts.map((request) => (request.debounce ? debounced : plain).next().value!)
})

/** Starts a run, and gives its id with its outcome. */
export const execute = Effect.fnUntraced(function* (
  request: StartRequest,
  trace: Trace | undefined
): Effect.fn.Return<readonly [id: string, Outcome], WorkflowError, Services> {
  const [time, watchers] = [yield* StoreTime, yield* Watchers]
  if (time.isStale) yield* forRun(nameOf(request), syncClock)
  const key = time.nextKey()
  // The watch begins before the run is stored, which saves a read. If an existing run has the id, its outcome is
  // awaited.
  return yield* watchers.watch(key, "result", (watcher) =>
    Effect.flatMap(asOneCall(startOne(request, { key, trace })), (run) =>
      Effect.map(run.key === key ? untilEnded(run, watcher) : outcomeOf(run), (outcome) => [run.id, outcome] as const)
    )
  )
})
