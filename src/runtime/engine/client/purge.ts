import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { monotonicMillis } from "../../../internal/duration.ts"
import { idsFrom } from "../../../internal/ids.ts"
import type { Purge } from "../../contract/purges.ts"
import { isReplaced } from "../../model/replaced.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { briefly, storeNow, submit, syncClock } from "./calls.ts"
import { withoutOwnStates } from "./ownStates.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"
import { holdsLine } from "../store/lines.ts"
import { isKeptAt, keptUntil } from "../store/retention.ts"
import { type EntryRow, type RunRow, Store } from "../store/Store.ts"

/**
 * How many runs and entries are purged at a time. The batches are small, so that the writes of live runs go in between.
 */
export const [page, entriesAtOnce] = [200, 2000]

/** Removes the entries of one kind that were released by a time, and counts them. */
const removeEntries = Effect.fnUntraced(function* (kind: EntryRow["kind"], releasedBy: number) {
  for (let count = 0; ; yield* Effect.yieldNow) {
    const removed = yield* briefly((store) => store.removeEntries(kind, releasedBy, entriesAtOnce))
    count += removed
    if (removed < entriesAtOnce) return count
  }
})

/** Whether a run can still be resumed. A cancelled run is resumed only together with its parent. */
const isResumable = (run: RunRow): boolean =>
  !isReplaced(run) && (run.status === "failed" || (run.status === "cancelled" && run.parent?.attached === true))

/** The key of the run whose resume may need this run. */
const parentOf = ({ parent, status }: RunRow): string | undefined => (status === "succeeded" ? undefined : parent?.key)

/** The resumable runs above some runs, by their keys. */
const resumableAbove = Effect.fnUntraced(function* (runs: ReadonlyArray<RunRow>) {
  const ancestors = new Map<unknown, RunRow>()
  for (let level = runs; ;) {
    const keys = [...new Set(level.flatMap((run) => parentOf(run) ?? []))].filter((key) => !ancestors.has(key))
    if (keys.length === 0) return ancestors
    level = (yield* briefly((store) => store.runsByKey(keys))).filter(isResumable)
    for (const run of level) ancestors.set(run.key, run)
  }
})

/**
 * Leaves out the runs that a resume of an ancestor would need. A parent and its child normally end, and so are purged,
 * at about the same time. That is not so if either has its own retention, or if the parent holds a line.
 */
const withoutNeeded = Effect.fnUntraced(function* (runs: ReadonlyArray<RunRow>, at: number) {
  const ancestors = yield* resumableAbove(runs)
  const isNeeded = (run: RunRow): boolean => {
    for (let above = ancestors.get(parentOf(run)); above; above = ancestors.get(parentOf(above))) {
      const outlastsRun = keptUntil(above) === null ? keptUntil(run) !== null : isKeptAt(above, at)
      if (outlastsRun || holdsLine(above)) return true
    }
    return false
  }
  return runs.filter((run) => !isNeeded(run))
})

/**
 * Purges the given runs that had ended by `endedBy` and that nothing needs, and counts them. Each run is removed
 * atomically.
 */
export const removeEach = Effect.fnUntraced(function* (
  runs: ReadonlyArray<RunRow>,
  endedBy: number
): Effect.fn.Return<number, StoreError, Services> {
  const at = yield* storeNow
  const removed = yield* Effect.forEach(
    yield* withoutNeeded(yield* withoutOwnStates(runs), at),
    ({ key, parent }) => submit({ _tag: "PurgeRun", key, parent: parent?.key ?? null, endedBy, at }),
    { concurrency: page }
  )
  return removed.filter(Boolean).length
})

/** Removes the runs that had ended by a time, and counts them. */
const removeRuns = Effect.fnUntraced(function* (endedBy: number): Effect.fn.Return<number, StoreError, Services> {
  const unkeptAt = yield* storeNow
  let keyBelow = idsFrom(endedBy + 1)
  let count = 0
  while (true) {
    const runs = yield* briefly((store) => store.listRuns({ endedBy, unkeptAt, keyBelow, limit: page }))
    count += yield* removeEach(runs, endedBy)
    if (runs.length < page) break
    keyBelow = runs.at(-1)!.key
  }
  return count
})

/** Erases what the store's files still hold of the runs that have been removed. */
export const eraseRemoved: Effect.Effect<void, never, Store> = Store.use(
  (store) => store.eraseRemoved?.() ?? Effect.void
)

/**
 * Removes the runs that ended at least `age` milliseconds ago, and erases their values. Counts the runs purged and
 * kept.
 */
export const purge = Effect.fnUntraced(function* (age: number): Effect.fn.Return<Purge, StoreError, Services> {
  yield* syncClock
  const endedBy = (yield* storeNow) - age
  const purged = yield* removeRuns(endedBy)
  if (purged > 0) yield* eraseRemoved
  const kept = yield* briefly((store) => store.countRuns({ endedBy, keyBelow: idsFrom(endedBy + 1), limit: page }))
  return { purged, kept }
})

/** The time between two sweeps: a tenth of the retention, but at least a second and at most an hour. */
export const sweepPeriod = (retention: number): number => Math.min(Math.max(retention / 10, 1000), 3_600_000)

/** Removes what has outlived a retention. With an infinite retention it removes only the `delivery` entries. */
const sweep = Effect.fnUntraced(function* (retention: number): Effect.fn.Return<void, StoreError, Services> {
  yield* syncClock
  const releasedBy = (yield* storeNow) - (retention < Infinity ? retention : 0)
  yield* removeEntries("delivery", releasedBy)
  if (retention === Infinity) return
  // Keys go first. A key that outlasted its answer would leave a repeated request without an answer.
  const entries = (yield* removeEntries("key", releasedBy)) + (yield* removeEntries("answer", releasedBy))
  if (entries + (yield* removeRuns(releasedBy)) > 0) yield* eraseRemoved
})

/**
 * Sweeps by the engine's retention until the Scope closes. Without a retention it holds no timer, so that an idle
 * engine stays idle. Workers then trigger the sweeps, by calling the returned function whenever they look for work.
 */
export const keepSweeping = Effect.fnUntraced(function* (
  retention: number
): Effect.fn.Return<() => void, never, Services | Scope.Scope> {
  const [{ clock }, due] = [yield* StoreTime, Latch.makeUnsafe()]
  const period = sweepPeriod(retention)
  const pass = Effect.ignore(sweep(retention))
  if (retention < Infinity) {
    yield* Effect.forkScoped(Effect.forever(Effect.andThen(pass, Effect.sleep(period))))
    return constVoid
  }
  yield* Effect.forkScoped(Effect.forever(Effect.all([due.await, due.close, pass])))
  let dueAt = -Infinity
  return () => {
    const now = monotonicMillis(clock)
    if (now < dueAt) return
    dueAt = now + period
    due.openUnsafe()
  }
})
