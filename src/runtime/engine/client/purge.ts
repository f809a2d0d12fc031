import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { monotonicMillis } from "../../../internal/duration.ts"
import { idsFrom } from "../../../internal/ids.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { briefly, storeNow, submit, syncClock } from "./calls.ts"
import { withoutMoving } from "./moves.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"
import { type EntryRow, Store } from "../store/Store.ts"

/** How many runs and entries are purged at a time. They are few, so that the writes of live runs get their turn in between. */
const [page, entriesAtOnce] = [200, 2000]

/** Removes the entries of one kind that were released by a time, and counts them. */
const removeEntries = Effect.fnUntraced(function* (kind: EntryRow["kind"], releasedBy: number) {
  for (let count = 0; ; yield* Effect.yieldNow) {
    const removed = yield* briefly((store) => store.removeEntries(kind, releasedBy, entriesAtOnce))
    count += removed
    if (removed < entriesAtOnce) return count
  }
})

/** Removes the runs that ended at least `age` milliseconds ago, each in one transaction, and counts them. */
const removeRuns = Effect.fnUntraced(function* (age: number): Effect.fn.Return<number, StoreError, Services> {
  yield* syncClock
  const endedBy = (yield* storeNow) - age
  let keyBelow = idsFrom(endedBy + 1)
  let count = 0
  while (true) {
    const runs = yield* briefly((store) => store.listRuns({ endedBy, keyBelow, limit: page }))
    const at = yield* storeNow
    const removed = yield* Effect.forEach(
      yield* withoutMoving(runs),
      ({ key, parent }) => submit({ _tag: "PurgeRun", key, parent: parent?.key ?? null, endedBy, at }),
      { concurrency: page }
    )
    count += removed.filter(Boolean).length
    if (runs.length < page) break
    keyBelow = runs.at(-1)!.key
  }
  return count
})

const eraseRemoved = Store.use((store) => store.eraseRemoved?.() ?? Effect.void)

/** Removes the runs that ended at least `age` milliseconds ago, erases their values, and counts them. */
export const purge = (age: number): Effect.Effect<number, StoreError, Services> =>
  Effect.tap(removeRuns(age), (count) => (count > 0 ? eraseRemoved : Effect.void))

/** Removes what has outlived a retention. With none, that is only the entries of deliveries. */
const sweep = Effect.fnUntraced(function* (retention: number): Effect.fn.Return<void, StoreError, Services> {
  yield* syncClock
  const releasedBy = (yield* storeNow) - (retention < Infinity ? retention : 0)
  yield* removeEntries("delivery", releasedBy)
  if (retention === Infinity) return
  // A key that outlasted its answer would leave a repeat with none, so keys go first.
  const entries = (yield* removeEntries("key", releasedBy)) + (yield* removeEntries("answer", releasedBy))
  if (entries + (yield* removeRuns(retention)) > 0) yield* eraseRemoved
})

/**
 * Sweeps until the Scope closes: ten times per retention period, but at most once a second and at least once an hour. With
 * no retention it holds no timer, so that an idle engine stays idle. It then relies on its workers, which call the
 * function that it gives whenever they look for work.
 */
export const keepSweeping = Effect.fnUntraced(function* (
  retention: number
): Effect.fn.Return<() => void, never, Services | Scope.Scope> {
  const [{ clock }, due] = [yield* StoreTime, Latch.makeUnsafe()]
  const period = Math.min(Math.max(retention / 10, 1000), 3_600_000)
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
